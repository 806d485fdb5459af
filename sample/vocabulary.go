package sample

import (
	"bytes"
	"slices"
	"sync"
)

// Vocabulary is what samplers know of a model's tokens. It is safe for
// concurrent use; make one for each model.
type Vocabulary struct {
	size int
	text func(id int32) []byte
	end  []int32
	trie func() *trie // built for the first grammar
}

// NewVocabulary describes size tokens, one for each logit. text returns the
// bytes of a token, or nil for a special token, which a grammar then allows only
// where it names it. end lists the tokens that end generation.
func NewVocabulary(size int, text func(id int32) []byte, end []int32) *Vocabulary {
	v := &Vocabulary{size: size, text: text}
	if text == nil {
		v.text = func(int32) []byte { return nil }
	}
	v.end = slices.DeleteFunc(slices.Clone(end), func(id int32) bool { return !v.has(id) })
	v.trie = sync.OnceValue(v.buildTrie)
	return v
}

func (v *Vocabulary) has(id int32) bool { return id >= 0 && int(id) < v.size }

const noToken = -1

// trie holds the texts of the tokens.
type trie struct {
	nodes []trieNode
	plain [maxPlain + 1]bitset // the plain tokens of up to so many characters
}

// trieNode is a prefix of some tokens' texts. Nodes are stored depth first.
type trieNode struct {
	token int32 // the token that the prefix spells, or noToken
	skip  int32 // the first node that does not extend the prefix
	depth int32 // the prefix's length, less one
	last  byte
	plain uint8 // the greatest plainLength among the tokens that have the prefix
}

func (v *Vocabulary) buildTrie() *trie {
	type entry struct {
		text []byte
		id   int32
	}
	entries := make([]entry, 0, v.size)
	for id := range int32(v.size) {
		if text := v.text(id); len(text) > 0 {
			entries = append(entries, entry{text: text, id: id})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.text, b.text) })

	t := &trie{}
	for length := range t.plain {
		t.plain[length] = newBitset(v.size)
	}
	var nodes []trieNode
	var path []int // the nodes of the previous text
	closePath := func(depth int) {
		for _, n := range path[depth:] {
			nodes[n].skip = int32(len(nodes))
		}
		path = path[:depth]
	}
	for _, e := range entries {
		// Never share the last byte: tokens with equal texts each need a node.
		shared := 0
		for shared < min(len(path), len(e.text)-1) && nodes[path[shared]].last == e.text[shared] {
			shared++
		}
		closePath(shared)
		for _, b := range e.text[shared:] {
			nodes = append(nodes, trieNode{token: noToken, depth: int32(len(path)), last: b})
			path = append(path, len(nodes)-1)
		}
		nodes[len(nodes)-1].token = e.id

		plain := plainLength(e.text)
		for _, n := range path {
			nodes[n].plain = max(nodes[n].plain, plain)
		}
		for length := plain; length <= maxPlain; length++ {
			t.plain[length].add(e.id)
		}
	}
	closePath(0)
	t.nodes = nodes
	return t
}

const wordBits = 64

// bitset is a set of token ids.
type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+wordBits-1)/wordBits) }

func (b bitset) has(id int32) bool { return b[uint32(id)/wordBits]>>(uint32(id)%wordBits)&1 != 0 }
func (b bitset) add(id int32)      { b[uint32(id)/wordBits] |= 1 << (uint32(id) % wordBits) }
func (b bitset) remove(id int32)   { b[uint32(id)/wordBits] &^= 1 << (uint32(id) % wordBits) }

func (b bitset) fill() {
	for i := range b {
		b[i] = ^uint64(0)
	}
}
