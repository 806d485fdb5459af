package forward

import (
	"prism"
	"prism/internal/arch"
	"prism/model/internal/state"
)

// Stack is a range of a model's layers, and the state that they keep.
type Stack struct {
	Weights  *Weights
	From, To int
	Layout   state.Layout

	layers    []layer
	slots     []int       // for each layer, its index among those of its kind
	recurrent []*deltaNet // by slot
}

// Stack returns the layers from one up to, but not including, another.
func (w *Weights) Stack(from, to int, cache prism.CacheType) (*Stack, error) {
	c := &w.Config
	s := &Stack{Weights: w, From: from, To: to}
	if w.encoder == nil { // an encoder keeps no state
		s.layers = w.layers[from:to]
	}
	attending := 0
	for _, l := range s.layers {
		if d, isRecurrent := l.mixer.(*deltaNet); isRecurrent {
			s.slots = append(s.slots, len(s.recurrent))
			s.recurrent = append(s.recurrent, d)
		} else {
			s.slots = append(s.slots, attending)
			attending++
		}
	}
	mtp := w.mtp != nil && from == 0 && to == c.Layers
	if mtp {
		attending++
	}
	s.Layout = state.Layout{
		MTP:             mtp,
		Cache:           prism.Cache{Type: cache, Layers: attending, Heads: c.KVHeads, HeadSize: c.HeadSize},
		Width:           c.Width,
		RecurrentLayers: len(s.recurrent),
	}
	s.Layout.PageBytes = s.Layout.Cache.PageBytes()
	if attending > 0 && s.Layout.PageBytes == 0 {
		return nil, arch.Unsupported("a %v cache cannot hold its %d key heads of %d",
			cache, c.KVHeads, c.HeadSize)
	}
	if s.Layout.Hybrid() {
		shape := deltaShape{c.DeltaNet}
		s.Layout.StateLen = shape.stateLen()
		s.Layout.InputWidth = shape.inputWidth()
		s.Layout.ScratchWidth = shape.Channels() + shape.ValueWidth()
	}
	return s, nil
}

// Replay returns the function with which a sequence of this stack goes back. It has the runner to itself.
func (s *Stack) Replay(runner *prism.Runner) state.Replay {
	return func(slot int, inputs prism.Rows, span state.Span, scratch []float32) error {
		d := s.recurrent[slot]
		count := inputs.Count()
		rows := recurrenceRows{
			inputs:    inputs,
			convolved: prism.NewRows(scratch, count, d.Channels()),
			outputs:   prism.NewRows(scratch[count*d.Channels():], count, d.ValueWidth()),
		}
		runner.Reset()
		d.recur(runner, rows, slot, span, 0)
		return runner.Err()
	}
}
