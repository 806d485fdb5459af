package model

import (
	"slices"

	"prism"
)

// into names a matrix and the rows that receive its product.
type into struct {
	*linear
	output prism.Rows
}

// project multiplies input by up to four matrices at once.
func (s *step) project(input prism.Rows, products ...into) { s.multiply(input, false, products) }

// projectAdd adds the product to the residual stream.
func (s *step) projectAdd(input prism.Rows, l *linear) {
	s.multiply(input, true, []into{{l, s.residual}})
}

func (s *step) multiply(input prism.Rows, accumulate bool, products []into) {
	if input.Count() == 0 {
		return
	}
	targets := s.targets[:len(products)]
	for i, p := range products {
		targets[i] = prism.Target{
			Matrix: p.matrix, Output: p.output, Rotation: p.rotation, Bias: p.bias.values, Accumulate: accumulate,
			Adapters: s.appendAdapters(targets[i].Adapters[:0], p.tensor.Name),
		}
	}
	if observe := s.segments[0].observe; observe != nil {
		s.report(observe, input, products)
	}
	s.Project(input, targets...)
}

func (s *step) appendAdapters(terms []prism.LowRank, tensor string) []prism.LowRank {
	for _, g := range s.segments {
		for _, a := range g.adapters {
			if term, ok := a.Adapter.matrices[tensor]; ok && g.rows > 0 {
				term.Scale *= a.Scale
				term.FirstRow, term.RowCount = g.first, g.rows
				terms = append(terms, term)
			}
		}
	}
	return terms
}

// report shows an observer the input as the matrices multiply it, once for each rotation among them.
func (s *step) report(observe func([]string, []float32), input prism.Rows, products []into) {
	values := make([]float32, input.Count()*input.Width())
	seen := prism.NewRows(values, input.Count(), input.Width())
	for i, p := range products {
		alike := func(other into) bool { return other.rotation == p.rotation }
		if slices.ContainsFunc(products[:i], alike) {
			continue
		}
		var names []string
		for _, other := range products {
			if alike(other) {
				names = append(names, other.tensor.Name)
			}
		}
		if p.rotation != nil {
			s.Rotate(seen, input, p.rotation)
		} else {
			copyRows(seen, input)
		}
		if s.Err() == nil {
			observe(names, values)
		}
	}
}
