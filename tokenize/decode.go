package tokenize

import (
	"bytes"
	"unicode/utf8"
)

// Decoder turns a stream of tokens into valid UTF-8, holding back a character until its last byte arrives.
// A byte that belongs to no character becomes U+FFFD. Copying a Decoder saves its state.
type Decoder struct {
	// Control makes the decoder spell control tokens, which it otherwise leaves out.
	Control bool

	tokenizer *Tokenizer
	held      [utf8.UTFMax]byte
	count     int
}

// NewDecoder returns a decoder at the start of a stream.
func (t *Tokenizer) NewDecoder() Decoder { return Decoder{tokenizer: t} }

// Append appends the characters that a token completes to dst. It allocates only to grow dst.
func (d *Decoder) Append(dst []byte, id int32) []byte {
	token := d.tokenizer.Bytes(id)
	if d.Control && d.tokenizer.Kind(id) != Unused {
		token = d.tokenizer.tokens.bytes(id)
	}
	if d.count == 0 && utf8.Valid(token) {
		return append(dst, token...)
	}
	for _, b := range token {
		d.held[d.count] = b
		d.count++
		for utf8.FullRune(d.held[:d.count]) {
			dst = d.release(dst)
		}
	}
	return dst
}

// Flush ends the stream, appending U+FFFD for each byte of an unfinished character.
func (d *Decoder) Flush(dst []byte) []byte {
	for d.count > 0 {
		dst = d.release(dst)
	}
	return dst
}

// release moves the first held character, or the first stray byte, to dst.
func (d *Decoder) release(dst []byte) []byte {
	r, size := utf8.DecodeRune(d.held[:d.count])
	d.count = copy(d.held[:], d.held[size:d.count])
	return utf8.AppendRune(dst, r)
}

// Decode returns the text of ids as valid UTF-8, without control tokens. Ids outside the vocabulary add
// nothing. The space that SentencePiece puts in front of a text is left out; a Decoder, which continues a
// text, keeps it.
func (t *Tokenizer) Decode(ids []int32) string { return t.decode(ids, false) }

// DecodeSpecial is like Decode, but spells control tokens too.
func (t *Tokenizer) DecodeSpecial(ids []int32) string { return t.decode(ids, true) }

func (t *Tokenizer) decode(ids []int32, control bool) string {
	decoder := Decoder{Control: control, tokenizer: t}
	text := make([]byte, 0, 4*len(ids))
	for _, id := range ids {
		text = decoder.Append(text, id)
	}
	if t.spacePrefix {
		text = bytes.TrimPrefix(text, []byte(" "))
	}
	return string(decoder.Flush(text))
}
