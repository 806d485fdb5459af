package model

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/randommodel"
)

// smallModel writes a model that is little more than a header, so that mutations land where they matter.
func smallModel(t testing.TB, architecture string) string {
	shape := randommodel.Shape{
		Architecture: architecture, Layers: 1, Width: 32, FeedForward: 32, Heads: 2, KVHeads: 1, HeadSize: 16,
		Vocabulary: 271, Context: 256, Tied: true,
	}
	family := arch.FamilyOf(architecture)
	if family.Experts {
		shape.Experts = arch.Experts{Count: 3, Used: 2, FeedForward: 32}
	}
	if family.SharedExpert {
		shape.Experts.SharedFeedForward = 32
	}
	if family.Hybrid {
		shape.Layers = 4
		shape.KeyHeads = 1
		shape.ValueHeads = 2
		shape.Tied = false
		shape.RotationBlock = 32
	}
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, randommodel.WriteFile(path, shape, gguf.Q8_0))
	return path
}

// tryModel runs a file if it opens. What was accepted may fail only for its values or its size.
func tryModel(t *testing.T, data []byte) {
	file, err := gguf.Read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return
	}
	m, err := Load(t.Context(), file, Options{Threads: 1, MemoryBytes: 256 << 20})
	if err != nil {
		return
	}
	defer func() { _ = m.Close() }()
	trySession(t, newSession(t, m, SessionOptions{}))
}

func trySession(t *testing.T, s *Session) {
	err := collect(t.Context(), s, Request{Prompt: []int32{0, 0}, Append: true, MaxTokens: 2}).err
	if _, full := errors.AsType[*ContextError](err); err != nil && !full {
		require.ErrorIs(t, err, ErrNonFinite)
	}
}

func FuzzOpen(f *testing.F) {
	for _, architecture := range arch.Names() {
		f.Add(readFile(f, smallModel(f, architecture)))
	}
	f.Fuzz(tryModel)
}

func FuzzOpenAdapter(f *testing.F) {
	m := open(f, smallModel(f, "llama"), Options{})
	noTensors := func(d *draftFile) { d.tensors = nil }
	f.Add(readFile(f, changed(f, denseAdapter, key("general.architecture", "llama"), noTensors,
		tensor("blk.0.attn_k.weight.lora_a", 0.1, 32, 2), tensor("blk.0.attn_k.weight.lora_b", 0.1, 2, 16),
		tensor("token_embd.weight.lora_a", 0.1, 1, 271), tensor("token_embd.weight.lora_b", 0.1, 1, 32))))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := gguf.Read(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		if adapter, err := m.readAdapter(file); err == nil {
			options := SessionOptions{NoReuse: true, Adapters: []ScaledAdapter{{adapter, 1}}}
			trySession(t, newSession(t, m, options))
		}
	})
}

func FuzzLoadSession(f *testing.F) {
	m := open(f, smallModel(f, "llama"), Options{CacheBytes: -1})
	s := newSession(f, m, SessionOptions{})
	for _, pass := range []Pass{{}, {Tokens: []int32{1, 2, 3}}, {Rows: make([]float32, 64)}} {
		evaluate(f, s, pass)
		file := saved(f, s)
		f.Add(file[:len(file)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		// An attacker can compute a checksum too.
		checksum := crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))
		data := binary.LittleEndian.AppendUint32(slices.Clone(body), checksum)
		s := newSession(t, m, SessionOptions{})
		if s.Load(t.Context(), writeFile(t, data)) == nil {
			require.NoError(t, s.Rewind(s.Len()-s.Len()/4))
			trySession(t, s)
		}
	})
}
