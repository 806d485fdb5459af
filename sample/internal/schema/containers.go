package schema

import "prism/sample/internal/grammar"

const maxIndent = 40

// The punctuation of arrays and objects.
var (
	// space is bounded so that a model cannot pad for ever.
	space = grammar.Optional(grammar.Choice(
		grammar.Text(" "),
		grammar.Sequence(grammar.Text("\n"), grammar.Repeat(grammar.OneOf(" \t"), 0, maxIndent)),
	))
	comma = grammar.Sequence(grammar.Text(","), space)
	colon = grammar.Sequence(grammar.Text(":"), grammar.Optional(grammar.Text(" ")))
	empty = grammar.Sequence()
)

// separator returns what comes before a member that has count others before it.
func separator(count int) *grammar.Expr {
	if count == 0 {
		return empty
	}
	return comma
}

// closing matches the end of a container that has count members.
func closing(count int, bracket string) *grammar.Expr {
	if count == 0 { // the opening bracket has had its space
		return grammar.Text(bracket)
	}
	return grammar.Sequence(space, grammar.Text(bracket))
}

// ending matches the rest of a container that has count members so far: more like member, and the bracket.
func ending(member *grammar.Expr, count int, size counts, bracket string) *grammar.Expr {
	rest := grammar.Choice()
	if size.admit(count) {
		rest.Add(closing(count, bracket))
	}
	if count < size.max && size.min <= size.max {
		others := grammar.Repeat(grammar.Sequence(comma, member), size.min-count-1, size.max-count-1)
		rest.Add(grammar.Sequence(separator(count), member, others, closing(count+1, bracket)))
	}
	return rest
}
