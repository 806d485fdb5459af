package quantize

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/measure"
	"prism/internal/quantize/encoder"
	"prism/model"
)

const (
	// probeType is what a matrix becomes to find out how much it matters. Every matrix can take it.
	probeType = gguf.Q4_0
	// A probe reads the starts of a few calibration windows.
	probeWindows      = 4
	probeWindowTokens = 128
	// probeWork, divided by a model's weights, is the number of depths at which each role is probed.
	// It gives small models a probe for every matrix. Large ones get minDepths.
	probeWork = 5e9
	minDepths = 4
	// sampleWeights of a matrix are enough to compare the errors of types to about a percent.
	sampleWeights = 1 << 15
)

// Measure finds the divergence and the time that each type would add for each matrix.
func (s *Source) Measure(ctx context.Context, text *Text) (*Measurements, error) {
	source, err := s.hash(ctx)
	if err != nil {
		return nil, err
	}
	reference, err := s.load(ctx, s.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reference.Close() }()
	m, err := s.calibrate(ctx, reference, text)
	if err != nil {
		return nil, err
	}
	m.Version = measurementsVersion
	m.Source = source
	m.Text = text.hash()
	if err := s.measureLosses(ctx, reference, text, m); err != nil {
		return nil, err
	}
	return m, s.measureRates(ctx, m)
}

// group is matrices of one role and similar depth, which are probed together.
type group struct {
	layer   int // the first that they affect
	tensors []gguf.Tensor
}

// groups covers the measured matrices, in the order of the model.
func (s *Source) groups(depths int) []*group {
	type key struct {
		role  arch.Role
		depth int
	}
	var groups []*group
	byKey := map[key]*group{}
	for _, t := range s.measured() {
		row, _ := s.binding.Row(t.Name)
		layer := row.Layer
		switch row.Role {
		case arch.Embedding:
			layer = 0
		case arch.Head:
			layer = s.info.Layers
		}
		k := key{role: row.Role, depth: layer * depths / s.info.Layers}
		g := byKey[k]
		if g == nil {
			g = &group{layer: layer}
			byKey[k] = g
			groups = append(groups, g)
		}
		g.layer = min(g.layer, layer) // a file need not list its layers in order
		g.tensors = append(g.tensors, t)
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(a.layer, b.layer) })
	return groups
}

// measureLosses probes each group, and prices the other types by how their errors compare with the probe
// type's.
func (s *Source) measureLosses(
	ctx context.Context, reference *model.Model, text *Text, m *Measurements,
) error {
	var windows [][]int32
	for _, window := range spread(text.calibration, probeWindows) {
		windows = append(windows, window[:min(len(window), probeWindowTokens)])
	}
	p, err := newProber(ctx, reference, windows)
	if err != nil {
		return err
	}
	groups := s.groups(max(minDepths, int(probeWork/float64(s.info.Parameters))))
	for i, g := range groups {
		s.progress("probing the matrices", i, len(groups))
		replacements := map[string]model.Encoding{}
		for _, t := range g.tensors {
			data, err := s.encode(ctx, t, probeType, m.metric(t.Name))
			if err != nil {
				return err
			}
			replacements[t.Name] = model.Encoding{Type: probeType, Data: data}
		}
		kl, err := p.probe(ctx, g.layer, replacements)
		if err != nil {
			return err
		}
		for _, t := range g.tensors {
			if err := s.price(ctx, m, t, kl/float64(len(g.tensors))); err != nil {
				return fmt.Errorf("tensor %q: %w", t.Name, err)
			}
		}
	}
	return nil
}

// price sets the loss of each of a matrix's choices, given that of the probe type.
func (s *Source) price(ctx context.Context, m *Measurements, t gguf.Tensor, probed float64) error {
	metric, err := m.metric(t.Name).Unpack(t.Columns())
	if err != nil {
		return err
	}
	sample, err := s.sampleRows(t)
	if err != nil {
		return err
	}
	types := s.choices(t)
	squaredErrors := make([]float64, len(types))
	err = s.parallel(ctx, len(types), func(i int) (err error) {
		if types[i] != t.Type {
			discarded := make([]byte, types[i].RowBytes(len(sample)))
			squaredErrors[i], err = encoder.Encode(types[i], discarded, sample, metric)
		}
		return err
	})
	if err != nil {
		return err
	}
	probeError := max(squaredErrors[slices.Index(types, probeType)], 1e-30)
	entry := measuredTensor{Metric: m.Tensors[t.Name].Metric, KL: map[string]float64{}}
	for i, typ := range types {
		relative := squaredErrors[i] / probeError
		entry.KL[typ.String()] = min(probed*relative, maxKL)
	}
	m.Tensors[t.Name] = entry
	return nil
}

// sampleRows decodes evenly spaced rows.
func (s *Source) sampleRows(t gguf.Tensor) ([]float32, error) {
	rows := min(t.Rows(), max(8, sampleWeights/t.Columns()))
	sample := make([]float32, rows*t.Columns())
	data := make([]byte, t.RowBytes())
	for i := range rows {
		row := i * t.Rows() / rows
		if _, err := s.file.Data(t).ReadAt(data, int64(row*len(data))); err != nil {
			return nil, err
		}
		gguf.Decode(t.Type, sample[i*t.Columns():][:t.Columns()], data)
	}
	return sample, nil
}

// prober compares variants of a model with the original. It keeps the hidden rows at the depth it has
// reached, since a variant changes nothing before its first replaced matrix.
type prober struct {
	reference *model.Model
	layer     int
	passes    []model.Pass  // resume at layer
	logits    [][][]float32 // the reference's, by window and position
}

func newProber(ctx context.Context, reference *model.Model, windows [][]int32) (*prober, error) {
	p := &prober{reference: reference, passes: tokenPasses(windows)}
	for _, pass := range p.passes {
		logits, err := logitsOf(ctx, reference, pass)
		if err != nil {
			return nil, err
		}
		p.logits = append(p.logits, logits)
	}
	return p, nil
}

// probe returns the mean divergence with some matrices replaced, none before layer, which must not decrease.
func (p *prober) probe(
	ctx context.Context, layer int, replacements map[string]model.Encoding,
) (float64, error) {
	variant, err := p.reference.Variant(ctx, replacements)
	if err != nil {
		return 0, err
	}
	defer func() { _ = variant.Close() }()
	var summary measure.Divergence
	for i := range p.passes {
		if layer > p.layer {
			p.passes[i], err = advance(ctx, p.reference, p.layer, layer, p.passes[i])
			if err != nil {
				return 0, err
			}
		}
		if err := compare(ctx, &summary, p.logits[i], variant, layer, p.passes[i]); err != nil {
			return 0, err
		}
	}
	p.layer = layer
	return summary.MeanKL(), nil
}

func logitsOf(ctx context.Context, m *model.Model, pass model.Pass) (logits [][]float32, err error) {
	pass.Logits = true
	err = run(ctx, m, 0, m.Info().Layers, pass, func(o model.Output) {
		logits = append(logits, slices.Clone(o.Logits))
	})
	return logits, err
}

// compare runs a pass from a layer to the end, and adds each position's logits to the summary.
func compare(
	ctx context.Context,
	summary *measure.Divergence,
	reference [][]float32,
	m *model.Model,
	layer int,
	pass model.Pass,
) error {
	pass.Logits = true
	return run(ctx, m, layer, m.Info().Layers, pass, func(o model.Output) {
		summary.Add(reference[o.Position], o.Logits)
	})
}
