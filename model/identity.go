package model

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"

	"prism"
	"prism/gguf"
)

// An identity covers everything but the input that the bits of a state depend on. It is written to saved sessions.
type identity struct {
	Model, Adapters [sha256.Size]byte
	Arithmetic      arithmetic
}

type arithmetic struct {
	ISA, KV          uint8
	Exact, Chunkwise bool
	From, To         uint16
}

func (a arithmetic) String() string {
	kv := map[prism.CacheType]string{prism.CacheF16: "f16", prism.CacheF32: "f32", prism.CacheQ8: "q8"}[prism.CacheType(a.KV)]
	text := fmt.Sprintf("%v kernels, %s cache, layers %d to %d", prism.ISA(a.ISA), kv, a.From, a.To)
	if a.Exact {
		text += ", exact"
	}
	if a.Chunkwise {
		text += ", chunkwise"
	}
	return text
}

// accept says why state made under another identity cannot be used under this one.
func (id identity) accept(other identity) error {
	switch {
	case other.Model != id.Model:
		return fmt.Errorf("%w: it was computed by another model", ErrMismatch)
	case other.Adapters != id.Adapters:
		return fmt.Errorf("%w: it was computed with other adapters or scales", ErrMismatch)
	case other.Arithmetic != id.Arithmetic:
		return fmt.Errorf("%w: it was computed with %v, not %v", ErrMismatch, other.Arithmetic, id.Arithmetic)
	}
	return nil
}

// fingerprint tells models apart without reading them whole. Training moves nearly every weight, so a few samples
// of each tensor separate fine-tunes of one base.
func fingerprint(file *gguf.File, c *Config) ([sha256.Size]byte, error) {
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, *c)
	for _, key := range rotationKeys {
		_, _ = fmt.Fprintln(digest, file.Metadata[rotationPrefix+key])
	}
	for _, t := range file.Tensors {
		if err := hashSamples(digest, t, file.Data(t)); err != nil {
			return [sha256.Size]byte{}, err
		}
	}
	return [sha256.Size]byte(digest.Sum(nil)), nil
}

func hashSamples(digest hash.Hash, t gguf.Tensor, data io.ReaderAt) error {
	const samples, sampleBytes = 4, 1024
	_, _ = fmt.Fprintln(digest, t.Name, t.Type, t.Shape)
	sample := make([]byte, min(sampleBytes, t.Size()))
	for i := range int64(samples) {
		if _, err := data.ReadAt(sample, (t.Size()-int64(len(sample)))*i/(samples-1)); err != nil {
			return tensorError(t, err)
		}
		digest.Write(sample)
	}
	return nil
}
