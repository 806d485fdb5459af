// Package jinja renders chat templates as Jinja2 does under transformers, within a budget.
//
// A template goes from text to tokens (lex.go) to a tree (parse*.go), whose nodes evaluate themselves
// (statements.go, expressions.go). Filters, tests, methods and functions are entries in a table each.
//
// A template comes with a model file and its input with a request, so neither is trusted. All work is charged
// to a run (run.go) before it is done: steps for time, bytes for memory, and depth for the stack. Values are
// immutable, as in transformers' sandbox; only a namespace's attributes can be set.
package jinja

import (
	"context"
	"errors"
	"fmt"
)

const (
	maxSourceBytes = 256 << 10
	maxTagTokens   = 4096
	maxNameBytes   = 256
	maxNesting     = 64 // of blocks and brackets in the source

	maxSteps     = 100_000_000 // a few seconds
	maxDepth     = 1024        // of nodes being evaluated and values being walked, together
	maxVariables = 1024        // in one scope
	maxRange     = 100_000

	// A run may build baseBytes, plus bytesPerInput for each byte of its variables.
	baseBytes     = 64 << 20
	bytesPerInput = 24
)

// Guard and GuardEscape are Unicode noncharacters that no filter escapes, so a caller can follow its own
// text through a template.
const (
	Guard       = '\ufdd0'
	GuardEscape = '\ufdd1'
)

// ErrLimit reports a template that needs too much time, memory or nesting.
var ErrLimit = errors.New("the chat template exceeds a limit")

// RaisedError is a template's own refusal of its input, by raise_exception.
type RaisedError struct{ Message string }

func (e *RaisedError) Error() string { return e.Message }

// Template is a compiled template. It is safe for concurrent use.
type Template struct {
	body     block
	literals map[string]bool
}

// Compile parses a template. A filter or test that is not supported is an error only once it is reached.
func Compile(source string) (compiled *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("%w: it is longer than %d bytes", ErrLimit, maxSourceBytes)
	}
	defer catch(&err)
	p := parser{tokens: lex(source), literals: map[string]bool{}}
	return &Template{body: p.template(), literals: p.literals}, nil
}

// Mentions reports whether text is one of the template's string literals.
func (t *Template) Mentions(text string) bool { return t.literals[text] }

// Render runs the template on the given variables, which it does not change.
func (t *Template) Render(ctx context.Context, variables map[string]Value) (string, error) {
	return t.render(ctx, variables, maxSteps)
}

func (t *Template) render(ctx context.Context, variables map[string]Value, steps int) (_ string, err error) {
	defer catch(&err)
	r := newRun(ctx, variables, steps)
	r.execute(t.body)
	return r.takeOutput(0), nil
}

// An abort is the panic by which the lexer, the parser and a run give up, from any depth.
type abort struct{ err error }

// catch, when deferred, turns an abort into an error.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case abort:
		*err = cause.err
	default:
		panic(cause)
	}
}

func abortAt(line int, format string, args ...any) abort {
	return abort{fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))}
}
