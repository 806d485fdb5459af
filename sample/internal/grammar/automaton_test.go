package grammar

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// randomGrammar returns rules over "a" and "b" that may be empty, ambiguous and recursive in any way.
func randomGrammar(random *rand.Rand) *Expr {
	rules := make([]*Expr, 1+random.IntN(4))
	for i := range rules {
		rules[i] = Choice()
	}
	atoms := append([]*Expr{Text("a"), Text("b"), OneOf("ab")}, rules...)
	for _, rule := range rules {
		for range 1 + random.IntN(3) {
			terms := make([]*Expr, random.IntN(4))
			for i := range terms {
				terms[i] = atoms[random.IntN(len(atoms))]
				if random.IntN(4) == 0 {
					terms[i] = Repeat(terms[i], random.IntN(3), random.IntN(5)-1)
				}
			}
			rule.Add(Sequence(terms...))
		}
	}
	return rules[0]
}

// maxText is the length up to which languages are compared.
const maxText = 6

type language map[string]bool

func (l language) then(other language) language {
	joined := language{}
	for first := range l {
		for second := range other {
			if len(first)+len(second) <= maxText {
				joined[first+second] = true
			}
		}
	}
	return joined
}

// shortTexts lists a grammar's texts by its definition: each node's set grows until none changes.
func shortTexts(root *Expr) language {
	c := &compiler{number: map[*Expr]int32{}}
	c.collect(root)
	known := map[*Expr]language{}
	for changed := true; changed; {
		changed = false
		for i := len(c.nodes) - 1; i >= 0; i-- {
			e := c.nodes[i]
			texts := textsOf(e, known)
			changed = changed || len(texts) > len(known[e])
			known[e] = texts
		}
	}
	return known[root]
}

func textsOf(e *Expr, known map[*Expr]language) language {
	texts := language{}
	add := func(more language) {
		for text := range more {
			texts[text] = true
		}
	}
	switch e.kind {
	case kindBytes:
		for b := range e.bytes.all() {
			texts[string(b)] = true
		}
	case kindChoice:
		for _, part := range e.parts {
			add(known[part])
		}
	case kindSequence:
		texts[""] = true
		for _, part := range e.parts {
			texts = texts.then(known[part])
		}
	case kindRepeat:
		repeated := language{"": true}
		for count := int32(0); count <= maxText && (e.max == Unbounded || count <= e.max); count++ {
			if count >= e.min {
				add(repeated)
			}
			repeated = repeated.then(known[e.parts[0]])
		}
	}
	return texts
}

func TestRandomGrammarsMatchTheirTexts(t *testing.T) {
	for seed := range uint64(400) {
		root := randomGrammar(rand.New(rand.NewPCG(seed, 1)))
		want := shortTexts(root)
		a, err := New(root)
		if err != nil {
			require.ErrorIs(t, err, ErrEmpty)
			require.Empty(t, want, "seed %d", seed)
			continue
		}
		var explore func(text string, s *State)
		explore = func(text string, s *State) {
			require.Equal(t, want[text], s.Complete(), "seed %d, %q", seed, text)
			require.True(t, s == Dead || s.Complete() || a.Breadth(s) > 0, "seed %d, %q", seed, text)
			if len(text) == maxText {
				return
			}
			if seed%2 == 0 && text == "ab" {
				a.dropCache()
			}
			a.Begin(s)
			explore(text+"a", a.Step(s, 'a'))
			explore(text+"b", a.Step(s, 'b'))
			require.NoError(t, a.Err())
		}
		explore("", a.Start())
	}
}

// Each level doubles the number of stacks, which sets must share instead of listing.
func TestNestedAmbiguityStaysSmall(t *testing.T) {
	const levels = 200
	for _, opening := range []string{"", "("} {
		e := Text("x")
		for range levels {
			e = Choice(Sequence(Text(opening), e, Text("a")), Sequence(Text(opening), e, Text("b")))
		}
		a, err := New(e)
		require.NoError(t, err)
		text := strings.Repeat(opening, levels) + "x" + strings.Repeat("ab", levels/2)
		require.True(t, a.Read(a.Start(), []byte(text)).Complete())
		require.Less(t, a.store.lastID, uint64(20*levels))
	}
}
