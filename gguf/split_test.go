package gguf

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func splitKeys(index, count, tensors int) Metadata {
	return Metadata{
		"split.no":            uint16(index),
		"split.count":         uint16(count),
		"split.tensors.count": int32(tensors),
	}
}

// splitFile writes whole's tensors into parts as gguf-split does, and returns the parts' paths.
func splitFile(t *testing.T, whole *File, groups ...[]Tensor) []string {
	t.Helper()
	name := PartName{Stem: filepath.Join(t.TempDir(), "m"), Count: len(groups), Extension: ".gguf"}
	paths := PartNames(name.Sibling(1))
	for i, tensors := range groups {
		metadata := splitKeys(i, len(groups), len(whole.Tensors))
		if i == 0 {
			maps.Copy(metadata, whole.Metadata)
		}
		var part bytes.Buffer
		require.NoError(t, Write(&part, metadata, tensors, func(w io.Writer, tensor Tensor) error {
			_, err := io.Copy(w, whole.Data(tensor))
			return err
		}))
		require.NoError(t, os.WriteFile(paths[i], part.Bytes(), 0o600))
	}
	return paths
}

func TestAnyPartOpensTheWholeModel(t *testing.T) {
	whole := open(t, "../testdata/models/qwen3-g64.Q2_0.gguf")
	paths := splitFile(t, whole, nil, whole.Tensors[:1], whole.Tensors[1:7], whole.Tensors[7:])
	var size int64
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(t, err)
		size += info.Size()
	}
	for _, path := range paths {
		joined := open(t, path)
		assert.Equal(t, whole.Metadata, joined.Metadata)
		assert.Equal(t, size, joined.Size)
		require.Len(t, joined.Tensors, len(whole.Tensors))
		for i, tensor := range whole.Tensors {
			assert.Equal(t, tensor.Name, joined.Tensors[i].Name)
			assert.Equal(t, floats(t, whole, tensor.Name), floats(t, joined, tensor.Name))
		}
	}
}

func TestPartCutWhileOpenIsNamed(t *testing.T) {
	whole := open(t, "../testdata/models/qwen3-g64.Q2_0.gguf")
	paths := splitFile(t, whole, whole.Tensors[:3], whole.Tensors[3:6], whole.Tensors[6:])
	joined := open(t, paths[0])
	require.NoError(t, os.Truncate(paths[1], 100))
	_, err := joined.Floats(joined.Tensors[3])
	require.ErrorIs(t, err, ErrTruncated)
	assert.ErrorContains(t, err, paths[1])
}

// memoryFolder is an Opener's folder that counts the files left open.
type memoryFolder struct {
	files     map[string][]byte
	openFiles int
}

type memoryFile struct {
	*bytes.Reader
	folder *memoryFolder
}

func (f memoryFile) Close() error {
	f.folder.openFiles--
	return nil
}

func (m *memoryFolder) open(name string) (io.ReaderAt, int64, error) {
	content, ok := m.files[name]
	if !ok {
		return nil, 0, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	m.openFiles++
	return memoryFile{Reader: bytes.NewReader(content), folder: m}, int64(len(content)), nil
}

func TestMissingAndForeignPartsAreNamed(t *testing.T) {
	const firstName, secondName = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
	a := Tensor{Name: "a", Type: Q2_0, Shape: []int{128, 64}}
	b := Tensor{Name: "matrix", Type: Q2_0, Shape: []int{128, 64}}
	legacyB := Tensor{Name: "matrix", Type: PQ2_0, Shape: []int{128, 64}}
	first := build(t, splitKeys(0, 2, 2), a)
	second := build(t, splitKeys(1, 2, 2), b)

	folder := &memoryFolder{files: map[string][]byte{firstName: first, secondName: second}}
	f, err := OpenWith(secondName, folder.open)
	require.NoError(t, err)
	require.NoError(t, f.Close())
	assert.Zero(t, folder.openFiles)

	for want, other := range map[string][]byte{
		"part 2 of the model's 2 is missing":     nil,
		secondName + ": the file is cut short":   second[:len(second)-200],
		secondName + ": not a GGUF file":         []byte("<html>"),
		secondName + " is not part 2":            build(t, nil, b),
		"split.no is 0, not 1":                   first,
		"split.count is 3, not 2":                build(t, splitKeys(1, 3, 2), b),
		"split.tensors.count is 5, not 2":        build(t, splitKeys(1, 2, 5), b),
		"past its 2 tensors":                     build(t, splitKeys(1, 2, 2), twoTensors...),
		"they have 1 of 2 tensors":               build(t, splitKeys(1, 2, 2)),
		`tensor "a" appears twice`:               build(t, splitKeys(1, 2, 2), a),
		"groups of 64 and some in groups of 128": retypeAsQ2(build(t, splitKeys(1, 2, 2), legacyB)),
	} {
		folder := &memoryFolder{files: map[string][]byte{firstName: first}}
		if other != nil {
			folder.files[secondName] = other
		}
		_, err := OpenWith(firstName, folder.open)
		assert.ErrorContains(t, err, want)
		assert.Zero(t, folder.openFiles, want)
	}
}

// retypeAsQ2 gives the tensor "matrix" the type id 42.
func retypeAsQ2(file []byte) []byte { return patch(file, "matrix", 20, u32(uint32(Q2_0))) }

func TestKeysDecideWhatIsAPart(t *testing.T) {
	folder := &memoryFolder{files: map[string][]byte{
		"renamed.gguf":               build(t, splitKeys(0, 2, 2), twoTensors[0]),
		"merged-00001-of-00002.gguf": build(t, splitKeys(0, 0, 2), twoTensors...),
	}}
	_, err := OpenWith("renamed.gguf", folder.open)
	require.ErrorContains(t, err, "names like NAME-00001-of-00002.gguf")
	merged, err := OpenWith("merged-00001-of-00002.gguf", folder.open)
	require.NoError(t, err)
	assert.Len(t, merged.Tensors, 2)
}

func TestPartNames(t *testing.T) {
	parts := []string{"d/m-00001-of-00002.GGUF", "d/m-00002-of-00002.GGUF"}
	assert.Equal(t, parts, PartNames(parts[1]))
	wholes := []string{"m.gguf", "m-00000-of-00002.gguf", "m-00003-of-00002.gguf", "m-1-of-2.gguf"}
	for _, name := range wholes {
		assert.Equal(t, []string{name}, PartNames(name))
	}
}
