package tokenize

import "unicode/utf8"

// Merging takes about 30 bytes of memory for each byte of a piece, and one word can fill a whole request. So
// a long piece is merged a chunk at a time. The result is exact, because of two facts about BPE:
//
//  1. Any run of a piece's tokens is also the encoding of its own bytes, since no merge crossed its ends.
//  2. Tokens are the encoding of their bytes if each two neighbours are the encoding of theirs, since the
//     first merge to cross a boundary would have crossed it between those two alone.

const chunkBytes = 4096

// addLongPiece encodes a piece, or a part of it that proves the whole to pass the limit.
func (e *encoder) addLongPiece(piece string) {
	start := len(e.ids)
	// Stopping early takes time in the square of the longest token, so a freak vocabulary goes on.
	mayStop := e.tokens.maxBytes <= chunkBytes
	overflows := 0 // how many prefixes in a row, each one byte longer, have passed the limit
	for piece != "" {
		if !mayStop || !e.full() {
			length := min(len(piece), chunkBytes)
			e.extend(start, piece[:length])
			piece = piece[length:]
			overflows = 0
			continue
		}
		// More text can make for fewer tokens, so one prefix that is too long proves nothing. But one of the
		// piece's tokens ends among any maxBytes positions in a row, and by fact 1 that prefix counts truly.
		if overflows == e.tokens.maxBytes {
			return
		}
		if e.merges.byteIDs[piece[0]] != noToken {
			e.extend(start, piece[:1])
			overflows++
		}
		piece = piece[1:]
	}
}

// extend turns ids[start:], the encoding of the piece so far, into that of the piece with more text. It
// merges the last few tokens again with the text. If the first of them comes out the same, fact 2 lets the
// ones before it stand.
func (e *encoder) extend(start int, more string) {
	// The text so far may end in the first bytes of a character, each of them a token until it is whole.
	for redone := utf8.UTFMax; ; redone *= 2 {
		end := len(e.ids)
		from := max(start, end-redone)
		text := e.scratch.text[:0]
		for _, id := range e.ids[from:] {
			text = append(text, e.tokens.bytes(id)...)
		}
		e.scratch.text = append(text, more...)

		e.addMerged(string(e.scratch.text))
		if from == start || e.ids[end] == e.ids[from] {
			e.ids = append(e.ids[:from], e.ids[end:]...)
			return
		}
		e.ids = e.ids[:end]
	}
}
