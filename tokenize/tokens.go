package tokenize

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// Alphabet returns the printable character that stands for each byte in a file's normal tokens and merges.
func Alphabet() (alphabet [256]rune) {
	next := rune(256) // Spaces, control characters and the soft hyphen move up to here, in order.
	for b := range rune(256) {
		alphabet[b] = b
		if b <= ' ' || (b >= 127 && b <= 160) || b == 173 {
			alphabet[b] = next
			next++
		}
	}
	return alphabet
}

// byteOf inverts Alphabet, with -1 for the characters outside it.
var byteOf = func() []int16 {
	table := slices.Repeat([]int16{-1}, 512)
	for b, r := range Alphabet() {
		table[r] = int16(b)
	}
	return table
}()

// appendBytes appends the bytes that a token spelled in the alphabet stands for.
func appendBytes(dst []byte, spelled string) []byte {
	for _, r := range spelled {
		if int(r) < len(byteOf) && byteOf[r] >= 0 {
			dst = append(dst, byte(byteOf[r]))
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// tokenTable holds every token's bytes and finds normal tokens by them. It has no pointers for the
// garbage collector to trace, and builds several times faster than a map.
type tokenTable struct {
	kinds   []Kind
	text    []byte
	offsets []uint32
	seed    maphash.Seed
	slots   []tokenSlot // open addressing; a power of two long
	// whole marks tokens that merging has been seen to build from their own bytes. Not every token can be.
	whole    []atomic.Bool
	maxBytes int // the length of the longest normal token
}

type tokenSlot struct {
	tag uint32 // the hash's top bits, made nonzero; zero when the slot is free
	id  int32
}

// tableSize returns a power of two that leaves a hash table of n entries at least a third free.
func tableSize(n int) int { return 1 << bits.Len(uint(n+n/2)) }

func newTokenTable(v *vocabulary, kinds []Kind) tokenTable {
	tokens := v.tokens
	t := tokenTable{
		kinds:   kinds,
		text:    make([]byte, 0, 8*len(tokens)),
		offsets: make([]uint32, len(tokens)+1),
		seed:    maphash.MakeSeed(),
		slots:   make([]tokenSlot, tableSize(len(tokens))),
		whole:   make([]atomic.Bool, len(tokens)),
	}
	for id, token := range tokens {
		if kinds[id] != Normal {
			t.text = append(t.text, token...)
		} else {
			t.text = v.scheme.appendToken(t.text, token)
		}
		t.offsets[id+1] = uint32(len(t.text))
	}
	text := string(t.text) // one copy, not one for each token
	for id, kind := range kinds {
		if kind == Normal {
			token := text[t.offsets[id]:t.offsets[id+1]]
			slot, tag := t.probe(token)
			if slot.tag == 0 || !isStandIn(tokens[id]) {
				*slot = tokenSlot{tag: tag, id: int32(id)}
			}
			t.maxBytes = max(t.maxBytes, len(token))
		}
	}
	return t
}

// isStandIn reports whether a token gives way to another that has the same bytes, as SentencePiece's <0x41>
// does to "A", and a plain space to its mark.
func isStandIn(spelled string) bool {
	_, isByte := spelledByte(spelled)
	return isByte || strings.Contains(spelled, " ")
}

func (t *tokenTable) bytes(id int32) []byte {
	return t.text[t.offsets[id]:t.offsets[id+1]:t.offsets[id+1]]
}

// is reports whether id is a normal token with these bytes.
func (t *tokenTable) is(id int32, token string) bool {
	return int(id) < len(t.kinds) && t.kinds[id] == Normal && string(t.bytes(id)) == token
}

// probe returns the slot that holds the token, or the free one where it belongs.
func (t *tokenTable) probe(token string) (*tokenSlot, uint32) {
	hash := maphash.String(t.seed, token)
	tag := uint32(hash>>32) | 1
	for ; ; hash++ {
		slot := &t.slots[hash&uint64(len(t.slots)-1)]
		if slot.tag == 0 || (slot.tag == tag && string(t.bytes(slot.id)) == token) {
			return slot, tag
		}
	}
}

// find returns the normal token with these bytes, or noToken.
func (t *tokenTable) find(token string) int32 {
	if slot, _ := t.probe(token); slot.tag != 0 {
		return slot.id
	}
	return noToken
}
