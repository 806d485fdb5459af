package quantize

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"reflect"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
)

// Measurements know their source by its hash, but a newer converter replaces a cached conversion with a file
// that has more in it. Nothing that was added is measured, so the measurements still hold.

// isKnownBy reports whether a hash is the source's own, or that of an earlier conversion of the same weights.
func (s *Source) isKnownBy(ctx context.Context, hash string) (bool, error) {
	own, err := s.hash(ctx)
	if err != nil || own == hash {
		return err == nil, err
	}
	earlier, err := s.firstConversionHash(ctx)
	return earlier == hash, err
}

// firstConversionHash returns the hash that the source would have if converter 1 had written it. That kept no
// MTP block, no template for tools, and no keys for embedding or reranking.
func (s *Source) firstConversionHash(ctx context.Context) (string, error) {
	config := s.info.Config
	bare := config
	bare.Blocks = bare.Layers
	bare.Retrieval = arch.Retrieval{}

	metadata := maps.Clone(s.file.Metadata)
	delete(metadata, "tokenizer.chat_templates")
	delete(metadata, "tokenizer.chat_template.tool_use")
	bareKeys := arch.Metadata(&bare)
	for key, value := range arch.Metadata(&config) {
		bareValue, kept := bareKeys[key]
		switch {
		case !kept:
			delete(metadata, key)
		case !reflect.DeepEqual(value, bareValue):
			metadata[key] = bareValue
		}
	}
	tensors := slices.DeleteFunc(slices.Clone(s.file.Tensors), func(t gguf.Tensor) bool {
		return arch.IsDraftTensor(&config, t.Name)
	})

	sum := sha256.New()
	err := gguf.Write(sum, metadata, tensors, func(w io.Writer, t gguf.Tensor) error {
		return copyAll(ctx, w, s.file.Data(t))
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}
