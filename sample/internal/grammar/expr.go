// Package grammar describes context-free languages over bytes and special
// tokens, and recognises their prefixes.
package grammar

import "slices"

// Unbounded is the upper bound of a repetition that has none.
const Unbounded = -1

type kind uint8

const (
	kindBytes kind = iota
	kindToken
	kindSequence
	kindChoice
	kindRepeat
)

// Expr is a node in the graph that describes a language.
type Expr struct {
	kind     kind
	bytes    byteSet
	token    int32
	parts    []*Expr
	min, max int32
	cost     int32 // of a repetition: see Spending
}

// singleBytes lets all literals share their leaves.
var singleBytes = func() (leaves [256]Expr) {
	for b := range leaves {
		leaves[b].bytes.add(byte(b))
	}
	return leaves
}()

// ByteRange matches one byte from lo to hi inclusive.
func ByteRange(lo, hi byte) *Expr {
	e := &Expr{kind: kindBytes}
	for b := int(lo); b <= int(hi); b++ {
		e.bytes.add(byte(b))
	}
	return e
}

// OneOf matches one of the bytes of set.
func OneOf(set string) *Expr {
	e := &Expr{kind: kindBytes}
	for _, b := range []byte(set) {
		e.bytes.add(b)
	}
	return e
}

// Text matches exactly text.
func Text(text string) *Expr {
	if len(text) == 1 {
		return &singleBytes[text[0]]
	}
	parts := make([]*Expr, len(text))
	for i, b := range []byte(text) {
		parts[i] = &singleBytes[b]
	}
	return Sequence(parts...)
}

// AnyText matches any of the texts. Common prefixes are shared, which keeps
// the recogniser's states small however many texts there are.
func AnyText(texts []string) *Expr {
	return suffixes(slices.Compact(slices.Sorted(slices.Values(texts))), 0)
}

// suffixes matches what follows the first skip bytes, which the sorted texts share.
func suffixes(texts []string, skip int) *Expr {
	choice := Choice()
	for len(texts) > 0 {
		// The first n texts go on with the same byte. Being sorted, they share what the first and last do.
		first := texts[0]
		n := 1
		for n < len(texts) && len(first) > skip && texts[n][skip] == first[skip] {
			n++
		}
		last := texts[n-1]
		shared := skip
		for shared < len(first) && first[shared] == last[shared] {
			shared++
		}
		prefix := Text(first[skip:shared])
		if n == 1 {
			choice.Add(prefix)
		} else {
			choice.Add(Sequence(prefix, suffixes(texts[:n], shared)))
		}
		texts = texts[n:]
	}
	return choice
}

// Token matches one token by its id, whatever its text.
func Token(id int32) *Expr { return &Expr{kind: kindToken, token: id} }

// Sequence matches its parts in order; without parts, the empty text.
func Sequence(parts ...*Expr) *Expr { return &Expr{kind: kindSequence, parts: parts} }

// Choice matches any of its parts; without parts, nothing.
func Choice(parts ...*Expr) *Expr { return &Expr{kind: kindChoice, parts: parts} }

// Add gives a Choice more parts, which is how a rule comes to refer to itself.
func (e *Expr) Add(parts ...*Expr) { e.parts = append(e.parts, parts...) }

// Repeat matches body from minCount to maxCount times. The counts cost no memory.
func Repeat(body *Expr, minCount, maxCount int) *Expr {
	const longerThanAnyOutput = 1 << 30
	if maxCount != Unbounded && maxCount < minCount {
		return Choice()
	}
	if maxCount >= longerThanAnyOutput {
		maxCount = Unbounded
	}
	minCount = min(max(minCount, 0), longerThanAnyOutput)
	return &Expr{kind: kindRepeat, parts: []*Expr{body}, min: int32(minCount), max: int32(maxCount)}
}

// Optional matches its parts in order, or the empty text.
func Optional(parts ...*Expr) *Expr { return Repeat(Sequence(parts...), 0, 1) }
