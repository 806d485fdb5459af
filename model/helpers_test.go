package model

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/sample"
)

const (
	fixtures       = "../testdata/models/"
	denseModel     = fixtures + "qwen3-g64.Q2_0.gguf"
	denseAdapter   = fixtures + "qwen3-g64.lora.gguf"
	hybridModel    = fixtures + "qwen35-rotated.PQ2_0.gguf"
	hybridAdapter  = fixtures + "qwen35-rotated.lora.gguf"
	vocabulary     = 301
	rotationPrefix = "prism.hadamard."
)

// eachKind runs a test on a dense and on a hybrid model.
func eachKind(t *testing.T, test func(t *testing.T, m *Model)) {
	t.Run("dense", func(t *testing.T) { test(t, open(t, denseModel, Options{})) })
	t.Run("hybrid", func(t *testing.T) { test(t, open(t, hybridModel, Options{})) })
}

// open uses one thread unless told otherwise: the models are tiny, and other packages' tests run alongside.
func open(t testing.TB, path string, options Options) *Model {
	t.Helper()
	options.Threads = max(options.Threads, 1)
	m, err := Open(t.Context(), path, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func isHybrid(m *Model) bool { return m.info.RecurrentLayers() > 0 }

// contextBytes returns the StateBytes that just hold one session of some length.
func contextBytes(t testing.TB, path string, tokens int) int64 {
	t.Helper()
	info, err := Inspect(path, Options{})
	require.NoError(t, err)
	return info.SessionBytes + int64(tokens)*info.TokenBytes
}

// eachKindInBubble is eachKind on a fake clock, where synctest.Wait tells when every call is blocked. With
// tokens above 0, the model has memory for one session of that length.
func eachKindInBubble(t *testing.T, tokens int, test func(t *testing.T, m *Model)) {
	for name, path := range map[string]string{"dense": denseModel, "hybrid": hybridModel} {
		t.Run(name, func(t *testing.T) {
			var options Options
			if tokens > 0 {
				options.StateBytes = contextBytes(t, path, tokens)
			}
			synctest.Test(t, func(t *testing.T) { test(t, open(t, path, options)) })
		})
	}
}

func openAdapter(t testing.TB, m *Model) *Adapter {
	t.Helper()
	path := denseAdapter
	if isHybrid(m) {
		path = hybridAdapter
	}
	adapter, err := m.OpenAdapter(path)
	require.NoError(t, err)
	return adapter
}

func newSession(t testing.TB, m *Model, options SessionOptions, tokens ...int32) *Session {
	t.Helper()
	s, err := m.NewSession(options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	require.NoError(t, s.Feed(t.Context(), tokens...))
	return s
}

func randomTokens(seed uint64, n int) []int32 {
	random := rand.New(rand.NewPCG(seed, 0))
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = random.Int32N(256)
	}
	return tokens
}

func logitsOf(t testing.TB, s *Session) []float32 {
	t.Helper()
	logits, err := s.Logits(t.Context())
	require.NoError(t, err)
	return logits
}

// freshLogits is the yardstick: a new session that reuses nothing.
func freshLogits(t testing.TB, m *Model, tokens []int32, adapters ...ScaledAdapter) []float32 {
	t.Helper()
	s := newSession(t, m, SessionOptions{NoReuse: true, Adapters: adapters}, tokens...)
	defer func() { _ = s.Close() }()
	return logitsOf(t, s)
}

func requireHolds(t testing.TB, s *Session, tokens []int32, adapters ...ScaledAdapter) {
	t.Helper()
	require.Equal(t, tokens, s.Tokens())
	require.Equal(t, freshLogits(t, s.model, tokens, adapters...), logitsOf(t, s))
}

// evaluate returns a pass's hidden rows end to end, and its logits row by row.
func evaluate(t testing.TB, s *Session, p Pass) (hidden []float32, logits [][]float32) {
	t.Helper()
	for output, err := range s.Evaluate(t.Context(), p) {
		require.NoError(t, err)
		hidden = append(hidden, output.Hidden...)
		logits = append(logits, slices.Clone(output.Logits))
	}
	return hidden, logits
}

// seeded returns a request for n tokens whose sampling involves the generator and the penalties.
func seeded(prompt []int32, n int, seed uint64) Request {
	sampling := &sample.Options{Temperature: 0.8, TopK: 5, RepeatPenalty: 1.2, Seed: &seed}
	return Request{Prompt: prompt, MaxTokens: n, IgnoreEnd: true, Sampling: sampling}
}

type reply struct {
	tokens []int32
	text   string
	Piece  // the last
	err    error
}

func collect(ctx context.Context, s *Session, r Request) (result reply) {
	for piece, err := range s.Generate(ctx, r) {
		result.err = err
		if err == nil {
			result.tokens = append(result.tokens, piece.Token)
			result.text += piece.Text
			result.Piece = piece
		}
	}
	return result
}

func generate(t testing.TB, s *Session, r Request) reply {
	t.Helper()
	result := collect(t.Context(), s, r)
	require.NoError(t, result.err)
	return result
}

// plainReply is the yardstick for generation: a new session that neither reuses nor speculates.
func plainReply(t testing.TB, m *Model, r Request, adapters ...ScaledAdapter) reply {
	t.Helper()
	s := newSession(t, m, SessionOptions{NoReuse: true, NoSpeculation: true, Adapters: adapters})
	defer func() { _ = s.Close() }()
	return generate(t, s, r)
}

// A draftFile is a GGUF file that a test can change.
type draftFile struct {
	metadata gguf.Metadata
	tensors  []gguf.Tensor
	data     map[string][]byte
}

func readDraft(t testing.TB, path string) *draftFile {
	t.Helper()
	file, err := gguf.Open(path)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	d := &draftFile{metadata: maps.Clone(file.Metadata), tensors: file.Tensors, data: map[string][]byte{}}
	for _, tensor := range file.Tensors {
		d.data[tensor.Name], err = io.ReadAll(file.Data(tensor))
		require.NoError(t, err)
	}
	return d
}

func (d *draftFile) remove(name string) {
	d.tensors = slices.DeleteFunc(d.tensors, func(t gguf.Tensor) bool { return t.Name == name })
}

// set adds or replaces a float32 tensor whose values repeat the given ones.
func (d *draftFile) set(name string, shape []int, values ...float32) {
	tensor := gguf.Tensor{Name: name, Type: gguf.F32, Shape: shape}
	d.remove(name)
	d.tensors = append(d.tensors, tensor)
	d.data[name] = make([]byte, tensor.Size())
	gguf.Encode(gguf.F32, d.data[name], slices.Repeat(values, tensor.Weights())[:tensor.Weights()])
}

func (d *draftFile) bytes(t testing.TB) []byte {
	t.Helper()
	var file bytes.Buffer
	writeData := func(w io.Writer, tensor gguf.Tensor) error {
		_, err := w.Write(d.data[tensor.Name])
		return err
	}
	require.NoError(t, gguf.Write(&file, d.metadata, d.tensors, writeData))
	return file.Bytes()
}

func (d *draftFile) write(t testing.TB) string { return writeFile(t, d.bytes(t)) }

func writeFile(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}
