package sample

import (
	"strings"
	"sync"

	"prism/sample/internal/grammar"
	"prism/sample/internal/schema"
)

// maxRenewals bounds the work on schemas that prove too large, each of which uses up a whole budget.
const maxRenewals = 3

// Schemas makes the parts of one larger grammar, such as that of a call to any
// of several tools, under one bound on their total size. The zero value is ready.
type Schemas struct {
	compilers [schema.Basic + 1]*schema.Compiler
	renewals  [schema.Basic + 1]int
}

// Part is like JSONSchema for the part of a schema that a JSON pointer names,
// such as "/properties/city", or "" for the whole. References resolve in the
// whole. That no value satisfies a part is left for Options.Validate to find.
func (s *Schemas) Part(source []byte, pointer string) (*Grammar, error) {
	return s.compile(schema.Strict, schema.Part{Source: source, Pointer: pointer})
}

// Loose is like Part, but never fails, and some text always matches it. It leaves out the keywords that are
// malformed or cannot be enforced. If the schema is then too large or contradicts itself, it keeps to the
// basic ones; failing that, it allows any object for the whole schema, and any value for a part.
func (s *Schemas) Loose(source []byte, pointer string) *Grammar {
	return s.loosely(schema.Part{Source: source, Pointer: pointer})
}

// Unquoted is like Loose followed by end, but a value that is a string is written as it is, without quotes or
// escapes. Such a string cannot hold end, even without the white space around that.
func (s *Schemas) Unquoted(source []byte, pointer, end string) *Grammar {
	end = strings.ToValidUTF8(end, "\uFFFD")
	return s.loosely(schema.Part{Source: source, Pointer: pointer, Unquoted: true, End: end})
}

func (s *Schemas) loosely(part schema.Part) *Grammar {
	for _, mode := range []schema.Mode{schema.Loose, schema.Basic} {
		if g, err := s.compile(mode, part); err == nil && !s.compilers[mode].IsEmpty(g.expr) {
			return g
		}
	}
	switch {
	case part.Unquoted:
		return TextUntil(part.End)
	case part.Pointer == "":
		return &Grammar{expr: anyObject()}
	}
	return &Grammar{expr: anyValue()}
}

func (s *Schemas) compile(mode schema.Mode, part schema.Part) (*Grammar, error) {
	compiler := s.compilers[mode]
	switch {
	case compiler == nil:
		compiler = schema.NewCompiler(mode)
	case compiler.Spent() && s.renewals[mode] < maxRenewals:
		compiler = compiler.Renewed()
		s.renewals[mode]++
	}
	s.compilers[mode] = compiler
	return parse(part.Source, func(text []byte) (*grammar.Expr, error) {
		part.Source = text
		return compiler.Compile(part)
	})
}

var (
	anyObject = fixedSchema(`{"type": "object"}`)
	anyValue  = fixedSchema(`{}`)
)

// fixedSchema compiles a schema that is known to be right, once, at first use.
func fixedSchema(source string) func() *grammar.Expr {
	return sync.OnceValue(func() *grammar.Expr {
		expr, err := schema.NewCompiler(schema.Strict).Compile(schema.Part{Source: []byte(source)})
		if err != nil {
			panic(err)
		}
		return expr
	})
}
