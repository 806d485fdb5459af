package model

import (
	"cmp"
	"context"

	"prism"
	"prism/model/internal/forward"
)

// minSharedWork is the multiplications in a step's smallest product that repay sharing it among threads.
const minSharedWork = 8 << 20

// encoders runs the steps of BERT. Its matrices are small, and threads that shared a product would spend much
// of their time handing rows to each other. So each thread takes whole steps, whenever there are enough.
type encoders struct {
	// These hold the encoders that are idle. Steps get them in the order in which they came.
	alone    chan *forward.Encoder // with one thread each
	together chan *forward.Encoder // with all of the model's threads
	pools    []*prism.Pool
}

// ownMemory keeps a pool from being shared with those that have the same options.
type ownMemory struct{ prism.Memory }

func (m *Model) startEncoders() error {
	e := &m.encoders
	e.together = make(chan *forward.Encoder, 1)
	e.together <- m.weights.NewEncoder(m.threads.NewRunner())
	e.alone = make(chan *forward.Encoder, m.info.Threads)
	for range m.info.Threads {
		pool, err := prism.OpenPool(
			prism.PoolOptions{Threads: 1, ISA: m.info.ISA, Memory: ownMemory{prism.System}},
		)
		if err != nil {
			return err
		}
		e.pools = append(e.pools, pool)
		e.alone <- m.weights.NewEncoder(pool.NewRunner())
	}
	return nil
}

// close needs all of them to be idle.
func (e *encoders) close() {
	for _, idle := range []chan *forward.Encoder{e.alone, e.together} {
		for range len(idle) {
			(<-idle).Close()
		}
	}
	for _, pool := range e.pools {
		pool.Close()
	}
}

// encode runs one step on one of the idle encoders.
func (m *Model) encode(
	ctx context.Context, idle chan *forward.Encoder, texts []forward.Text,
) ([][]float32, error) {
	if err := m.lifetime.enter(); err != nil {
		return nil, err
	}
	defer m.lifetime.leave()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case encoder := <-idle:
		defer func() { idle <- encoder }()
		if err := cmp.Or(context.Cause(ctx), context.Cause(m.open)); err != nil {
			return nil, err
		}
		return encoder.Run(texts)
	}
}
