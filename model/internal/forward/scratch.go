package forward

import (
	"prism"
	"prism/internal/arch"
)

// scratch holds a step's activations. It grows to fit the largest step so far.
type scratch struct {
	memory                   []byte
	residual, normed, angles prism.Rows
	branch                   []float32 // room for the rows of one branch of a layer
	free                     []float32 // the part not yet handed out
}

// alignFloats rounds a count of floats up to whole cache lines.
func alignFloats(n int) int { return (n + 15) &^ 15 }

// RowBytes returns the scratch space that one row of a step needs.
func RowBytes(c *arch.Config) int {
	d := deltaShape{c.DeltaNet}
	feedForward := 2 * alignFloats(c.FeedForward)
	deltaNet := d.inputWidth() + alignFloats(d.Channels()) + 2*alignFloats(d.ValueWidth())
	branch := max(feedForward, expertFloats(c), deltaNet)
	if c.RecurrentLayers() < c.Layers {
		// Queries, their gates and the results; keys and values.
		attention := 3*alignFloats(c.Heads*c.HeadSize) + 2*alignFloats(c.KVHeads*c.HeadSize)
		branch = max(branch, attention)
	}
	return 4 * (2*alignFloats(c.Width) + alignFloats(c.RoPE.Dimensions) + branch)
}

// reserve makes all of the memory free again, and at least size bytes of it.
func (s *scratch) reserve(size int) error {
	if size > len(s.memory) {
		s.release()
		memory, err := prism.System.Alloc(size)
		if err != nil {
			return err
		}
		s.memory = memory
	}
	s.free = prism.Floats(s.memory)
	return nil
}

func (s *scratch) resize(c *arch.Config, rows int) error {
	if err := s.reserve(rows * RowBytes(c)); err != nil {
		return err
	}
	s.residual = s.take(rows, c.Width)
	s.normed = s.take(rows, c.Width)
	s.angles = s.take(rows, c.RoPE.Dimensions)
	s.branch = s.free
	return nil
}

// rows returns a row of the given width for each row of the residual stream.
func (s *scratch) rows(width int) prism.Rows { return s.take(s.residual.Count(), width) }

func (s *scratch) take(count, width int) prism.Rows {
	rows := prism.NewRows(s.free, count, width)
	s.free = s.free[alignFloats(count*width):]
	return rows
}

func (s *scratch) release() {
	prism.System.Free(s.memory)
	*s = scratch{}
}
