package quantize

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/randommodel"
)

var prose = strings.Repeat("Light bends where it enters the glass,\nand each colour by its own degree.\n", 8)

func open(t testing.TB, path string, options Options) *Source {
	s, err := Open(path, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func randomSource(t testing.TB, shape randommodel.Shape, typ gguf.Type) *Source {
	path := filepath.Join(t.TempDir(), "source.gguf")
	require.NoError(t, randommodel.WriteFile(path, shape, typ))
	return open(t, path, Options{Threads: 1})
}

// smallShape has rows that suit the K-types only in ffn_down, and a tied head.
func smallShape() randommodel.Shape {
	shape := randommodel.Tiny("llama")
	shape.Width, shape.FeedForward = 96, 256
	shape.Tied = true
	shape.Heads, shape.KVHeads, shape.HeadSize = 2, 1, 32
	return shape
}

func measureProse(t testing.TB, s *Source) (*Text, *Measurements) {
	text, err := s.NewText(prose, nil, MinTokens)
	require.NoError(t, err)
	m, err := s.Measure(t.Context(), text)
	require.NoError(t, err)
	return text, m
}

func TestBudgetsHoldToTheByte(t *testing.T) {
	s := randomSource(t, smallShape(), gguf.F16)
	text, m := measureProse(t, s)
	frontier, err := s.Frontier(t.Context(), m, Goal{})
	require.NoError(t, err)
	_, err = s.Search(t.Context(), m, Goal{Budget: frontier[0].Bytes - 1})
	require.ErrorContains(t, err, fmt.Sprintf("the smallest possible file is %d bytes", frontier[0].Bytes))

	path := filepath.Join(t.TempDir(), "out.gguf")
	worse := 1e9
	for _, point := range Overview(frontier, 4) {
		goal := Goal{Budget: point.Bytes}
		plan, err := s.Search(t.Context(), m, goal)
		require.NoError(t, err)
		require.NoError(t, s.Write(t.Context(), path, plan, goal, m))
		report, err := s.Report(t.Context(), path, plan, m, text)
		require.NoError(t, err)
		require.Equal(t, point, *report.Predicted, "the file's size is that of the frontier's point")
		require.Less(t, report.HeldOut.KL, worse)
		worse = report.HeldOut.KL

		recorded, recordedGoal, err := Recorded(path)
		require.NoError(t, err)
		require.Equal(t, plan, recorded)
		require.Equal(t, goal, recordedGoal)
	}
	require.Less(t, worse, 1e-9, "the largest plan is the source")
}

func TestSpeedFloor(t *testing.T) {
	s := randomSource(t, smallShape(), gguf.Q8_0)
	_, m := measureProse(t, s)
	for key := range m.Rates[s.machine()] {
		m.Rates[s.machine()][key] = rate{Decode: 2e-7}
		if strings.HasPrefix(key, "Q4_0") {
			m.Rates[s.machine()][key] = rate{Decode: 1e-7}
		}
	}
	fastest := 0.0 // seconds, with Q4_0 throughout
	for _, tensor := range s.measured() {
		fastest += 1e-7 * float64(tensor.Weights())
	}
	for _, slack := range []float64{1.001, 1.5, 2.001} {
		plan, err := s.Search(t.Context(), m, Goal{MinDecode: 1 / (slack * fastest)})
		require.NoError(t, err)
		report, err := s.Report(t.Context(), s.path, plan, m, nil)
		require.NoError(t, err)
		seconds := 1 / report.Predicted.Decode
		require.LessOrEqual(t, seconds, slack*fastest)
		require.Greater(t, seconds, 0.9*slack*fastest, "the time allowed is spent on precision")
	}
	_, err := s.Search(t.Context(), m, Goal{MinDecode: 1.001 / fastest})
	require.ErrorContains(t, err, fmt.Sprintf("predicted to reach %.4g", 1/fastest))
	_, err = s.Frontier(t.Context(), m, Goal{MinDecode: 1, MaxStates: 20})
	require.ErrorContains(t, err, "over the limit of 20; raise --max-states")
}

func TestRotatedHybridModel(t *testing.T) {
	shape := randommodel.Tiny("qwen35")
	shape.RotationBlock = 128
	s := randomSource(t, shape, gguf.BF16)
	text, err := s.NewText(prose, nil, MinTokens)
	require.NoError(t, err)
	m, err := s.Calibrate(t.Context(), text)
	require.NoError(t, err)
	for _, tensor := range s.measured() {
		require.Equal(t, tensor.Name == arch.EmbeddingName, m.metric(tensor.Name) == nil, tensor.Name)
	}
	require.NotEqual(t, m.metric("blk.0.attn_qkv.weight"), m.metric("blk.0.ssm_alpha.weight"),
		"only one reads a rotated input")
}

func TestGroupsByRoleAndDepth(t *testing.T) {
	shape := smallShape()
	shape.Layers = 6
	shape.Tied = false
	groups := randomSource(t, shape, gguf.F16).groups(2)
	var layers, sizes []int
	for _, g := range groups {
		layers = append(layers, g.layer)
		sizes = append(sizes, len(g.tensors))
	}
	require.Equal(t, []int{0, 0, 0, 0, 0, 0, 0, 0, 3, 3, 3, 3, 3, 3, 3, 6}, layers)
	require.ElementsMatch(t, []int{1, 1, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3}, sizes)
}

func TestSavedMeasurements(t *testing.T) {
	s := randomSource(t, smallShape(), gguf.F16)
	text, err := s.NewText(prose, nil, MinTokens)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "measurements")
	m, err := s.MeasureOnce(t.Context(), text, path)
	require.NoError(t, err)

	// Other threads add their own times, and leave the rest as it was.
	wider := open(t, s.path, Options{Threads: 2})
	retimed, err := wider.MeasureOnce(t.Context(), text, path)
	require.NoError(t, err)
	require.True(t, wider.hasRates(retimed))
	m.Rates[wider.machine()] = retimed.Rates[wider.machine()]
	loaded, err := s.MeasureOnce(t.Context(), text, path)
	require.NoError(t, err)
	require.Equal(t, m, loaded)

	other, err := s.NewText("Dark"+prose, nil, MinTokens)
	require.NoError(t, err)
	_, err = s.MeasureOnce(t.Context(), other, path)
	require.ErrorContains(t, err, "other text")
	_, err = randomSource(t, smallShape(), gguf.BF16).MeasureOnce(t.Context(), text, path)
	require.ErrorContains(t, err, "another model file")
	_, err = s.MeasureOnce(t.Context(), text, s.path)
	require.ErrorContains(t, err, "not a measurements file")
}

// The first release wrote the file, and found the plan, with:
//
//	prism quantize source.gguf -t 1 --budget 52kB --text text.txt --measurements measurements-v1.zip -o out
func TestMeasurementsOfVersion1OpenWhole(t *testing.T) {
	const path = "testdata/measurements-v1.zip"
	s := open(t, "testdata/source.gguf", Options{Threads: 1})
	calibration, err := os.ReadFile("testdata/text.txt")
	require.NoError(t, err)
	text, err := s.NewText(strings.TrimSpace(string(calibration)), nil, 0)
	require.NoError(t, err)
	m, err := s.loadMeasurements(t.Context(), text, path)
	require.NoError(t, err)

	again := filepath.Join(t.TempDir(), "again.zip")
	require.NoError(t, m.save(again))
	require.Equal(t, members(t, path), members(t, again), "nothing is lost by reading")

	// The times are for the kernels that made the file, which this CPU may lack.
	m.Rates[s.machine()] = m.Rates["amd64, avx512, 1 threads"]
	require.True(t, s.hasRates(m))
	goal := Goal{Budget: 52_000}
	plan, err := s.Search(t.Context(), m, goal)
	require.NoError(t, err)
	require.Equal(t, "d5f3317a2d1be690040e7941190453868e8cdbef09dc05245cce6a574d9c73e9", plan.Hash())

	out := filepath.Join(t.TempDir(), "out.gguf")
	require.NoError(t, s.Write(t.Context(), out, plan, goal, m))
	report, err := s.Report(t.Context(), out, plan, m, text)
	require.NoError(t, err)
	require.InEpsilon(t, 0.00358, report.HeldOut.KL, 0.2)
}

func members(t *testing.T, path string) map[string][]byte {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer func() { _ = archive.Close() }()
	all := map[string][]byte{}
	for _, member := range archive.File {
		all[member.Name], err = fs.ReadFile(archive, member.Name)
		require.NoError(t, err)
	}
	return all
}

func FuzzMeasurements(f *testing.F) {
	shape := smallShape()
	shape.Layers = 1
	s := randomSource(f, shape, gguf.F16)
	_, m := measureProse(f, s)
	for name, tensor := range m.Tensors {
		m.Tensors[name] = measuredTensor{KL: tensor.KL}
	}
	index, err := json.Marshal(m)
	require.NoError(f, err)
	f.Add(index)
	f.Fuzz(func(t *testing.T, index []byte) {
		var file bytes.Buffer
		w := zip.NewWriter(&file)
		member, _ := w.CreateHeader(&zip.FileHeader{Name: indexName})
		_, _ = member.Write(index)
		require.NoError(t, w.Close())
		archive, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
		require.NoError(t, err)
		loaded, err := s.readIndex(archive)
		if err == nil && s.readTensors(archive, loaded) == nil && s.hasRates(loaded) {
			_, err := s.Search(t.Context(), loaded, Goal{Budget: s.file.Size / 2})
			require.NoError(t, err)
		}
	})
}

func TestUniformFallsBackWhereRowsDoNotFit(t *testing.T) {
	plan, err := randomSource(t, smallShape(), gguf.F16).Uniform(gguf.Q5_K)
	require.NoError(t, err)
	require.Equal(t, gguf.Q5_K, plan["blk.0.ffn_down.weight"])
	require.Equal(t, gguf.Q5_0, plan["blk.0.ffn_up.weight"])
	require.Equal(t, gguf.F32, plan["blk.0.ffn_norm.weight"])
}

func TestPlanHashIsThatOfTheCanonicalForm(t *testing.T) {
	want := sha256.Sum256([]byte("\"a\" F32\n\"b\\n\" Q4_K\n"))
	require.Equal(t, fmt.Sprintf("%x", want), Plan{"b\n": gguf.Q4_K, "a": gguf.F32}.Hash())
}

func TestHeldOutTextIsNotCalibratedOn(t *testing.T) {
	var numbers strings.Builder
	for i := range 5000 {
		fmt.Fprintln(&numbers, i)
	}
	text, err := randomSource(t, smallShape(), gguf.F16).NewText(numbers.String(), nil, 0)
	require.NoError(t, err)
	require.NotEmpty(t, text.heldOut)
	for _, window := range text.heldOut {
		require.NotContains(t, text.calibration, window)
	}
}

func TestInterruptedWriteLeavesEverythingAsItWas(t *testing.T) {
	source := randomSource(t, smallShape(), gguf.F16).path
	before, err := os.ReadFile(source)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	s := open(t, source, Options{Progress: func(_ string, done, total int) {
		if done > total/2 {
			cancel()
		}
	}})
	plan, err := s.Uniform(gguf.Q4_0)
	require.NoError(t, err)
	require.ErrorIs(t, s.Write(ctx, source+".out", plan, Goal{}, nil), context.Canceled)

	files, err := os.ReadDir(filepath.Dir(source))
	require.NoError(t, err)
	require.Len(t, files, 1)
	after, err := os.ReadFile(source)
	require.NoError(t, err)
	require.Equal(t, before, after)
}
