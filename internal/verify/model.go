package verify

import (
	"fmt"
	"path/filepath"
	"slices"

	"prism"
	"prism/gguf"
	"prism/internal/measure"
	"prism/model"
)

const (
	// sampleWeights is the most of a tensor that meets the reference.
	sampleWeights = 1 << 17
	modelTokens   = 80 // more than a page of the cache
	// divergenceLimit is far above rounding and far below nonsense, in nats.
	divergenceLimit = 0.05
	// defaultThreads leaves the number to the machine.
	defaultThreads = 0
)

const modelText = "The lighthouse keeper climbed the stairs every evening at six, trimmed the wick, " +
	"and wrote the weather in a\nbook that nobody read. In the winter of 1902 a storm took the roof off " +
	"the boathouse, and he wrote that down too. When the\nsupply ship finally came, three weeks late, " +
	"the captain asked whether he had been lonely. He thought about it for a while, and\nsaid that he " +
	"had been much too busy to notice."

// modelFile is a model to check.
type modelFile struct {
	path     string
	file     *gguf.File
	matrices []gguf.Tensor

	memoryBytes int64
}

func openModel(path string) (*modelFile, error) {
	if _, err := model.Inspect(path, model.Options{}); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(path) // for replay files
	if err != nil {
		return nil, err
	}
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	isVector := func(t gguf.Tensor) bool { return len(t.Shape) < 2 }
	matrices := slices.DeleteFunc(slices.Clone(file.Tensors), isVector)
	return &modelFile{path: path, file: file, matrices: matrices}, nil
}

func (m *modelFile) close() { _ = m.file.Close() }

func (m *modelFile) kernels() []kernel {
	tensors := []generator{{name: "tensor", cases: len(m.matrices), make: m.tensor}}
	batching := []generator{{name: "text", cases: 1, make: m.batching}}
	divergence := []generator{{name: "text", cases: 1, make: m.divergence}}
	return []kernel{
		{name: "model-tensors", model: m.path, generators: tensors},
		{name: "model-batching", model: m.path, generators: batching, fastestOnly: true},
		{name: "model-divergence", model: m.path, generators: divergence, fastestOnly: true},
	}
}

// tensor multiplies a stretch of one matrix's rows.
func (m *modelFile) tensor(d *draw) *problem {
	tensor := inTurn(d, m.matrices...)
	columns := min(tensor.Columns(), sampleWeights)
	rows := min(tensor.Rows(), sampleWeights/columns)
	first := d.length("first-row", 0, tensor.Rows()-rows)
	w := newWeights(prism.MatrixSpec{Type: tensor.Type, Rows: rows, Columns: columns})
	if _, err := m.file.Data(tensor).ReadAt(w.data, int64(first*tensor.RowBytes())); err != nil {
		d.err = err
	}
	output := d.rows(tensor.Name, windowRows, 1, rows, nil)
	input := d.rows("input", output.count, 1, w.Columns, exactInputs(d, w))
	p := projection(input, &target{weights: w, output: output, exactInputs: true})
	return &problem{run: func(t *trial) error {
		if err := p.run(t); err != nil {
			return fmt.Errorf("%s: %w", tensor.Name, err)
		}
		return nil
	}}
}

// batching has no reference: its two schedules must agree.
func (m *modelFile) batching(*draw) *problem {
	schedules := []schedule{{threads: defaultThreads, batching: whole}, {threads: 3, batching: single}}
	return &problem{schedules: schedules, run: func(t *trial) error {
		logits, err := m.logits(t, false)
		if err != nil {
			return err
		}
		shape := &operand{name: "logits", heads: 1, width: len(logits[0])}
		t.results = append(t.results, result{operand: shape, values: slices.Concat(logits...)})
		return nil
	}}
}

func (m *modelFile) divergence(*draw) *problem {
	schedules := []schedule{{threads: defaultThreads, batching: whole}}
	return &problem{schedules: schedules, run: func(t *trial) error {
		exact, err := m.logits(t, true)
		if err != nil {
			return err
		}
		fast, err := m.logits(t, false)
		if err != nil {
			return err
		}
		var summary measure.Divergence
		for i := range exact {
			summary.Add(exact[i], fast[i])
		}
		t.note = fmt.Sprintf("mean KL from exact %.2g, same top token at %.0f%% of %d positions",
			summary.MeanKL(), 100*summary.Agreement(), len(exact))
		if summary.MeanKL() <= divergenceLimit { // not if it is NaN
			return nil
		}
		return fmt.Errorf("%s; the limit is %g", t.note, divergenceLimit)
	}}
}

// logits loads the model, runs the text and unloads it, so that only one copy is ever in memory.
func (m *modelFile) logits(t *trial, exact bool) (logits [][]float32, err error) {
	options := model.Options{Threads: t.threads, ISA: t.isa, Exact: exact, MemoryBytes: m.memoryBytes}
	loaded, err := model.Open(t.ctx, m.path, options)
	if err != nil {
		return nil, setupError{err}
	}
	defer func() { _ = loaded.Close() }()
	session, err := loaded.NewSession(model.SessionOptions{NoReuse: true})
	if err != nil {
		return nil, setupError{err}
	}
	defer func() { _ = session.Close() }()
	tokens := loaded.Tokenizer().WithBOS(loaded.Tokenizer().Encode(modelText))
	tokens = tokens[:min(len(tokens), modelTokens, session.Context())]
	for batch := range t.batches(len(tokens)) {
		pass := model.Pass{Tokens: tokens[batch.from:batch.to], Logits: true}
		for output, err := range session.Evaluate(t.ctx, pass) {
			if err != nil {
				return nil, err
			}
			logits = append(logits, slices.Clone(output.Logits))
		}
	}
	return logits, nil
}
