package sample

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"prism/sample/internal/gbnf"
	"prism/sample/internal/grammar"
	"prism/sample/internal/schema"
)

const maxSourceBytes = 1 << 20

// KeywordError names a keyword of a JSON schema that cannot be enforced or is
// malformed. It comes wrapped together with ErrGrammar.
type KeywordError = schema.KeywordError

// GBNF parses a grammar in llama.cpp's notation, which starts at the rule "root".
func GBNF(source string) (*Grammar, error) {
	parser := func(text []byte) (*grammar.Expr, error) { return gbnf.Parse(string(text)) }
	return compiled(parse([]byte(source), parser))
}

// Regexp returns the grammar of the texts that a regular expression matches from start to end. The syntax
// is that of a schema's "pattern".
func Regexp(pattern string) (*Grammar, error) {
	parser := func(text []byte) (*grammar.Expr, error) { return schema.Regexp(string(text)) }
	return compiled(parse([]byte(pattern), parser))
}

// JSONSchema returns a grammar of JSON texts that satisfy a schema.
func JSONSchema(source []byte) (*Grammar, error) {
	return compiled(new(Schemas).Part(source, ""))
}

// JSONObject returns the grammar of any JSON object.
func JSONObject() *Grammar { return &Grammar{expr: anyObject()} }

func parse(source []byte, parser func([]byte) (*grammar.Expr, error)) (*Grammar, error) {
	if len(source) > maxSourceBytes {
		tooLong := fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxSourceBytes)
		return nil, grammarError(tooLong)
	}
	if !utf8.Valid(source) {
		return nil, grammarError(errors.New("it is not UTF-8 text"))
	}
	expr, err := parser(bytes.TrimPrefix(source, []byte("\uFEFF")))
	if err != nil {
		return nil, grammarError(err)
	}
	return &Grammar{expr: expr}, nil
}

// compiled finds at once what is wrong with a grammar that will be used as it is.
func compiled(g *Grammar, err error) (*Grammar, error) {
	if err == nil {
		err = g.compile()
	}
	if err != nil {
		return nil, err
	}
	return g, nil
}
