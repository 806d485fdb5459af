package tokenize

import (
	"cmp"
	"unsafe"

	"golang.org/x/text/unicode/norm"

	"prism/gguf"
)

// bytePairs is byte-level BPE: a pre-tokenizer cuts text into pieces, and a list of merges joins the bytes
// of each piece.
type bytePairs struct{}

func readBytePairs(r *keyReader, v *vocabulary) scheme {
	v.pre = cmp.Or(read(r, "pre", ""), unnamedPre(r.metadata))
	v.merges = read[[]string](r, "merges", nil)
	v.addBOS = pretokenizers[v.pre].addBOS
	return bytePairs{}
}

// unnamedPre returns the pre-tokenizer of a file that names none. Microsoft's BitNet has Llama 3's.
func unnamedPre(metadata gguf.Metadata) string {
	if metadata["general.architecture"] == "bitnet-b1.58" {
		return "llama-bpe"
	}
	return "default"
}

func (bytePairs) appendToken(dst []byte, spelled string) []byte { return appendBytes(dst, spelled) }

func (bytePairs) prepare(t *Tokenizer, v *vocabulary) error {
	pre, err := findPretokenizer(v.pre)
	if err != nil {
		return err
	}
	rules, err := parseMerges(v, &t.tokens)
	if err != nil {
		return err
	}
	t.pre = pre
	t.merges = newMergeTable(rules, &t.tokens)
	return nil
}

func (bytePairs) addStretch(e *encoder, text string) {
	if e.pre.nfc {
		text = composed(text)
	}
	e.addPieces(text, e.pre.stages)
}

// composed is norm.NFC.String in one allocation, where that would grow a buffer and then copy it.
func composed(text string) string {
	if norm.NFC.QuickSpanString(text) == len(text) {
		return text
	}
	const maxExpansion = 3 // of UTF-8 under NFC, by Unicode's stability policy
	buffer := norm.NFC.AppendString(make([]byte, 0, maxExpansion*len(text)), text)
	return unsafe.String(unsafe.SliceData(buffer), len(buffer))
}
