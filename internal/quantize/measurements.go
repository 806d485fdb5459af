package quantize

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/atomicfile"
	"prism/internal/quantize/encoder"
	"prism/internal/quantize/pareto"
)

const (
	// measurementsVersion changes with the file's format. Measuring takes long, so files of every earlier
	// version must go on opening.
	measurementsVersion = 1
	indexName           = "measurements.json"
	// maxIndexBytesPerTensor is several times what a tensor's entry takes.
	maxIndexBytesPerTensor = 8 << 10
	// maxKL is far beyond a ruined model's, and keeps sums from overflowing.
	maxKL = 100
)

// Measurements holds what a text showed about a source. Saved, it is a zip archive of this struct as JSON
// and a member for each metric.
type Measurements struct {
	Version int                       `json:"version"`
	Source  string                    `json:"source_sha256"`
	Text    string                    `json:"text_sha256"`
	Tensors map[string]measuredTensor `json:"tensors"`
	// Rates is keyed by machine, then by rateKey.
	Rates map[string]map[string]rate `json:"seconds_per_weight"`

	metrics map[string]encoder.PackedMetric
}

type measuredTensor struct {
	// Metric names the statistics of the matrix's input, which others may share. An embedding table has none.
	Metric string `json:"metric,omitempty"`
	// KL is the divergence that each type adds, by the type's name.
	KL map[string]float64 `json:"kl"`
}

func (m *Measurements) metric(tensor string) encoder.PackedMetric {
	if m == nil {
		return nil
	}
	return m.metrics[m.Tensors[tensor].Metric]
}

// cost leaves Bytes zero. A tensor that was not measured costs nothing.
func (s *Source) cost(m *Measurements, t gguf.Tensor, typ gguf.Type) pareto.Cost {
	if !s.isMeasured(t) {
		return pareto.Cost{}
	}
	c := pareto.Cost{Loss: int64(m.Tensors[t.Name].KL[typ.String()] * unitsPerOne)}
	r := m.Rates[s.machine()][rateKey(t, typ)]
	work := float64(t.Weights()) * unitsPerOne
	row, _ := s.binding.Row(t.Name)
	if row.Role != arch.Embedding || s.info.Tied { // otherwise it is only looked up
		c.Time = int64(r.Decode * work)
	}
	if row.Layer != arch.NoLayer { // prefill needs the head for its last token only
		c.Extra = int64(r.Prefill * work)
	}
	return c
}

// MeasureOnce is like Measure, but keeps the result in a file. It refuses a file made from another source or
// text, and adds times to one that has none for these kernels and this number of threads.
func (s *Source) MeasureOnce(ctx context.Context, text *Text, path string) (*Measurements, error) {
	m, err := s.loadMeasurements(ctx, text, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		m, err = s.Measure(ctx, text)
	case err == nil && !s.hasRates(m):
		err = s.measureRates(ctx, m)
	default:
		return m, err
	}
	if err != nil {
		return nil, err
	}
	return m, m.save(path)
}

func (m *Measurements) save(path string) error {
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

func (s *Source) loadMeasurements(ctx context.Context, text *Text, path string) (*Measurements, error) {
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return nil, fmt.Errorf("%s is not a measurements file, or is cut short; name another file", path)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = archive.Close() }()
	refuse := func(cause error) (*Measurements, error) {
		return nil, fmt.Errorf("%s: %w; delete it or name another file to measure again", path, cause)
	}
	m, err := s.readIndex(&archive.Reader)
	if err != nil {
		return refuse(err)
	}
	known, err := s.isKnownBy(ctx, m.Source)
	switch {
	case err != nil:
		return nil, err
	case !known:
		return refuse(errors.New("it was measured on another model file"))
	case m.Text != text.hash():
		return refuse(errors.New("it was measured on other text, or with other --tokens or --held-out"))
	}
	if err := s.readTensors(&archive.Reader, m); err != nil {
		return refuse(err)
	}
	return m, nil
}

func (s *Source) readIndex(archive *zip.Reader) (*Measurements, error) {
	index, err := readMember(archive, indexName, maxIndexBytesPerTensor*len(s.file.Tensors))
	if err != nil {
		return nil, err
	}
	m := &Measurements{metrics: map[string]encoder.PackedMetric{}}
	if err := json.Unmarshal(index, m); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", indexName, err)
	}
	if m.Version != measurementsVersion {
		return nil, errors.New("it was made by another version of prism")
	}
	return m, nil
}

func (s *Source) readTensors(archive *zip.Reader, m *Measurements) error {
	if len(m.Tensors) != len(s.measured()) {
		return errors.New("its tensors are not the model's")
	}
	for _, t := range s.measured() {
		if err := s.readTensor(archive, m, t); err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	return nil
}

// readTensor checks a matrix's losses and loads its metric.
func (s *Source) readTensor(archive *zip.Reader, m *Measurements, t gguf.Tensor) (err error) {
	entry := m.Tensors[t.Name]
	for _, typ := range s.choices(t) {
		if kl, ok := entry.KL[typ.String()]; !ok || kl < 0 || kl > maxKL {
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
