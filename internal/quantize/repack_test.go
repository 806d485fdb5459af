package quantize

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/atomicfile"
	"prism/internal/quantize/ternary"
	"prism/internal/randommodel"
)

const models = "../../testdata/models/"

func repack(t *testing.T, s *Source, typ gguf.Type) (*Source, error) {
	plan, err := s.Uniform(typ)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(t.TempDir(), "out.gguf")
	if err := s.Write(t.Context(), path, plan, Goal{}, nil); err != nil {
		require.NoFileExists(t, path)
		return nil, err
	}
	return open(t, path, Options{}), nil
}

func tensorBytes(t *testing.T, s *Source) map[string][]byte {
	all := map[string][]byte{}
	for _, tensor := range s.file.Tensors {
		data, err := io.ReadAll(s.file.Data(tensor))
		require.NoError(t, err)
		all[tensor.Name] = data
	}
	return all
}

func TestRepackingGivesBackTheBytesAndKeepsTheRotation(t *testing.T) {
	original := open(t, models+"qwen35-rotated.PQ2_0.gguf", Options{})
	dense, err := repack(t, original, gguf.PTQ1_0)
	require.NoError(t, err)
	require.Equal(t, tensorBytes(t, open(t, models+"qwen35-rotated.PTQ1_0.gguf", Options{})),
		tensorBytes(t, dense))
	back, err := repack(t, dense, gguf.PQ2_0)
	require.NoError(t, err)
	require.Equal(t, tensorBytes(t, original), tensorBytes(t, back))
	require.True(t, back.info.Rotated)
	for key, value := range original.file.Metadata {
		if !strings.HasPrefix(key, "general.") {
			require.Equal(t, value, back.file.Metadata[key], key)
		}
	}
}

func TestLegacyFileBecomesGroup64(t *testing.T) {
	current, err := repack(t, open(t, models+"qwen3-code3.Q2_0_G128.gguf", Options{}), gguf.Q2_0)
	require.NoError(t, err)
	require.False(t, current.file.LegacyQ2)
	back, err := repack(t, current, gguf.PQ2_0)
	require.NoError(t, err)
	require.Equal(t, tensorBytes(t, open(t, models+"qwen3-code3.PQ2_0.gguf", Options{})),
		tensorBytes(t, back))
}

func TestRepackingRefusesLoss(t *testing.T) {
	_, err := repack(t, open(t, models+"qwen3-code3.PQ2_0.gguf", Options{}), gguf.PTQ1_0)
	require.ErrorIs(t, err, ternary.ErrCode3)
	require.Regexp(t, `^tensor "\S+\.weight"`, err.Error())
	_, err = repack(t, open(t, models+"qwen3-g64.Q2_0.gguf", Options{}), gguf.PQ2_0)
	require.ErrorIs(t, err, ternary.ErrScales)
	_, err = repack(t, open(t, models+"llama.Q8_0.gguf", Options{}), gguf.PQ2_0)
	require.ErrorIs(t, err, ternary.ErrNotTernary)
}

func TestTernaryWeightsStoredAsF16AreRepacked(t *testing.T) {
	packed := randomSource(t, randommodel.Tiny("qwen3"), gguf.PQ2_0)
	plan := planOf(packed.file)
	path := filepath.Join(t.TempDir(), "f16.gguf")
	for _, tensor := range packed.measured() {
		plan[tensor.Name] = gguf.F16
	}
	recode := func(w io.Writer, out gguf.Tensor) error {
		tensor, _ := packed.file.Tensor(out.Name)
		weights, err := packed.file.Floats(tensor)
		require.NoError(t, err)
		data := make([]byte, out.Size())
		gguf.Encode(out.Type, data, weights)
		_, err = w.Write(data)
		return err
	}
	require.NoError(t, atomicfile.Write(path, func(w io.Writer) error {
		return gguf.Write(w, packed.file.Metadata, plan.apply(packed.file.Tensors), recode)
	}))
	back, err := repack(t, open(t, path, Options{}), gguf.PQ2_0)
	require.NoError(t, err)
	require.Equal(t, tensorBytes(t, packed), tensorBytes(t, back))
}
