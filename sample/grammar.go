package sample

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"prism/sample/internal/grammar"
)

// ErrGrammar is wrapped by every error about a grammar or a JSON schema.
var ErrGrammar = errors.New("cannot enforce the grammar")

// Grammar is a set of texts to which a reply can be confined. The end of
// generation is allowed only where the text is complete. A Grammar is safe for
// concurrent use, with any vocabulary, and gets faster when it is reused.
type Grammar struct {
	expr *grammar.Expr

	mu        sync.Mutex         // guards the automaton, which learns as it is used
	automaton *grammar.Automaton // compiled at first use
}

// Text matches exactly text, spelled with ordinary tokens.
func Text(text string) *Grammar {
	return &Grammar{expr: grammar.Text(strings.ToValidUTF8(text, "\uFFFD"))}
}

// TextUntil matches any text up to and including the first occurrence of end,
// which should be a short delimiter.
func TextUntil(end string) *Grammar {
	return &Grammar{expr: grammar.Until(strings.ToValidUTF8(end, "\uFFFD"))}
}

// Token matches one token. It is the only way to allow a special token.
func Token(id int32) *Grammar { return &Grammar{expr: grammar.Token(id)} }

// Sequence matches its parts one after another.
func Sequence(parts ...*Grammar) *Grammar { return &Grammar{expr: grammar.Sequence(exprs(parts)...)} }

// Choice matches any one of its parts.
func Choice(parts ...*Grammar) *Grammar { return &Grammar{expr: grammar.Choice(exprs(parts)...)} }

// Repeat matches g from minCount to maxCount times. A negative maxCount is no limit.
func Repeat(g *Grammar, minCount, maxCount int) *Grammar {
	return &Grammar{expr: grammar.Repeat(g.expr, minCount, max(maxCount, grammar.Unbounded))}
}

func exprs(parts []*Grammar) []*grammar.Expr {
	list := make([]*grammar.Expr, len(parts))
	for i, part := range parts {
		list[i] = part.expr
	}
	return list
}

// Matches reports whether text is one of the grammar's texts, spelled without special tokens.
func (g *Grammar) Matches(text string) bool {
	if g.compile() != nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	position := g.automaton.Start()
	for _, b := range []byte(text) {
		g.automaton.Begin(position)
		position = g.automaton.Step(position, b)
	}
	return position.Complete()
}

func (g *Grammar) compile() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.automaton != nil {
		return nil
	}
	if g.expr == nil {
		return grammarError(grammar.ErrEmpty)
	}
	automaton, err := grammar.New(g.expr)
	if err != nil {
		return grammarError(err)
	}
	g.automaton = automaton
	return nil
}

// tokens returns the ids that a compiled grammar names, if there is one.
func (g *Grammar) tokens() []int32 {
	if g == nil {
		return nil
	}
	return g.automaton.NamedTokens()
}

// exhausted returns an error if there is a grammar and it ran out of work for this token.
func (g *Grammar) exhausted() error {
	if g == nil || g.automaton.Err() == nil {
		return nil
	}
	return grammarError(g.automaton.Err())
}

func grammarError(err error) error { return fmt.Errorf("%w: %w", ErrGrammar, err) }
