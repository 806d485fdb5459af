package gguf

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// build writes a file whose tensors are all zeros.
func build(t testing.TB, metadata Metadata, tensors ...Tensor) []byte {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, Write(&file, metadata, tensors, func(w io.Writer, t Tensor) error {
		_, err := w.Write(make([]byte, t.Size()))
		return err
	}))
	return file.Bytes()
}

func read(data []byte) (*File, error) { return Read(bytes.NewReader(data), int64(len(data))) }

// patch overwrites the bytes that lie skip bytes after the end of marker.
func patch(data []byte, marker string, skip int, with []byte) []byte {
	data = slices.Clone(data)
	copy(data[bytes.Index(data, []byte(marker))+len(marker)+skip:], with)
	return data
}

func u32(n uint32) []byte { return le.AppendUint32(nil, n) }
func u64(n uint64) []byte { return le.AppendUint64(nil, n) }

var everyKind = Metadata{
	"u8": uint8(1), "u16": uint16(2), "u32": uint32(3), "u64": uint64(math.MaxUint64),
	"i8": int8(-1), "i16": int16(-2), "i32": int32(-3), "i64": int64(-1 << 40),
	"f32": float32(0.5), "f64": 0.25, "bool": true, "text": "é",
	"words": []string{"a", "", "bc"}, "u32s": []uint32{1, 2}, "bytes": []uint8{7},
	"bools": []bool{true, false}, "none": []float32{},
	"general.alignment": uint32(64),
}

var twoTensors = []Tensor{
	{Name: "first", Type: Q8_0, Shape: []int{64, 3}},
	{Name: "other", Type: F32, Shape: []int{16}},
}

func TestWriteThenRead(t *testing.T) {
	data := build(t, everyKind, twoTensors...)
	size, err := Size(everyKind, twoTensors)
	require.NoError(t, err)
	assert.EqualValues(t, len(data), size)

	f, err := read(data)
	require.NoError(t, err)
	assert.Equal(t, everyKind, f.Metadata)
	want := slices.Clone(twoTensors)
	want[0].Offset = f.HeaderSize
	want[1].Offset = f.HeaderSize + 256
	assert.Equal(t, want, f.Tensors)
}

func TestOutlineIsTheFileWithZeros(t *testing.T) {
	written, err := read(build(t, everyKind, twoTensors...))
	require.NoError(t, err)
	outline, err := Outline(everyKind, twoTensors)
	require.NoError(t, err)
	assert.Equal(t, written.Size, outline.Size)
	assert.Equal(t, written.Metadata, outline.Metadata)
	assert.Equal(t, written.Tensors, outline.Tensors)
	assert.Equal(t, floats(t, written, "other"), floats(t, outline, "other"))
}

func TestWriteRefusesMistakes(t *testing.T) {
	nothing := func(io.Writer, Tensor) error { return nil }
	assert.ErrorContains(t, Write(io.Discard, nil, twoTensors, nothing), "0 bytes instead of 204")
	assert.ErrorContains(t, Write(io.Discard, Metadata{"n": 1}, nil, nothing), "no type for int")
	assert.ErrorContains(t, Write(io.Discard, Metadata{"n": nil}, nil, nothing), "no type for <nil>")
}

func checkGet[T Value](t *testing.T, key string, want T) {
	t.Helper()
	got, err := Get[T](everyKind, key)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestGet(t *testing.T) {
	checkGet(t, "u8", 1)
	checkGet(t, "i64", -1<<40)
	checkGet(t, "f32", 0.5)
	checkGet(t, "u32", float32(3))
	checkGet(t, "u32s", []int32{1, 2})
	checkGet(t, "words", []string{"a", "", "bc"})

	_, err := Get[int](everyKind, "absent")
	require.ErrorIs(t, err, ErrMissingKey)
	n, err := GetOr(everyKind, "absent", 7)
	require.NoError(t, err)
	assert.Equal(t, 7, n)
	for _, key := range []string{"u64", "i64", "f32", "text", "bool", "u32s"} {
		_, err := GetOr[int32](everyKind, key, 7)
		require.ErrorContains(t, err, key)
		assert.NotErrorIs(t, err, ErrMissingKey)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	good := build(t, everyKind, twoTensors...)
	for want, data := range map[string][]byte{
		"it is empty":           nil,
		"HTML page":             []byte("\ufeff\r\n<!DOCTYPE html><html>"),
		"git lfs pull":          []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"),
		"safetensors":           append(u64(20), `{"a":{}}`...),
		`starts with "PK`:       []byte("PK\x03\x04"),
		"one of 3 parts":        build(t, Metadata{"split.count": uint16(3)}),
		"version 1":             patch(good, "GGUF", 0, u32(1)),
		"big-endian":            patch(good, "GGUF", 0, u32(3<<24)),
		"tensors; the limit":    patch(good, "GGUF", 4, u64(1<<40)),
		"keys; the limit":       patch(good, "GGUF", 12, u64(1<<63)),
		"header runs past":      patch(good, "words", 8, u64(1<<61)),
		"unsupported type 9":    patch(good, "words", 4, u32(kindArray)),
		`key "u16" appears`:     bytes.Replace(good, []byte("i16"), []byte("u16"), 1),
		"general.alignment":     patch(good, "general.alignment", 4, u32(0)),
		"5 dimensions":          patch(good, "first", 0, u32(5)),
		"impossible shape [0":   patch(good, "first", 4, u64(0)),
		"impossible shape [64":  patch(good, "first", 12, u64(1<<58)),
		"number of Q8_0 blocks": patch(good, "first", 4, u64(33)),
		"type 199":              patch(good, "first", 20, u32(199)),
		"IQ2_XXS; use another":  patch(good, "first", 20, u32(16)),
		"impossible offset":     patch(good, "first", 24, u64(math.MaxUint64-63)),
		"not aligned":           patch(good, "first", 24, u64(1)),
		"overlaps":              patch(good, "other", 16, u64(64)),
		`"first" appears twice`: bytes.Replace(good, []byte("other"), []byte("first"), 1),
	} {
		_, err := read(data)
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "\n")
		}
	}
	_, err := Open(t.TempDir())
	assert.ErrorIs(t, err, ErrNotGGUF)
}

func TestEveryPrefixIsCutShort(t *testing.T) {
	data := build(t, everyKind, twoTensors...)
	for n := len(magic); n < len(data); n++ {
		_, err := read(data[:n])
		require.ErrorIs(t, err, ErrTruncated, "%d bytes", n)
	}
}

func TestTruncationWhileOpenIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.gguf")
	require.NoError(t, os.WriteFile(path, build(t, nil, twoTensors...), 0o600))
	f := open(t, path)
	require.NoError(t, os.Truncate(path, f.Tensors[0].Offset+10))
	_, err := io.ReadAll(f.Data(f.Tensors[0]))
	require.ErrorIs(t, err, ErrTruncated)
	_, err = f.Floats(f.Tensors[1])
	assert.ErrorIs(t, err, ErrTruncated)
}

func TestBothQ2LayoutsLoad(t *testing.T) {
	const dir = "../testdata/models/"
	modern := open(t, dir+"qwen3-g64.Q2_0.gguf")
	legacy := open(t, dir+"qwen3-code3.Q2_0_G128.gguf")
	twin := open(t, dir+"qwen3-code3.PQ2_0.gguf")
	assert.Equal(t, []bool{false, true, false}, []bool{modern.LegacyQ2, legacy.LegacyQ2, twin.LegacyQ2})
	embedding, _ := modern.Tensor("token_embd.weight")
	assert.Equal(t, Q2_0, embedding.Type)
	assert.Equal(t, twin.Tensors, legacy.Tensors)
	assert.Equal(t, floats(t, twin, "token_embd.weight"), floats(t, legacy, "token_embd.weight"))

	for _, name := range []string{"qwen3-g64.Q2_0.gguf", "qwen3-code3.Q2_0_G128.gguf"} {
		data, err := os.ReadFile(dir + name)
		require.NoError(t, err)
		for _, n := range []int{len(data) / 2, len(data) - 100} {
			_, err = read(data[:n])
			assert.ErrorIs(t, err, ErrTruncated, name)
		}
	}
}

// legacyFile makes a file of one random ternary tensor in group-128 blocks under id 42.
func legacyFile(t *testing.T, scaleLast bool) []byte {
	t.Helper()
	random := rand.New(rand.NewPCG(3, 4))
	data := retypeAsQ2(build(t, nil, Tensor{Name: "matrix", Type: PQ2_0, Shape: []int{128, 256}}))
	weights := make([]float32, 128)
	for block := range slices.Chunk(data[len(data)-256*34:], 34) {
		scale := 0.01 + random.Float32()/50
		for j := range weights {
			weights[j] = scale * float32(random.IntN(3)-1)
		}
		Encode(PQ2_0, block, weights)
		if scaleLast {
			copy(block, slices.Concat(block[2:], block[:2]))
		}
	}
	return data
}

func TestOtherQ2LayoutsAreRefused(t *testing.T) {
	f, err := read(legacyFile(t, false))
	require.NoError(t, err)
	assert.True(t, f.LegacyQ2)
	_, err = read(legacyFile(t, true))
	require.ErrorContains(t, err, "scale last")
	_, err = read(append(legacyFile(t, false), make([]byte, 4096)...))
	assert.ErrorContains(t, err, "neither")
}

func vocabulary(t testing.TB) []byte {
	tokens := make([]string, 250_000)
	for i := range tokens {
		tokens[i] = fmt.Sprint("Ġ", i)
	}
	return build(t, Metadata{
		"tokens": tokens,
		"merges": tokens,
		"types":  make([]int32, len(tokens)),
		"long":   strings.Repeat("x", 3*windowBytes),
	})
}

func TestVocabularyNeedsFewAllocations(t *testing.T) {
	data := vocabulary(t)
	assert.Less(t, testing.AllocsPerRun(1, func() {
		f, err := read(data)
		require.NoError(t, err)
		assert.Equal(t, "Ġ249999", f.Metadata["tokens"].([]string)[249_999])
	}), 200.0)
}

func BenchmarkOpenVocabulary(b *testing.B) {
	path := filepath.Join(b.TempDir(), "vocabulary.gguf")
	require.NoError(b, os.WriteFile(path, vocabulary(b), 0o600))
	for b.Loop() {
		f, err := Open(path)
		require.NoError(b, err)
		require.NoError(b, f.Close())
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func FuzzRead(f *testing.F) {
	f.Add(build(f, everyKind, twoTensors...))
	f.Add(build(f, nil,
		Tensor{Name: "a", Type: Q2_0, Shape: []int{128, 2}},
		Tensor{Name: "b", Type: PTQ1_0, Shape: []int{128}},
	))
	f.Fuzz(func(t *testing.T, data []byte) {
		before := allocated()
		file, err := read(data)
		require.Less(t, allocated()-before, uint64(8<<20+64*len(data)))
		if err != nil {
			return
		}
		for _, tensor := range file.Tensors {
			_, err := file.Floats(tensor)
			require.NoError(t, err)
		}
		_, err = Size(file.Metadata, file.Tensors)
		require.NoError(t, err)
	})
}
