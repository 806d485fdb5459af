package convert

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/quantize"
	"prism/model"
)

// The first release made the files in testdata/v1 from the folder of grownModel, by way of its cache:
//
//	prism quantize qwen35 -t 1 --frontier --text text.txt --measurements measurements.zip
//	prism run qwen35 --raw -n 1 --prompt-cache prompt-cache Hello
//
// Never make them again. They must fit whatever a later converter makes of that folder.

// grownModel has all that the first converter left out.
func grownModel(t *testing.T) folder {
	f := copyModel(t, "qwen35")
	f.addMTP()
	f.set(TokenizerConfigFile, object{"chat_template": []object{{"name": "tool_use", "template": "tools"}}})
	return f
}

func (f folder) convertToFile() string {
	path := filepath.Join(f.TempDir(), "model.gguf")
	require.NoError(f, os.WriteFile(path, f.convert(gguf.Q8_0), 0o600))
	return path
}

func TestMeasurementsOutliveTheirConversion(t *testing.T) {
	calibration, err := os.ReadFile("../quantize/testdata/text.txt")
	require.NoError(t, err)
	stored, err := os.ReadFile("testdata/v1/measurements.zip")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "measurements.zip") // times may be added to it
	require.NoError(t, os.WriteFile(path, stored, 0o600))
	search := func(f folder) error {
		source, err := quantize.Open(f.convertToFile(), quantize.Options{Threads: 1})
		require.NoError(t, err)
		defer func() { _ = source.Close() }()
		text, err := source.NewText(strings.TrimSpace(string(calibration)), nil, 0)
		require.NoError(t, err)
		m, err := source.MeasureOnce(t.Context(), text, path)
		if err == nil {
			_, err = source.Search(t.Context(), m, quantize.Goal{Budget: 1 << 20})
		}
		return err
	}
	assert.NoError(t, search(grownModel(t)))

	tuned := grownModel(t)
	tuned.replace(ConfigFile, "1e-06", "2e-06")
	assert.ErrorContains(t, search(tuned), "measured on another model file")
}

func TestSavedSessionsOutliveTheirConversion(t *testing.T) {
	path := grownModel(t).convertToFile()
	for _, noMTP := range []bool{false, true} {
		m, err := model.Open(t.Context(), path, model.Options{Threads: 1, NoMTP: noMTP})
		require.NoError(t, err)
		require.Equal(t, !noMTP, m.Info().MTP)
		s, err := m.NewSession(model.SessionOptions{})
		require.NoError(t, err)
		require.NoError(t, s.Load(t.Context(), "testdata/v1/prompt-cache"))
		assert.Equal(t, "Hello", m.Tokenizer().Decode(s.Tokens()))
		assert.NoError(t, m.Close())
	}
}
