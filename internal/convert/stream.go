package convert

import (
	"context"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"sync"

	"prism/gguf"
)

// chunkWeights keeps a chunk's three forms within a core's cache.
const chunkWeights = 1 << 16

// A chunk is a run of one tensor's rows on its way to the output. Chunks are reused.
type chunk struct {
	raw, encoded []byte
	weights, row []float32
	done         chan error
}

// writeModel converts chunks on all cores and writes them in order.
func writeModel(
	ctx context.Context, w io.Writer, metadata gguf.Metadata, plan []step, progress func(done, total int64),
) error {
	depth := 4 * runtime.GOMAXPROCS(0)
	free := make(chan *chunk, depth)
	started := make(chan *chunk, depth) // in the order of the output
	for range depth {
		free <- &chunk{done: make(chan error, 1)}
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workers.Go(func() { startChunks(ctx, plan, &workers, free, started) })

	var written, total int64
	tensors := outputTensors(plan)
	for _, t := range tensors {
		total += t.Size()
	}
	return gguf.Write(w, metadata, tensors, func(w io.Writer, t gguf.Tensor) error {
		for end := written + t.Size(); written < end; {
			c := <-started // nil only once ctx has ended
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := <-c.done; err != nil {
				return err
			}
			if _, err := w.Write(c.encoded); err != nil {
				return err
			}
			written += int64(len(c.encoded))
			free <- c
			if progress != nil {
				progress(written, total)
			}
		}
		return nil
	})
}

func startChunks(
	ctx context.Context, plan []step, workers *sync.WaitGroup, free <-chan *chunk, started chan<- *chunk,
) {
	defer close(started)
	for _, s := range plan {
		rows := max(chunkWeights/s.source.columns, 1)
		for first := 0; first < s.source.rows; first += rows {
			select {
			case c := <-free:
				workers.Go(func() { c.done <- c.convert(s, first, min(rows, s.source.rows-first)) })
				started <- c
			case <-ctx.Done():
				return
			}
		}
	}
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func (c *chunk) convert(s step, first, rows int) error {
	n := rows * s.source.columns
	c.raw = resize(c.raw, s.source.kind.RowBytes(n))
	c.encoded = resize(c.encoded, s.tensor.Type.RowBytes(n))
	c.weights = resize(c.weights, n)
	if err := s.readRows(c.raw, first); err != nil {
		return fmt.Errorf("read tensor %s: %w", s.source.name, err)
	}
	gguf.Decode(s.source.kind, c.weights, c.raw)
	if s.change.column != nil {
		for row := range slices.Chunk(c.weights, s.source.columns) {
			c.row = append(c.row[:0], row...)
			for j := range row {
				row[j] = c.row[s.change.column(j)]
			}
		}
	}
	if s.change.value != nil {
		for j, x := range c.weights {
			c.weights[j] = s.change.value(x)
		}
	}
	if x, found := outOfRange(c.weights, s.tensor.Type); found {
		return fmt.Errorf("tensor %s has the value %g, which cannot be stored as %v",
			s.source.name, x, s.tensor.Type)
	}
	gguf.Encode(s.tensor.Type, c.encoded, c.weights)
	return nil
}

// readRows fills raw with the result's rows from first on, still in the source's type.
func (s step) readRows(raw []byte, first int) error {
	rowBytes := s.source.kind.RowBytes(s.source.columns)
	if s.change.row == nil {
		_, err := s.source.data.ReadAt(raw, int64(first*rowBytes))
		return err
	}
	for row := range slices.Chunk(raw, rowBytes) {
		if _, err := s.source.data.ReadAt(row, int64(s.change.row(first)*rowBytes)); err != nil {
			return err
		}
		first++
	}
	return nil
}

const maxHalf = 65504

var largest = map[gguf.Type]float32{
	gguf.F32:   math.MaxFloat32,
	gguf.F16:   maxHalf,
	gguf.Q8_0:  127 * maxHalf,
	gguf.PQ2_0: maxHalf,
}

// outOfRange finds a weight that would be infinite or NaN in the output.
func outOfRange(weights []float32, kind gguf.Type) (float32, bool) {
	// Without their sign, floats order as their bits do, and infinity and NaN come last.
	limit := math.Float32bits(largest[kind])
	for _, x := range weights {
		if math.Float32bits(x)&^(1<<31) > limit {
			return x, true
		}
	}
	return 0, false
}
