package forward

import (
	"slices"

	"prism"
)

// maxProducts is how many matrices can share an input.
const maxProducts = 4

// into pairs a matrix with the rows that receive its product.
type into struct {
	*linear
	output prism.Rows
}

// project multiplies input by several matrices at once.
func (p *Pass) project(input prism.Rows, products ...into) { p.multiply(input, false, products) }

// projectAdd adds the product to the residual stream.
func (p *Pass) projectAdd(input prism.Rows, l *linear) {
	p.multiply(input, true, []into{{l, p.residual}})
}

func (p *Pass) multiply(input prism.Rows, accumulate bool, products []into) {
	if input.Count() == 0 {
		return
	}
	targets := p.targets[:len(products)]
	for i, product := range products {
		targets[i] = prism.Target{
			Matrix:     product.matrix,
			Output:     product.output,
			Rotation:   product.rotation,
			Bias:       product.bias.values,
			Accumulate: accumulate,
			Adapters:   p.appendAdapters(targets[i].Adapters[:0], product.tensor.Name),
		}
	}
	if observe := p.parts[0].Observe; observe != nil && !p.inMTP {
		p.report(observe, input, products)
	}
	p.runner.Project(input, targets...)
}

// appendAdapters adds each part's terms for one matrix, confined to that part's rows.
func (p *Pass) appendAdapters(terms []prism.LowRank, tensor string) []prism.LowRank {
	for _, part := range p.parts {
		for _, a := range part.Adapters {
			term, adapted := a.Adapter.matrices[tensor]
			if !adapted || part.count == 0 {
				continue
			}
			term.Scale *= a.Scale
			term.FirstRow = part.first
			term.RowCount = part.count
			terms = append(terms, term)
		}
	}
	return terms
}

// report shows an observer the input as the matrices multiply it, once for each rotation among them.
func (p *Pass) report(observe Observer, input prism.Rows, products []into) {
	values := make([]float32, input.Count()*input.Width())
	seen := prism.NewRows(values, input.Count(), input.Width())
	for i, product := range products {
		alike := func(other into) bool { return other.rotation == product.rotation }
		if slices.ContainsFunc(products[:i], alike) {
			continue
		}
		var names []string
		for _, other := range products {
			if alike(other) {
				names = append(names, other.tensor.Name)
			}
		}
		if product.rotation != nil {
			p.runner.Rotate(seen, input, product.rotation)
		} else {
			copyRows(seen, input)
		}
		if p.runner.Err() == nil {
			observe(names, values)
		}
	}
}
