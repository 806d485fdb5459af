// Package tokenize turns text into token ids and back with byte-level BPE, SentencePiece or WordPiece.
package tokenize

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Kind is a token's role, numbered as in GGUF.
type Kind int32

// The kinds of token. Unknown, Control and UserDefined tokens are special: they are matched by spelling,
// not by merges.
const (
	Normal      Kind = 1
	Unknown     Kind = 2 // treated as Control
	Control     Kind = 3 // structure such as <|im_end|>; read and printed only on request
	UserDefined Kind = 4 // markers such as <think>; printed as spelled
	Unused      Kind = 5 // padding; never produced or printed
)

// noToken stands where an id is absent.
const noToken = -1

// endSpellings end a generation whatever the file's own end ids say.
var endSpellings = []string{
	"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|end|>",
	"<end_of_turn>", "</s>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>",
}

// vocabulary is a tokenizer as a file states it.
type vocabulary struct {
	scheme   scheme
	pre      string
	tokens   []string // normal ones are spelled as the scheme has it
	kinds    []int32  // empty when all are normal
	merges   []string // "left right", best first
	bos, eos int32
	ends     []int32
	addBOS   bool

	spacePrefix bool // each stretch of text gets a space in front
}

// Tokenizer encodes and decodes text for one vocabulary. It is safe for concurrent use.
type Tokenizer struct {
	scheme   scheme
	pre      pretokenizer
	tokens   tokenTable
	merges   mergeTable
	specials specialSet
	bos, eos int32
	ends     []int32
	addBOS   bool

	spacePrefix bool
}

func build(v vocabulary) (*Tokenizer, error) {
	if err := v.check(); err != nil {
		return nil, err
	}
	kinds := v.tokenKinds()
	specials, err := newSpecialSet(v.tokens, kinds)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{
		scheme:      v.scheme,
		tokens:      newTokenTable(&v, kinds),
		specials:    specials,
		bos:         v.bos,
		eos:         v.eos,
		addBOS:      v.addBOS && v.bos != noToken,
		spacePrefix: v.spacePrefix,
	}
	if err := v.scheme.prepare(t, &v); err != nil {
		return nil, err
	}
	t.findEnds(v)
	return t, nil
}

func (v *vocabulary) check() error {
	if len(v.tokens) == 0 {
		return errors.New("the vocabulary is empty")
	}
	if len(v.kinds) != 0 && len(v.kinds) != len(v.tokens) {
		return fmt.Errorf("the vocabulary has %d tokens but %d token types", len(v.tokens), len(v.kinds))
	}
	size := len(v.tokens) + len(v.merges)
	for _, token := range v.tokens {
		size += len(token)
	}
	if size > math.MaxInt32 { // Ids, ranks and offsets have 32 bits.
		return errors.New("the vocabulary is larger than 2 GiB")
	}
	return nil
}

func (v *vocabulary) tokenKinds() []Kind {
	kinds := slices.Repeat([]Kind{Normal}, len(v.tokens))
	for id, number := range v.kinds {
		switch kind := Kind(number); {
		case kind == UserDefined && slices.Contains(endSpellings, v.tokens[id]):
			kinds[id] = Control // mislabelled: plain text must not be able to end a turn
		case kind > Normal && kind <= Unused:
			kinds[id] = kind
		}
	}
	return kinds
}

func (t *Tokenizer) findEnds(v vocabulary) {
	ends := append([]int32{v.eos}, v.ends...)
	for _, spelling := range endSpellings {
		if id, ok := t.Lookup(spelling); ok {
			ends = append(ends, id)
		}
	}
	slices.Sort(ends)
	t.ends = slices.DeleteFunc(slices.Compact(ends), func(id int32) bool { return id == noToken })
}

// Size returns the number of tokens; ids run from 0 to Size-1.
func (t *Tokenizer) Size() int { return len(t.tokens.kinds) }

// Kind returns a token's role. An id outside the vocabulary is Unused.
func (t *Tokenizer) Kind(id int32) Kind {
	if id < 0 || int(id) >= len(t.tokens.kinds) {
		return Unused
	}
	return t.tokens.kinds[id]
}

// Bytes returns what a token adds to generated text, which may be part of a character.
// It is nil for control and unused tokens. The caller must not change it.
func (t *Tokenizer) Bytes(id int32) []byte {
	if kind := t.Kind(id); kind != Normal && kind != UserDefined {
		return nil
	}
	return t.tokens.bytes(id)
}

// Spelling is like Bytes, but spells control tokens too.
func (t *Tokenizer) Spelling(id int32) string {
	if t.Kind(id) == Unused {
		return ""
	}
	return string(t.tokens.bytes(id))
}

// Lookup returns the token with exactly this spelling, preferring a special one.
func (t *Tokenizer) Lookup(spelling string) (int32, bool) {
	id, ok := t.specials.ids[spelling]
	if !ok {
		id = t.tokens.find(spelling)
	}
	return id, id != noToken
}

// Specials returns the ids of the control and user-defined tokens in rising order.
func (t *Tokenizer) Specials() []int32 { return t.specials.list() }

// IsEnd reports whether a token ends a generation.
func (t *Tokenizer) IsEnd(id int32) bool { return slices.Contains(t.ends, id) }

// Ends returns the tokens that end a generation in rising order.
func (t *Tokenizer) Ends() []int32 { return slices.Clone(t.ends) }

// BOS returns the beginning-of-sequence token, if the vocabulary names one.
func (t *Tokenizer) BOS() (int32, bool) { return t.bos, t.bos != noToken }

// EOS returns the end-of-sequence token, if the vocabulary names one.
func (t *Tokenizer) EOS() (int32, bool) { return t.eos, t.eos != noToken }

// WithBOS returns ids as the start of a sequence: behind the BOS token if the model expects one and ids
// lack it.
func (t *Tokenizer) WithBOS(ids []int32) []int32 {
	if !t.addBOS || (len(ids) > 0 && ids[0] == t.bos) {
		return ids
	}
	return append([]int32{t.bos}, ids...)
}
