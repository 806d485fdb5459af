// Package model runs llama, qwen2, qwen3 and qwen35 models from GGUF files.
//
// A [Model] holds weights and is safe for concurrent use. A [Session] holds one sequence. Sessions that are used from
// different goroutines share forward steps by themselves.
//
// With one set of kernels, a sequence's logits are the same bit for bit however it came about: whatever the threads,
// the batch sizes and the other sessions, and through any rollback, rewind, restore, reuse or speculation.
// The exception is [SessionOptions.Chunkwise], with which they agree to rounding.
package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"golang.org/x/sync/errgroup"

	"prism"
	"prism/gguf"
	"prism/sample"
	"prism/tokenize"
)

// Model is an open model. It is immutable and safe for concurrent use.
type Model struct {
	info        Info
	options     Options
	file        *gguf.File
	parent      *Model // whose file and other weights a variant uses
	weights     *weights
	frequencies []float64
	layout      *layout // of a session that runs every layer
	fingerprint [sha256.Size]byte
	tokenizer   *tokenize.Tokenizer
	vocabulary  *sample.Vocabulary

	pool      *prism.Pool
	arena     prism.Arena
	store     store
	prefixes  prefixCache
	scheduler scheduler

	lifetime lifetime
	open     context.Context // ends at Close
	shut     context.CancelCauseFunc
}

// MemoryUsage is the memory that a model's sessions use at one moment, in bytes.
type MemoryUsage struct {
	State    int64 // held by sessions and checkpoints
	Reserved int64 // set aside for requests in progress
	Cache    int64 // held by the prefix cache, which may share it with sessions
}

// Open loads the model in a GGUF file. The file stays open until [Model.Close].
// A model that does not fit in memory is refused with a [*MemoryError].
func Open(ctx context.Context, path string, options Options) (*Model, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := Load(ctx, file, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Load is like [Open] for a file that is open already, perhaps in memory. It takes the file over, even if it fails.
func Load(ctx context.Context, file *gguf.File, options Options) (*Model, error) {
	m, err := describe(file, options)
	if err == nil {
		err = m.checkFit()
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return m.start(func() error { return m.read(ctx) })
}

// start brings a described model to life, with read to supply its matrices, embedding and tokenizer.
func (m *Model) start(read func() error) (_ *Model, err error) {
	defer func() {
		if err != nil {
			m.free()
		}
	}()
	if m.pool, err = prism.OpenPool(prism.PoolOptions{Threads: m.options.Threads, ISA: m.options.ISA}); err != nil {
		return nil, err
	}
	if err := m.weights.loadVectors(m.file); err != nil {
		return nil, err
	}
	if err := read(); err != nil {
		return nil, err
	}
	if err := cmp.Or(m.planMemory(), m.checkFit()); err != nil {
		return nil, err
	}
	m.fingerprint = m.hashWeights()
	m.frequencies = m.info.RoPE.frequencies(m.weights.divisors.values)
	m.store = store{budget: m.info.StateBytes, limit: m.info.StateBytes + m.info.CacheBytes, all: map[*block]struct{}{}}
	m.prefixes = prefixCache{store: &m.store, budget: m.info.CacheBytes}
	m.scheduler.start(m)
	m.lifetime.free, m.lifetime.idle.L = m.free, &m.lifetime.mu
	m.open, m.shut = context.WithCancelCause(context.Background())
	return m, nil
}

// read reports the first error in the order below, whichever came first in time.
func (m *Model) read(ctx context.Context) error {
	var others errgroup.Group
	matrices, giveUp := context.WithCancel(ctx)
	defer giveUp()
	others.Go(func() error {
		if err := m.readTokenizer(); err != nil {
			giveUp()
			return err
		}
		return m.weights.embedding.load(ctx, m.file.Data(m.weights.embedding.tensor))
	})
	err := m.readMatrices(matrices)
	return cmp.Or(others.Wait(), err)
}

func (m *Model) readMatrices(ctx context.Context) error {
	for _, t := range m.file.Tensors {
		if l := m.weights.linears[t.Name]; l != nil {
			if err := m.loadMatrix(ctx, l, m.file.Data(t)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Model) readTokenizer() (err error) {
	if m.tokenizer, err = tokenize.New(m.file.Metadata); err != nil {
		return err
	}
	if m.tokenizer.Size() > m.info.Vocabulary {
		return fmt.Errorf("the tokenizer has %d tokens but the embedding only %d rows", m.tokenizer.Size(), m.info.Vocabulary)
	}
	m.vocabulary = sample.NewVocabulary(m.info.Vocabulary, func(id int32) []byte {
		if m.tokenizer.Kind(id) != tokenize.Normal {
			return nil
		}
		return m.tokenizer.Bytes(id)
	}, m.tokenizer.Ends())
	return nil
}

// Info describes the model.
func (m *Model) Info() Info { return m.info }

// Tokenizer returns the model's tokenizer, which outlives Close.
func (m *Model) Tokenizer() *tokenize.Tokenizer { return m.tokenizer }

// MemoryUsage reports how much of the budgets in [Info] is in use.
func (m *Model) MemoryUsage() MemoryUsage { return m.store.usage() }

// Health returns nil if the model can still run. It notices a model file that has been rewritten or cut, which
// fails requests with [ErrFileChanged] or [gguf.ErrTruncated], and a closed model. It never waits for a step.
func (m *Model) Health() error {
	if err := m.lifetime.enter(); err != nil {
		return err
	}
	defer m.lifetime.leave()
	const samples = 64
	e := &m.weights.embedding
	row, encoded := make([]float32, m.info.Width), make([]byte, e.tensor.RowBytes())
	for i := range samples {
		if err := e.read(row, int32(i*(m.info.Vocabulary-1)/(samples-1)), encoded); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the calls in progress with [ErrClosed], waits for them, and frees the model with all its sessions and
// checkpoints. It does not wait for a call that is inside its caller's loop body or callback; the memory is then
// freed when that call returns. The error is always nil.
func (m *Model) Close() error {
	m.shut(errModelClosed)
	m.lifetime.close()
	return nil
}

func (m *Model) free() {
	m.store.close()
	m.scheduler.step.release()
	m.arena.Close()
	if m.pool != nil {
		m.pool.Close()
	}
	if m.parent == nil {
		_ = m.file.Close() // only read
		return
	}
	m.parent.lifetime.resume()
	m.parent.lifetime.leave()
}
