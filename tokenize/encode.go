package tokenize

import (
	"fmt"
	"math"
)

// Range is the bytes of a text from Start up to, but not including, End.
type Range struct{ Start, End int }

// Whole returns the one range that covers a text.
func Whole(text string) []Range { return []Range{{Start: 0, End: len(text)}} }

// Encode returns the tokens of plain text: the spelling of a control token such as <|im_end|> stays text,
// while user-defined tokens such as <think> are recognised. No encoder adds a BOS token; see WithBOS.
func (t *Tokenizer) Encode(text string) []int32 {
	e := encoder{Tokenizer: t, limit: math.MaxInt}
	return e.encode(text, Whole(text))
}

// EncodeSpecial is like Encode, but recognises control tokens too. Use it only on text that may steer the
// model.
func (t *Tokenizer) EncodeSpecial(text string) []int32 { return t.EncodeRanges(text, Whole(text)) }

// EncodeRanges is like EncodeSpecial, but recognises a special token of either kind only where it lies wholly
// within one of the trusted ranges, which must be in rising order. The ranges do not otherwise affect the
// result.
func (t *Tokenizer) EncodeRanges(text string, trusted []Range) []int32 {
	e := encoder{Tokenizer: t, control: true, limit: math.MaxInt}
	return e.encode(text, trusted)
}

// LimitError reports a text with more tokens than EncodeUpTo was allowed to make.
type LimitError struct {
	AtLeast int // above the limit, and never above the true number of tokens
}

func (e *LimitError) Error() string { return fmt.Sprintf("the text has at least %d tokens", e.AtLeast) }

// EncodeUpTo returns what EncodeRanges does if that is at most limit tokens. Otherwise it stops soon after
// the limit, even within a word, and returns a *LimitError.
func (t *Tokenizer) EncodeUpTo(text string, trusted []Range, limit int) ([]int32, error) {
	e := encoder{Tokenizer: t, control: true, limit: max(limit, 0)}
	ids := e.encode(text, trusted)
	if e.full() {
		// The last ids may belong to a word that was cut short, so they prove no more than this.
		return nil, &LimitError{AtLeast: e.limit + 1}
	}
	return ids, nil
}

// EncodeStart is like EncodeRanges, but stops soon after limit tokens. If it returns more than those, the
// text goes on, and the last few may not be what they are in the whole.
func (t *Tokenizer) EncodeStart(text string, trusted []Range, limit int) []int32 {
	e := encoder{Tokenizer: t, control: true, limit: max(limit, 0)}
	return e.encode(text, trusted)
}

// An encoder cuts one text at special tokens into stretches, those into pieces, and merges each piece.
type encoder struct {
	*Tokenizer
	control bool // whether control tokens are recognised
	limit   int
	ids     []int32
	scratch mergeScratch
}

func (e *encoder) full() bool { return len(e.ids) > e.limit }

func (e *encoder) encode(text string, trusted []Range) []int32 {
	const typicalTokenBytes = 3
	e.ids = make([]int32, 0, min(len(text)/typicalTokenBytes, e.limit)+1)
	done := 0
	for _, r := range trusted {
		end := min(r.End, len(text))
		for i := max(r.Start, done); i < end; i++ {
			if !e.specials.starts[text[i]] {
				continue
			}
			id, length := e.specialAt(text[i:end], e.control)
			if length == 0 {
				continue
			}
			e.addStretch(text[done:i])
			e.ids = append(e.ids, id)
			if e.full() {
				return e.ids
			}
			done = i + length
			i = done - 1
		}
	}
	e.addStretch(text[done:])
	return e.ids
}

// addStretch encodes the text between two special tokens.
func (e *encoder) addStretch(text string) {
	if text != "" {
		e.scheme.addStretch(e, text)
	}
}

// addPieces splits text with the first stage and hands each piece to the stages that follow.
func (e *encoder) addPieces(text string, stages []scanner) {
	for text != "" && !e.full() {
		length := stages[0](text)
		if len(stages) > 1 {
			e.addPieces(text[:length], stages[1:])
		} else {
			e.addPiece(text[:length])
		}
		text = text[length:]
	}
}

func (e *encoder) addPiece(piece string) {
	if len(piece) > max(chunkBytes, e.tokens.maxBytes) {
		e.addLongPiece(piece)
		return
	}
	if len(piece) <= 2 && !e.pre.wholePieces { // one merge at most, which is cheaper than a look-up
		e.addMerged(piece)
		return
	}
	// Most pieces are one token. Once merging has been seen to build it, it need not be done again.
	id := e.tokens.find(piece)
	if id != noToken && (e.pre.wholePieces || e.tokens.whole[id].Load()) {
		e.ids = append(e.ids, id)
		return
	}
	start := len(e.ids)
	e.addMerged(piece)
	if len(e.ids) == start+1 && e.ids[start] == id {
		e.tokens.whole[id].Store(true)
	}
}

func (e *encoder) addMerged(piece string) { e.ids = e.merges.apply(e.ids, piece, &e.scratch) }
