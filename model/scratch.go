package model

import "prism"

// scratch holds a step's activations. It grows to fit the largest step so far.
type scratch struct {
	memory                   []byte
	residual, normed, angles prism.Rows
	branch, free             []float32 // room for the rows of one branch, and the part not yet handed out
}

// alignFloats rounds a count of floats up to whole cache lines.
func alignFloats(n int) int { return (n + 15) &^ 15 }

// scratchRowBytes returns the scratch space that one row of a step needs.
func (c *Config) scratchRowBytes() int {
	d := c.DeltaNet
	attention := 3*alignFloats(c.Heads*c.HeadSize) + 2*alignFloats(c.KVHeads*c.HeadSize)
	deltaNet := d.inputWidth() + alignFloats(d.channels()) + 2*alignFloats(d.valueWidth())
	branch := max(deltaNet, 2*alignFloats(c.FeedForward))
	if c.RecurrentLayers() < c.Layers {
		branch = max(branch, attention)
	}
	return 4 * (2*alignFloats(c.Width) + alignFloats(c.RoPE.Dimensions) + branch)
}

func (s *scratch) resize(c *Config, rows int) (err error) {
	if size := rows * c.scratchRowBytes(); size > len(s.memory) {
		s.release()
		if s.memory, err = prism.System.Alloc(size); err != nil {
			return err
		}
	}
	s.free = prism.Floats(s.memory)
	s.residual = s.take(rows, c.Width)
	s.normed, s.angles = s.rows(c.Width), s.rows(c.RoPE.Dimensions)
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
