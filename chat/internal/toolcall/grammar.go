package toolcall

import (
	"sync"

	"prism/internal/jsonvalue"
	"prism/sample"
)

// Lookup finds the token that has a spelling, if the vocabulary has one.
type Lookup func(spelling string) (int32, bool)

// Grammar matches one or more calls to the tools. It enforces all that it can of their schemas, and leaves
// the rest free: agents send schemas that their users never see, so none may fail a request.
func (d *Dialect) Grammar(tools []Tool, lookup Lookup) *sample.Grammar {
	b := &builder{lookup: lookup, free: map[string]*sample.Grammar{}}
	each := make([]*sample.Grammar, len(tools))
	for i, tool := range tools {
		each[i] = d.form.grammar(b, tool)
	}
	calls := sample.Choice(each...)
	if !d.Single {
		calls = sample.Sequence(calls, anyNumberOf(b.literal(d.between), calls))
	}
	opening := b.literal(d.Open)
	if d.Unmarked {
		opening = optional(opening)
	}
	return sample.Sequence(opening, b.literal(d.lead), calls, b.literal(d.trail+d.Close))
}

// takes reports whether the grammar for the part of a tool's schema at a JSON pointer allows a value.
func (t *Tool) takes(pointer, text string) bool {
	var b builder
	var grammar *sample.Grammar
	if pointer == "" {
		grammar = b.arguments(*t)
	} else {
		grammar = b.schemas.Loose(t.Parameters, pointer)
	}
	value, err := jsonvalue.Parse([]byte(text))
	return err == nil && grammar.Matches(value.String())
}

// A builder makes the parts of one grammar, within one size budget.
type builder struct {
	lookup  Lookup
	schemas sample.Schemas
	free    map[string]*sample.Grammar // any text, by what ends it
}

// literal matches a fixed text, in which a tag that has a token must be that token.
func (b *builder) literal(text string) *sample.Grammar {
	var parts []*sample.Grammar
	copied := 0
	for _, tag := range tagPattern.FindAllStringIndex(text, -1) {
		if id, ok := b.lookup(text[tag[0]:tag[1]]); ok {
			parts = append(parts, sample.Text(text[copied:tag[0]]), sample.Token(id))
			copied = tag[1]
		}
	}
	return sample.Sequence(append(parts, sample.Text(text[copied:]))...)
}

// anyObject is made once, since it is large and a request may need it for every tool.
var anyObject = sync.OnceValue(sample.JSONObject)

// arguments matches a tool's arguments as JSON.
func (b *builder) arguments(tool Tool) *sample.Grammar {
	switch {
	case len(tool.Parameters) == 0:
		return sample.Text("{}")
	case !parseSchema(tool.Parameters).describesObject():
		return anyObject()
	}
	return b.schemas.Loose(tool.Parameters, "")
}

// unquoted matches a value that fits a part of a tool's schema, with strings bare, and then its end.
func (b *builder) unquoted(tool Tool, part *jsonvalue.Value, end string) *sample.Grammar {
	if part != nil {
		return b.schemas.Unquoted(tool.Parameters, part.Pointer(), end)
	}
	if b.free[end] == nil {
		b.free[end] = sample.TextUntil(end)
	}
	return b.free[end]
}

var anyKey = sync.OnceValue(func() *sample.Grammar { return mustParse(`root ::= [^<>{"\n ]+`) })

// mustParse is for grammars that this package writes itself.
func mustParse(gbnf string) *sample.Grammar {
	grammar, err := sample.GBNF(gbnf)
	if err != nil {
		panic(err)
	}
	return grammar
}

func optional(part *sample.Grammar) *sample.Grammar { return sample.Repeat(part, 0, 1) }

func anyNumberOf(parts ...*sample.Grammar) *sample.Grammar {
	return sample.Repeat(sample.Sequence(parts...), 0, -1)
}
