package template

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A rewriter turns segments into source for the library. Its methods abort by panicking with a syntaxError.
type rewriter struct {
	out       []string
	constants []jinja.Value
	blocks    []block
	tokens    []string // what is left of the current tag
}

type syntaxError struct{ error }

// A block is an open statement.
type block struct {
	keyword  string
	at       int             // index in out of the opening tag
	targets  []string        // a loop's variables, which the library assigns afresh in each pass
	assigned map[string]bool // the other names set in its body
}

func rewrite(segments []segment) (source string, constants []jinja.Value, err error) {
	var w rewriter
	var line int
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("line %d: %w", line, cause.(syntaxError).error)
		}
	}()
	for _, s := range segments {
		w.tokens, line = s.tokens, max(line, s.line)
		switch {
		case s.kind == '%':
			w.statement()
		case s.kind == '{':
			w.print(w.expression())
		case s.text != "":
			w.print(w.constant(s.text))
		}
		if len(w.tokens) > 0 {
			w.fail("unexpected %q", w.tokens[0])
		}
	}
	if len(w.blocks) > 0 {
		w.fail("the %s block is not closed", w.blocks[len(w.blocks)-1].keyword)
	}
	return strings.Join(w.out, ""), w.constants, nil
}

func (w *rewriter) fail(format string, args ...any) {
	panic(syntaxError{fmt.Errorf(format, args...)})
}

func (w *rewriter) print(expression string) {
	w.out = append(w.out, "{{ ("+expression+")|__string }}")
}

// tag ends in a newline, which the library drops: without one it searches the whole template for text to trim.
func tag(statement string) string { return "{% " + statement + " %}\n" }

func (w *rewriter) statement() {
	switch keyword := w.name(); keyword {
	case "if":
		w.open(keyword, "if "+w.expression())
	case "elif":
		w.out = append(w.out, tag("elif "+w.expression()))
	case "else", "break", "continue":
		w.out = append(w.out, tag(keyword))
	case "for":
		w.loop()
	case "set":
		w.assignment()
	case "macro":
		w.macro()
	case "generation":
		w.open(keyword, keyword)
	case "endif", "endfor", "endset", "endmacro", "endgeneration":
		w.close(keyword)
	default:
		w.fail("the statement %q is not supported", keyword)
	}
}

func (w *rewriter) open(keyword, statement string) {
	if len(w.blocks) == maxNesting {
		w.fail("%w: blocks nest over %d deep", ErrLimit, maxNesting)
	}
	w.blocks = append(w.blocks, block{keyword: keyword, at: len(w.out), assigned: map[string]bool{}})
	w.out = append(w.out, tag(statement))
}

func (w *rewriter) close(keyword string) {
	last := len(w.blocks) - 1
	if last < 0 || "end"+w.blocks[last].keyword != keyword {
		w.fail("unexpected %q", keyword)
	}
	b := w.blocks[last]
	w.blocks = w.blocks[:last]
	w.out = append(w.out, tag(keyword))

	// In Jinja2 each pass of a loop starts from the outer variables; the library keeps the last pass's.
	var save, restore strings.Builder
	for name := range b.assigned {
		outer := fmt.Sprintf("__outer%d_%s", b.at, name)
		save.WriteString(tag("set " + outer + " = " + name))
		restore.WriteString(tag("set " + name + " = " + outer))
	}
	w.out[b.at] = save.String() + w.out[b.at] + restore.String()
}

func (w *rewriter) loop() {
	targets := []string{w.name()}
	if w.accept(",") {
		targets = append(targets, w.name())
	}
	w.expect("in")
	statement := "for " + strings.Join(targets, ", ") + " in (" + w.binary(0) + ")|__list"
	if len(targets) == 1 && w.accept("if") {
		statement += " if (" + w.expression() + ")|__made"
	}
	w.open("for", statement)
	w.out = append(w.out, tag("set __pass = none|__made"))
	w.blocks[len(w.blocks)-1].targets = targets
}

func (w *rewriter) assignment() {
	name := w.name()
	if w.accept(".") {
		field := w.constant(w.name())
		w.expect("=")
		w.out = append(w.out, tag(fmt.Sprintf("set __pass = %s|__assign(%s, %s)", name, field, w.expression())))
		return
	}
	w.noteAssigned(name)
	if w.accept("=") {
		w.out = append(w.out, tag("set "+name+" = "+w.expression()))
	} else {
		w.open("set", "set "+name)
	}
}

// noteAssigned records name in the innermost scope, if that is a loop's.
func (w *rewriter) noteAssigned(name string) {
	for _, b := range slices.Backward(w.blocks) {
		if b.keyword == "for" && !slices.Contains(b.targets, name) {
			b.assigned[name] = true
		}
		if b.keyword == "for" || b.keyword == "macro" {
			return
		}
	}
}

func (w *rewriter) macro() {
	name := w.name()
	w.expect("(")
	parameters := w.sequence(")", func() string {
		parameter := w.name()
		if w.accept("=") {
			parameter += "=" + w.expression()
		}
		return parameter
	})
	w.open("macro", "macro "+name+"("+parameters+")")
}
