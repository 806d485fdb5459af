package tokenize

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// spaceMark is how SentencePiece spells a space.
	spaceMark = "▁"
	// maxScoredBytes bounds a token whose merges must be found by trying each place to split it.
	maxScoredBytes = 1024
)

// sentencePiece begins with characters, not bytes, and joins the neighbours that make the token with the
// highest score. That is BPE with a merge for each way to split a token in two.
type sentencePiece struct{ scores []float32 }

func readSentencePiece(r *keyReader, v *vocabulary) scheme {
	v.bos = 1
	v.eos = 2
	v.addBOS = true
	v.spacePrefix = read(r, "add_space_prefix", true)
	return sentencePiece{scores: read[[]float32](r, "scores", nil)}
}

func (sentencePiece) appendToken(dst []byte, spelled string) []byte {
	if b, ok := spelledByte(spelled); ok {
		return append(dst, b)
	}
	return append(dst, strings.ReplaceAll(spelled, spaceMark, " ")...)
}

// spelledByte reads a token such as <0x0A>. A character that has no token is written with those.
func spelledByte(spelled string) (byte, bool) {
	if len(spelled) != len("<0x0A>") || !strings.HasPrefix(spelled, "<0x") || spelled[5] != '>' {
		return 0, false
	}
	b, err := strconv.ParseUint(spelled[3:5], 16, 8)
	return byte(b), err == nil
}

func (s sentencePiece) prepare(t *Tokenizer, v *vocabulary) error {
	if len(s.scores) != len(v.tokens) {
		return fmt.Errorf("the vocabulary has %d tokens but %d scores", len(v.tokens), len(s.scores))
	}
	if t.tokens.maxBytes > maxScoredBytes {
		return fmt.Errorf("a token has %d bytes; the limit is %d", t.tokens.maxBytes, maxScoredBytes)
	}
	t.merges = newCharacterMerges(s.rules(&t.tokens), &t.tokens)
	return nil
}

// rules returns a merge for each two tokens that make a third.
func (s sentencePiece) rules(tokens *tokenTable) (rules []mergeSlot) {
	// Equal scores share a rank, so that the leftmost pair wins.
	rising := slices.Sorted(slices.Values(s.scores))
	for id := range int32(len(s.scores)) {
		text := string(tokens.bytes(id))
		if tokens.find(text) != id {
			continue
		}
		lower, _ := slices.BinarySearch(rising, s.scores[id])
		result := merge{rank: int32(len(rising) - lower), id: id}
		for cut := range text {
			left := tokens.find(text[:cut])
			right := tokens.find(text[cut:])
			if cut > 0 && left != noToken && right != noToken {
				rules = append(rules, mergeSlot{pair: pairKey(left, right), merge: result})
			}
		}
	}
	return rules
}

func (sentencePiece) addStretch(e *encoder, text string) {
	if e.spacePrefix {
		text = " " + text
	}
	e.addPiece(strings.ReplaceAll(text, spaceMark, " "))
}

// gemma spells tokens as SentencePiece does, but lists its merges, and keeps line feeds apart from the rest.
type gemma struct{ sentencePiece }

func readGemma(r *keyReader, v *vocabulary) scheme {
	v.merges = read[[]string](r, "merges", nil)
	v.addBOS = true
	return gemma{}
}

func (gemma) prepare(t *Tokenizer, v *vocabulary) error {
	rules, err := parseMerges(v, &t.tokens)
	t.merges = newCharacterMerges(rules, &t.tokens)
	return err
}

func (g gemma) addStretch(e *encoder, text string) {
	for text != "" && !e.full() {
		line, _, _ := strings.Cut(text, "\n")
		g.sentencePiece.addStretch(e, line)
		rest := text[len(line):]
		text = strings.TrimLeft(rest, "\n")

		feeds := rest[:len(rest)-len(text)]
		if id := e.tokens.find(feeds); feeds != "" && id != noToken {
			e.ids = append(e.ids, id)
		} else {
			e.addPiece(feeds)
		}
	}
}
