// Package template renders chat templates as Jinja2 does under transformers, within a budget.
//
// github.com/ardanlabs/jinja evaluates them, but it has no limits and prints values its own way. So a
// template is first rewritten: text and strings move to a table, and whatever can repeat, recurse, allocate
// or print becomes a call into this package. Values are immutable, as in transformers' sandbox, and are
// charged for when they are built, so none can outgrow the budget or contain itself.
package template

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ardanlabs/jinja"
)

const (
	maxSourceBytes = 256 << 10
	maxTagTokens   = 1024
	maxNesting     = 64 // of blocks, of macro calls and of values
	maxRange       = 100_000
	maxArgument    = 4 << 10 // for arguments that are compared with every element of the input
	maxDuration    = 5 * time.Second

	// A render may build baseBudget bytes, plus budgetPerInput for each byte of its variables.
	baseBudget     = 64 << 20
	budgetPerInput = 24
	// valueBytes is the charge for an element of a list or a mapping, besides its text.
	valueBytes = 48
)

// ErrLimit reports a template that needs too much time, memory or nesting.
var ErrLimit = errors.New("the chat template exceeds a limit")

// RaisedError is a template's own refusal of its input, by raise_exception.
type RaisedError struct{ Message string }

func (e *RaisedError) Error() string { return e.Message }

// Template is a compiled template. It is safe for concurrent use.
type Template struct {
	program   *jinja.Template
	constants []jinja.Value
}

// Compile parses a template.
func Compile(source string) (*Template, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("%w: it is longer than %d bytes", ErrLimit, maxSourceBytes)
	}
	segments, err := split(source)
	if err != nil {
		return nil, err
	}
	rewritten, constants, err := rewrite(segments)
	if err != nil {
		return nil, err
	}
	program, err := jinja.Compile(rewritten)
	if err != nil {
		return nil, err
	}
	return &Template{program: program, constants: constants}, nil
}

// Mentions reports whether text is one of the template's string literals.
func (t *Template) Mentions(text string) bool {
	for _, constant := range t.constants {
		if constant.AsString() == text {
			return true
		}
	}
	return false
}

// Render runs the template on the given variables.
func (t *Template) Render(ctx context.Context, variables map[string]jinja.Value) (text string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxDuration, fmt.Errorf("%w: it ran for %v", ErrLimit, maxDuration))
	defer cancel()
	defer func() {
		// The library's accessors panic on a value of the wrong type; our helpers abort the same way.
		if cause := recover(); cause != nil {
			if err, _ = cause.(error); err == nil {
				err = fmt.Errorf("%v", cause)
			}
		}
	}()
	r := &run{ctx: ctx, budget: baseBudget}
	scope := r.globals()
	for name, value := range variables {
		if _, reserved := scope[name]; !reserved && !isHelper(name) {
			scope[name] = value
			r.budget += budgetPerInput * size(value, 0, 1<<40)
		}
	}
	scope["__text"] = jinja.NewList(t.constants)
	return t.program.RenderValues(scope)
}
