package quantize

import (
	"context"
	"fmt"
	"slices"

	"prism/internal/arch"
	"prism/internal/quantize/encoder"
	"prism/model"
)

// importanceFloor is every column's importance beyond what the text shows, relative to the median column's.
// A tied head needs more: its rows are also embeddings, of which every column counts.
const (
	importanceFloor     = 0.01
	tiedImportanceFloor = 0.3
)

// Calibrate gathers only what the encoders need, which is enough to write a plan but not to search for one.
func (s *Source) Calibrate(ctx context.Context, text *Text) (*Measurements, error) {
	reference, err := s.load(ctx, s.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reference.Close() }()
	return s.calibrate(ctx, reference, text)
}

// load opens a model whose arithmetic adds no rounding of its own, which would drown that of a single matrix.
func (s *Source) load(ctx context.Context, path string) (*model.Model, error) {
	options := model.Options{
		Threads:     s.info.Threads,
		Exact:       true,
		MemoryBytes: s.memoryBytes,
		CacheBytes:  -1,
		NoMTP:       true,
	}
	return model.Open(ctx, path, options)
}

// calibrate takes the whole text through one layer at a time, so that only one layer's covariances exist at
// once.
func (s *Source) calibrate(ctx context.Context, reference *model.Model, text *Text) (*Measurements, error) {
	m := &Measurements{Tensors: map[string]measuredTensor{}, metrics: map[string]encoder.PackedMetric{}}
	passes := tokenPasses(text.calibration)
	for layer := range s.info.Layers + 1 { // the last round runs only the head
		observed := observer{source: s}
		for i, pass := range passes {
			s.progress("reading the text", layer*len(passes)+i, (s.info.Layers+1)*len(passes))
			pass.Observe = observed.observe
			pass.Logits = layer == s.info.Layers
			next, err := advance(ctx, reference, layer, min(layer+1, s.info.Layers), pass)
			if err != nil {
				return nil, err
			}
			passes[i] = next
			if err := observed.accumulate(ctx); err != nil {
				return nil, err
			}
		}
		if err := observed.record(ctx, m); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func tokenPasses(windows [][]int32) []model.Pass {
	passes := make([]model.Pass, len(windows))
	for i, window := range windows {
		passes[i].Tokens = window
	}
	return passes
}

// run takes a pass through a range of layers, from an empty context.
func run(ctx context.Context, m *model.Model, from, to int, pass model.Pass, read func(model.Output)) error {
	session, err := m.NewSession(model.SessionOptions{
		Context: windowTokens,
		NoReuse: true,
		Layers:  &model.LayerRange{From: from, To: to},
	})
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	for output, err := range session.Evaluate(ctx, pass) {
		if err != nil {
			return err
		}
		read(output)
	}
	return nil
}

// advance runs a range of layers and returns the pass that resumes after it.
func advance(ctx context.Context, m *model.Model, from, to int, pass model.Pass) (model.Pass, error) {
	rows := make([]float32, 0, len(pass.Rows)+len(pass.Tokens)*m.Info().Width)
	err := run(ctx, m, from, to, pass, func(o model.Output) { rows = append(rows, o.Hidden...) })
	return model.Pass{Rows: rows}, err
}

// observer gathers the inputs of one layer's matrices.
type observer struct {
	source *Source
	inputs []*input
}

// input is the rows that some matrices all read.
type input struct {
	tensors    []string
	pending    []float32 // not yet added to the covariance
	covariance *encoder.Covariance
}

// observe only copies, since the model waits for it.
func (o *observer) observe(tensors []string, rows []float32) {
	i := slices.IndexFunc(o.inputs, func(in *input) bool { return in.tensors[0] == tensors[0] })
	if i < 0 {
		t, _ := o.source.file.Tensor(tensors[0])
		if !o.source.isMeasured(t) {
			return
		}
		i = len(o.inputs)
		o.inputs = append(o.inputs, &input{
			tensors:    slices.Clone(tensors),
			covariance: encoder.NewCovariance(t.Columns()),
		})
	}
	o.inputs[i].pending = append(o.inputs[i].pending, rows...)
}

func (o *observer) accumulate(ctx context.Context) error {
	var jobs []func()
	for _, in := range o.inputs {
		jobs = append(jobs, in.covariance.Add(in.pending)...)
		in.pending = in.pending[:0]
	}
	return o.source.parallel(ctx, len(jobs), func(i int) error {
		jobs[i]()
		return nil
	})
}

func (o *observer) record(ctx context.Context, m *Measurements) error {
	metrics := make([]encoder.PackedMetric, len(o.inputs))
	err := o.source.parallel(ctx, len(o.inputs), func(i int) (err error) {
		name := o.inputs[i].tensors[0]
		floor := importanceFloor
		if name == arch.EmbeddingName {
			floor = tiedImportanceFloor
		}
		metrics[i], err = o.inputs[i].covariance.Metric(floor)
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		return nil
	})
	for i, in := range o.inputs {
		m.metrics[in.tensors[0]] = metrics[i]
		for _, name := range in.tensors {
			m.Tensors[name] = measuredTensor{Metric: in.tensors[0]}
		}
	}
	return err
}
