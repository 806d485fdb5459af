package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"prism"
)

// A segment is one session's part in a step. The session describes all the work it has left, and the scheduler
// decides how many rows of that the step takes.
type segment struct {
	work
	appointment

	position    int // of the first row
	first, rows int // where the rows are in the step
	readRows    int // how many of the last rows leave the last layer
	logitRows   int // how many of the last rows get logits
	err         error
}

type work struct {
	ctx      context.Context
	layout   *layout
	adapters []ScaledAdapter
	observe  func(tensors []string, inputs []float32)
	// state is advanced towards the end of input. If it is nil, only the head runs, on final.
	state *state
	input history
	final prism.Rows

	batch    int       // the most rows to take at once
	marks    []int     // lengths at which to snapshot the state, in rising order
	readFrom int       // the first position whose final hidden row is wanted
	hidden   []float32 // receives those rows, if not nil
	logits   []float32 // receives the logits of as many of the input's last rows as it holds
}

// remaining returns the number of rows that the work still needs.
func (w *work) remaining() int {
	if w.state == nil {
		return w.final.Count()
	}
	return w.input.len() - w.state.length
}

// A step is a forward pass over the rows of one or more segments.
type step struct {
	*prism.Runner
	*Config
	scratch
	model    *Model
	layout   *layout
	segments []*segment

	encodedRow []byte
	logits     []float32
	sequences  []prism.Sequence
	targets    [4]prism.Target
}

// run leaves each segment either advanced or with an error. One segment's error does not disturb the others.
func (s *step) run(segments []*segment) {
	total := s.gather(segments)
	if total == 0 {
		return
	}
	err := s.resize(s.Config, total)
	if err == nil {
		s.forward()
		err = s.Err()
	}
	for _, g := range s.segments {
		s.conclude(g, err)
	}
	clear(s.segments)
}

// gather makes room in each segment's state, and lays their rows end to end.
func (s *step) gather(segments []*segment) (total int) {
	s.segments, s.layout = s.segments[:0], segments[0].layout
	for _, g := range segments {
		g.first, g.readRows, g.logitRows, g.err = total, g.rows, 0, nil
		if g.rows == g.remaining() {
			g.logitRows = len(g.logits) / s.Vocabulary
		}
		if g.state != nil {
			g.position = g.state.length
			g.readRows = min(max(g.position+g.rows-g.readFrom, 0), g.rows)
			if g.err = g.state.prepare(g.rows, g.marks); g.err != nil {
				continue
			}
		}
		s.segments = append(s.segments, g)
		total += g.rows
	}
	return total
}

func (s *step) forward() {
	if s.segments[0].state == nil {
		for _, g := range s.segments {
			copyRows(s.residualOf(g), g.final)
		}
	} else {
		for _, g := range s.segments {
			g.err = s.embed(s.residualOf(g), g)
			s.fillAngles(s.angles.Slice(g.first, g.first+g.rows), g.position)
		}
		layers := s.model.weights.layers[s.layout.From:s.layout.To]
		for i := range layers {
			layers[i].forward(s, s.layout.slots[i], i == len(layers)-1)
		}
	}
	s.finishRows()
	s.head()
}

// dropUnreadRows closes up the residual stream and mixed, keeping each segment's last readRows.
func (s *step) dropUnreadRows(mixed prism.Rows) prism.Rows {
	total := 0
	for _, g := range s.segments {
		from, to := g.first+g.rows-g.readRows, g.first+g.rows
		s.requireFinite(g, s.residual.Slice(g.first, from), "an activation")
		if from != total {
			copyRows(s.residual.Slice(total, total+g.readRows), s.residual.Slice(from, to))
			copyRows(mixed.Slice(total, total+g.readRows), mixed.Slice(from, to))
		}
		g.first, g.rows = total, g.readRows
		total += g.rows
	}
	s.residual = s.residual.Slice(0, total)
	return mixed.Slice(0, total)
}

// finishRows checks the rows that left the last layer, and notes them for conclude.
func (s *step) finishRows() {
	for _, g := range s.segments {
		g.final = s.residualOf(g).Slice(g.rows-g.readRows, g.rows)
		s.requireFinite(g, g.final, "an activation")
	}
}

func (s *step) head() {
	total := 0
	for _, g := range s.segments {
		g.first, g.rows = total, g.logitRows
		total += g.rows
		last := g.final.Slice(g.readRows-g.rows, g.readRows)
		s.RMSNorm(s.normed.Slice(g.first, total), last, s.model.weights.outputNorm.values, s.Epsilon)
	}
	shared, buffer := len(s.segments) > 1, s.segments[0].logits
	if shared {
		s.logits = slices.Grow(s.logits[:0], total*s.Vocabulary)[:total*s.Vocabulary]
		buffer = s.logits
	}
	logits := prism.NewRows(buffer, total, s.Vocabulary)
	s.project(s.normed.Slice(0, total), into{s.model.weights.head, logits})
	for _, g := range s.segments {
		s.requireFinite(g, logits.Slice(g.first, g.first+g.rows), "a logit")
		if shared {
			copy(g.logits, buffer[g.first*s.Vocabulary:][:g.rows*s.Vocabulary])
		}
	}
}

func (s *step) conclude(g *segment, err error) {
	g.err = cmp.Or(err, g.err)
	switch {
	case g.state == nil:
	case g.err != nil:
		g.state.abandon()
	default:
		g.state.advance(g.final)
		if g.hidden != nil {
			copyRows(prism.NewRows(g.hidden, g.readRows, s.Width), g.final)
		}
	}
}

func (s *step) requireFinite(g *segment, rows prism.Rows, what string) {
	if g.err == nil && rows.Count() > 0 && !s.Finite(rows) {
		g.err = fmt.Errorf("%s: %w", what, ErrNonFinite)
	}
}

func (s *step) residualOf(g *segment) prism.Rows { return s.residual.Slice(g.first, g.first+g.rows) }

// norm begins a branch off the residual stream, which takes over the rows of the branch before.
func (s *step) norm(weight *vector) prism.Rows {
	s.free = s.branch
	normed := s.normed.Slice(0, s.residual.Count())
	s.RMSNorm(normed, s.residual, weight.values, s.Epsilon)
	return normed
}

func copyRows(dst, src prism.Rows) {
	for i := range src.Count() {
		copy(dst.Row(i), src.Row(i))
	}
}
