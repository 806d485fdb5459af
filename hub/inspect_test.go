package hub

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

// ggufFile makes a file with one tensor of 8 MiB.
func ggufFile(t *testing.T, metadata gguf.Metadata, tensorName string) []byte {
	var file bytes.Buffer
	tensors := []gguf.Tensor{{Name: tensorName, Type: gguf.F32, Shape: []int{1024, 2048}}}
	require.NoError(t, gguf.Write(&file, metadata, tensors, func(w io.Writer, tensor gguf.Tensor) error {
		_, err := w.Write(make([]byte, tensor.Size()))
		return err
	}))
	return file.Bytes()
}

// longHeader takes about 2 MB, and so several requests.
func longHeader() gguf.Metadata {
	tokens := make([]string, 120_000)
	for i := range tokens {
		tokens[i] = fmt.Sprint("token", i)
	}
	return gguf.Metadata{"tokens": tokens}
}

func (h *mockHub) inspect(name string) Preview {
	h.Helper()
	preview, err := Inspect(h.Context(), name, h.options)
	require.NoError(h, err)
	require.NoError(h, preview.File.Close())
	return preview
}

// requestedBytes adds up the ranges that were asked of a file. It fails if one is open-ended.
func (h *mockHub) requestedBytes(name string) int64 {
	var total int64
	for _, download := range h.downloads {
		if byteRange, ok := strings.CutPrefix(download, name); ok {
			var first, last int64
			_, err := fmt.Sscanf(byteRange, " bytes=%d-%d", &first, &last)
			require.NoError(h, err, download)
			total += last - first + 1
		}
	}
	return total
}

func TestInspectReadsOnlyTheHeader(t *testing.T) {
	metadata := longHeader()
	h := newHub(t, tree{oneFile: ggufFile(t, metadata, "a")})
	preview := h.inspect(testRepo)
	assert.Equal(t, metadata, preview.File.Metadata)
	assert.Equal(t, "hf://owner/Model/"+oneFile, preview.Origin)
	assert.EqualValues(t, len(h.files[oneFile]), preview.DownloadBytes)
	assert.Less(t, h.requestedBytes(oneFile), 2*preview.File.HeaderSize)
	assert.Less(t, len(h.downloads), 10)
	assert.Empty(t, h.contents())

	path := h.resolve(preview.Origin)
	h.options.Offline = true
	assert.Equal(t, path, h.inspect(testRepo).Path)
}

func TestInspectJoinsPartsOnTheHub(t *testing.T) {
	h := newHub(t, tree{})
	for i, name := range parts {
		keys := gguf.Metadata{
			"split.no":            uint16(i),
			"split.count":         uint16(2),
			"split.tensors.count": int32(2),
		}
		h.files[name] = ggufFile(t, keys, fmt.Sprint("tensor", i))
	}
	preview := h.inspect(testRepo)
	assert.Len(t, preview.File.Tensors, 2)
	assert.Equal(t, preview.File.Size, preview.DownloadBytes)
	assert.Less(t, h.requestedBytes(parts[1]), int64(1<<20))
}

func TestInspectSurvivesPoorServers(t *testing.T) {
	metadata := longHeader()
	h := newHub(t, tree{oneFile: ggufFile(t, metadata, "a")})
	h.intercept = ignoreRanges
	assert.Equal(t, metadata, h.inspect(testRepo).File.Metadata)

	h = newHub(t, h.files)
	h.throttle("/resolve/")
	assert.Equal(t, metadata, h.inspect(testRepo).File.Metadata)

	h = newHub(t, h.files)
	h.intercept = func(w http.ResponseWriter, _ *http.Request, content []byte) bool {
		sendPart(w, content, 10)
		return true
	}
	_, err := Inspect(t.Context(), testRepo, h.options)
	assert.ErrorContains(t, err, "broke")
}

func TestInspectOutlinesAConversion(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	const shard = "model-00001-of-00003.safetensors"
	h.files[shard] = append(h.files[shard], make([]byte, 4<<20)...) // Nothing may read this far.
	remote := h.inspect(testRepo + ":f16")
	assert.True(t, remote.Converts)
	assert.Greater(t, remote.DownloadBytes, int64(4<<20))
	assert.Less(t, h.requestedBytes(shard), int64(1<<20))
	local := h.inspect(safetensorsDir + ":f16")
	assert.Empty(t, h.contents())

	h.resolve(testRepo + ":f16")
	converted := h.inspect(testRepo + ":f16")
	assert.False(t, converted.Converts)
	assert.Equal(t, converted.File.Size, remote.File.Size)
	assert.Equal(t, converted.File.Metadata, remote.File.Metadata)
	assert.Equal(t, converted.File.Tensors, remote.File.Tensors)
	assert.Len(t, local.File.Tensors, len(converted.File.Tensors))
}

func TestInspectSaysWhyAModelCannotBeConverted(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	h.files["config.json"] = []byte(`{"architectures": ["MambaForCausalLM"]}`)
	_, err := Inspect(t.Context(), testRepo, h.options)
	assert.ErrorContains(t, err, "Mamba")
}
