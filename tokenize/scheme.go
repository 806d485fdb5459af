package tokenize

// A scheme is one way to cut text into a vocabulary's normal tokens. The rest is common to all of them:
// special tokens, limits and decoding.
type scheme interface {
	// appendToken appends the bytes that a normal token stands for, given its spelling in the file.
	appendToken(dst []byte, spelled string) []byte
	// prepare builds what addStretch needs, once the tokenizer has its table of tokens.
	prepare(t *Tokenizer, v *vocabulary) error
	// addStretch encodes the text between two special tokens, which is not empty. It may stop once the
	// encoder is full.
	addStretch(e *encoder, text string)
}

// schemes is keyed by tokenizer.ggml.model. Each function reads the keys that only its scheme has, and sets
// in v the defaults of the others.
var schemes = map[string]func(r *keyReader, v *vocabulary) scheme{
	"bert":   readWordPiece,
	"gpt2":   readBytePairs,
	"llama":  readSentencePiece,
	"gemma4": readGemma,
}
