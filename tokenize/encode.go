package tokenize

import "golang.org/x/text/unicode/norm"

// Range is the bytes of a text from Start up to, but not including, End.
type Range struct{ Start, End int }

// Encode returns the tokens of plain text: the spelling of a control token such as <|im_end|> stays text,
// while user-defined tokens such as <think> are recognised. No encoder adds a BOS token; see WithBOS.
func (t *Tokenizer) Encode(text string) []int32 {
	return t.encode(text, []Range{{0, len(text)}}, false)
}

// EncodeSpecial is like Encode, but recognises control tokens too. Use it only on text that may steer the model.
func (t *Tokenizer) EncodeSpecial(text string) []int32 {
	return t.encode(text, []Range{{0, len(text)}}, true)
}

// EncodeRanges is like EncodeSpecial, but recognises a special token of either kind only where it lies wholly
// within one of the trusted ranges, which must be in rising order. The ranges do not otherwise affect the result.
func (t *Tokenizer) EncodeRanges(text string, trusted []Range) []int32 {
	return t.encode(text, trusted, true)
}

func (t *Tokenizer) encode(text string, trusted []Range, control bool) []int32 {
	ids := make([]int32, 0, len(text)/3+1)
	done := 0
	for _, r := range trusted {
		end := min(r.End, len(text))
		for i := max(r.Start, done); i < end; i++ {
			if !t.specials.starts[text[i]] {
				continue
			}
			if id, length := t.specialAt(text[i:end], control); length > 0 {
				ids = append(t.appendStretch(ids, text[done:i]), id)
				done = i + length
				i = done - 1
			}
		}
	}
	return t.appendStretch(ids, text[done:])
}

// appendStretch appends the tokens of the text between two special tokens.
func (t *Tokenizer) appendStretch(ids []int32, text string) []int32 {
	if t.pre.nfc {
		text = norm.NFC.String(text)
	}
	return t.appendPieces(ids, text, t.pre.stages)
}

// appendPieces splits text with the first stage and hands each piece to the stages that follow.
func (t *Tokenizer) appendPieces(ids []int32, text string, stages []scanner) []int32 {
	for text != "" {
		length := stages[0](text)
		if len(stages) > 1 {
			ids = t.appendPieces(ids, text[:length], stages[1:])
		} else {
			ids = t.appendPiece(ids, text[:length])
		}
		text = text[length:]
	}
	return ids
}

func (t *Tokenizer) appendPiece(ids []int32, piece string) []int32 {
	if len(piece) <= 2 && !t.pre.wholePieces {
		return t.merges.apply(ids, piece)
	}
	id := t.tokens.find(piece)
	if id != noToken && (t.pre.wholePieces || t.tokens.whole[id].Load()) {
		return append(ids, id)
	}
	start := len(ids)
	ids = t.merges.apply(ids, piece)
	if len(ids) == start+1 && ids[start] == id {
		t.tokens.whole[id].Store(true)
	}
	return ids
}
