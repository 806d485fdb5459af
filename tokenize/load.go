package tokenize

import (
	"cmp"
	"fmt"

	"prism/gguf"
)

const keyPrefix = "tokenizer.ggml."

// New builds the tokenizer that a GGUF file's metadata describes.
func New(metadata gguf.Metadata) (*Tokenizer, error) {
	family, err := gguf.Get[string](metadata, keyPrefix+"model")
	if err != nil {
		return nil, fmt.Errorf("the file has no usable tokenizer: %w", err)
	}
	if family != "gpt2" {
		const message = "tokenizer %.40q is not supported; use a model with byte-level BPE (gpt2)"
		return nil, fmt.Errorf(message, family)
	}
	r := &keyReader{metadata: metadata}
	v := vocabulary{
		pre:    cmp.Or(read(r, "pre", ""), "default"),
		tokens: read[[]string](r, "tokens", nil),
		kinds:  read[[]int32](r, "token_type", nil),
		merges: read[[]string](r, "merges", nil),
	}
	v.bos = r.id("bos_token_id", len(v.tokens))
	v.eos = r.id("eos_token_id", len(v.tokens))
	v.ends = []int32{r.id("eot_token_id", len(v.tokens)), r.id("eom_token_id", len(v.tokens))}
	v.addBOS = read(r, "add_bos_token", pretokenizers[v.pre].addBOS)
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

func (r *keyReader) id(name string, size int) int32 {
	id := read[int32](r, name, noToken)
	if id < noToken || int(id) >= size {
		err := fmt.Errorf("%s%s is %d, but the vocabulary has %d tokens", keyPrefix, name, id, size)
		r.err = cmp.Or(r.err, err)
	}
	return id
}
