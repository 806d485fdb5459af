package schema

import (
	"regexp"
	"strings"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

// spelling is how a string is written, and what follows it.
type spelling struct {
	bare  bool // without quotes and escapes
	isKey bool // it is the name of a property

	// after returns what follows a string that matches just these of the watched patterns, or nil if there
	// may be no such string.
	watched []*pattern
	after   func(matched []*pattern) *grammar.Expr
}

// Strings on their own.
var (
	jsonSpelling  = &spelling{after: nothingMore}
	plainSpelling = &spelling{bare: true, after: nothingMore}
)

func nothingMore([]*pattern) *grammar.Expr { return empty }

// unquotedSpelling writes a string as it is, and then end. A reader looks for end without its white space,
// so the string cannot hold that.
func (c *Compiler) unquotedSpelling(end string) *spelling {
	if c.unquoted[end] == nil {
		closer := grammar.Text(end)
		how := &spelling{bare: true}
		if mark := strings.TrimSpace(end); mark != "" {
			how.watched = []*pattern{c.plainPattern(regexp.QuoteMeta(mark))}
		}
		how.after = func(matched []*pattern) *grammar.Expr {
			if matched != nil {
				return nil
			}
			return closer
		}
		c.unquoted[end] = how
	}
	return c.unquoted[end]
}

func (how *spelling) quote() *grammar.Expr {
	if how.bare {
		return empty
	}
	return quoteMark
}

// ending is after, behind any closing quote.
func (how *spelling) ending(matched []*pattern) *grammar.Expr {
	after := how.after(matched)
	if after == nil {
		return nil
	}
	return grammar.Sequence(how.quote(), after)
}

// spelled matches the given strings, each with what follows it.
func (c *Compiler) spelled(texts []string, how *spelling) *grammar.Expr {
	var endings []*grammar.Expr
	byEnding := map[*grammar.Expr][]string{}
	for _, text := range texts {
		var matched []*pattern
		for _, p := range how.watched {
			if c.matches(p, text) {
				matched = append(matched, p)
			}
		}
		after := how.after(matched)
		if after == nil {
			continue
		}
		if byEnding[after] == nil {
			endings = append(endings, after)
		}
		if !how.bare {
			text = jsonvalue.Quote(text)
		}
		byEnding[after] = append(byEnding[after], text)
	}
	rule := grammar.Choice()
	for _, after := range endings {
		rule.Add(grammar.Sequence(grammar.AnyText(byEnding[after]), after))
	}
	return rule
}
