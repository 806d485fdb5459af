package tokenize

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"prism/gguf"
)

const keyPrefix = "tokenizer.ggml."

// New builds the tokenizer that a GGUF file's metadata describes.
func New(metadata gguf.Metadata) (*Tokenizer, error) {
	family, err := gguf.Get[string](metadata, keyPrefix+"model")
	if err != nil {
		return nil, fmt.Errorf("the file has no usable tokenizer: %w", err)
	}
	readScheme, ok := schemes[family]
	if !ok {
		known := strings.Join(slices.Sorted(maps.Keys(schemes)), ", ")
		return nil, fmt.Errorf("tokenizer %.40q is not supported; use a model with one of %s", family, known)
	}
	r := &keyReader{metadata: metadata}
	v := vocabulary{
		tokens: read[[]string](r, "tokens", nil),
		kinds:  read[[]int32](r, "token_type", nil),
		bos:    noToken,
		eos:    noToken,
	}
	v.scheme = readScheme(r, &v)
	size := len(v.tokens)
	v.bos = r.id("bos_token_id", v.bos, size)
	v.eos = r.id("eos_token_id", v.eos, size)
	v.ends = []int32{r.id("eot_token_id", noToken, size), r.id("eom_token_id", noToken, size)}
	v.addBOS = read(r, "add_bos_token", v.addBOS)
	if r.err != nil {
		return nil, r.err
	}
	return build(v)
}

// keyReader reads the tokenizer's keys and keeps the first error.
type keyReader struct {
	metadata gguf.Metadata
	err      error
}

func read[T gguf.Value](r *keyReader, name string, fallback T) T {
	value, err := gguf.GetOr(r.metadata, keyPrefix+name, fallback)
	r.err = cmp.Or(r.err, err)
	return value
}

func (r *keyReader) id(name string, fallback int32, size int) int32 {
	id := read(r, name, fallback)
	if id < noToken || int(id) >= size {
		err := fmt.Errorf("%s%s is %d, but the vocabulary has %d tokens", keyPrefix, name, id, size)
		r.err = cmp.Or(r.err, err)
	}
	return id
}
