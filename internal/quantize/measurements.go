package quantize

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"prism/gguf"
	"prism/internal/atomicfile"
	"prism/internal/quantize/encoder"
	"prism/internal/quantize/pareto"
)

const (
	// measurementsVersion changes with the encoders or the way of measuring.
	measurementsVersion = 1
	indexName           = "measurements.json"
	// maxIndexBytesPerTensor is several times what a tensor's entry takes.
	maxIndexBytesPerTensor = 8 << 10
	// maxMeasure bounds a loss in nats and a time in seconds.
	maxMeasure = 1e3
)

// Measurements holds what a text showed about a source. Saved, it is a zip archive of this struct as JSON
// and a member for each metric.
type Measurements struct {
	Version int                       `json:"version"`
	Source  string                    `json:"source_sha256"`
	Text    string                    `json:"text_sha256"`
	Machine string                    `json:"machine"`
	Tensors map[string]MeasuredTensor `json:"tensors"`

	metrics map[string]encoder.PackedMetric
}

// MeasuredTensor is one matrix's measurements.
type MeasuredTensor struct {
	// Metric names the statistics of the matrix's input, which others may share. An embedding table has none.
	Metric string `json:"metric,omitempty"`
	// Options is keyed by the type's name.
	Options map[string]MeasuredOption `json:"options"`
}

// MeasuredOption is what one type for one matrix adds to each token.
type MeasuredOption struct {
	KL      float64 `json:"kl"`
	Prefill float64 `json:"prefill_seconds"`
	Decode  float64 `json:"decode_seconds"`
}

func (m *Measurements) metric(tensor string) encoder.PackedMetric {
	if m == nil {
		return nil
	}
	return m.metrics[m.Tensors[tensor].Metric]
}

// cost leaves Bytes zero. A tensor that was not measured costs nothing.
func (m *Measurements) cost(tensor string, typ gguf.Type) pareto.Cost {
	o := m.Tensors[tensor].Options[typ.String()]
	return pareto.Cost{Loss: int64(o.KL * unitsPerOne), Time: int64(o.Decode * unitsPerOne), Extra: int64(o.Prefill * unitsPerOne)}
}

// Save writes the measurements to a file, whole or not at all.
func (m *Measurements) Save(path string) error {
	index, err := json.Marshal(m)
	if err != nil {
		return err
	}
	members := map[string]encoder.PackedMetric{indexName: index}
	maps.Copy(members, m.metrics)
	return atomicfile.Write(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, name := range slices.Sorted(maps.Keys(members)) {
			member, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
			if err != nil {
				return err
			}
			if _, err := member.Write(members[name]); err != nil {
				return err
			}
		}
		return archive.Close()
	})
}

// LoadMeasurements reads a saved file, and refuses one made from another source or text.
// Times taken with other kernels or another number of threads are taken again.
func (s *Source) LoadMeasurements(ctx context.Context, path string, text *Text) (*Measurements, error) {
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return nil, fmt.Errorf("%s is not a measurements file, or is cut short; name another file", path)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = archive.Close() }()
	source, err := s.hash(ctx)
	if err != nil {
		return nil, err
	}
	m, err := s.readMeasurements(&archive.Reader, source, text.hash())
	if err != nil {
		return nil, fmt.Errorf("%s: %w; delete it or name another file to measure again", path, err)
	}
	if m.Machine != s.machine() {
		err = s.measureTimes(ctx, m)
	}
	return m, err
}

func (s *Source) readMeasurements(archive *zip.Reader, source, text string) (*Measurements, error) {
	index, err := readMember(archive, indexName, maxIndexBytesPerTensor*len(s.file.Tensors))
	if err != nil {
		return nil, err
	}
	m := &Measurements{metrics: map[string]encoder.PackedMetric{}}
	switch err := json.Unmarshal(index, m); {
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", indexName, err)
	case m.Version != measurementsVersion:
		return nil, errors.New("it was made by another version of prism")
	case m.Source != source:
		return nil, errors.New("it was measured on another model file")
	case m.Text != text:
		return nil, errors.New("it was measured on other text, or with other --tokens or --held-out")
	case len(m.Tensors) != len(s.measured()):
		return nil, errors.New("its tensors are not the model's")
	}
	for _, t := range s.measured() {
		if err := s.readTensor(archive, m, t); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	return m, nil
}

// readTensor checks a matrix's options and loads its metric.
func (s *Source) readTensor(archive *zip.Reader, m *Measurements, t gguf.Tensor) (err error) {
	entry := m.Tensors[t.Name]
	for _, typ := range s.choices(t) {
		o, ok := entry.Options[typ.String()]
		if !ok || min(o.KL, o.Prefill, o.Decode) < 0 || max(o.KL, o.Prefill, o.Decode) > maxMeasure {
			return fmt.Errorf("the measurement for %v is missing or out of range", typ)
		}
	}
	if entry.Metric != "" && m.metrics[entry.Metric] == nil {
		m.metrics[entry.Metric], err = readMember(archive, entry.Metric, encoder.PackedSize(t.Columns()))
	}
	return err
}

func readMember(archive *zip.Reader, name string, limit int) ([]byte, error) {
	member, err := archive.Open(name)
	if err != nil {
		return nil, fmt.Errorf("it has no member %.100q", name)
	}
	defer func() { _ = member.Close() }()
	data, err := io.ReadAll(io.LimitReader(member, int64(limit)+1))
	if err == nil && len(data) > limit {
		err = fmt.Errorf("member %.100q is too large", name)
	}
	return data, err
}
