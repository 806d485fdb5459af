package template

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// Binary operators, loosest first, in Jinja2's order.
var precedence = [][]string{
	{"or"},
	{"and"},
	{"==", "!=", "<", ">", "<=", ">=", "in", "not in"},
	{"+", "-"},
	{"~"},
	{"*", "/", "//", "%"},
	{"**"},
}

const comparisonLevel = 2

// The library's filters and methods that agree with Python's and cannot multiply the size of their input.
var (
	libraryFilters = strings.Fields(`abs capitalize count escape e first float int items last length lower reject
		rejectattr reverse round safe select selectattr sum title unique upper`)
	libraryMethods = strings.Fields("capitalize count find get items keys lower title upper values")
)

// isHelper reports whether name is reserved for the rewritten source.
func isHelper(name string) bool { return strings.HasPrefix(name, "__") }

func (w *rewriter) peek() string {
	if len(w.tokens) == 0 {
		return ""
	}
	return w.tokens[0]
}

func (w *rewriter) next() string {
	if len(w.tokens) == 0 {
		w.fail("the tag ends too soon")
	}
	token := w.tokens[0]
	w.tokens = w.tokens[1:]
	return token
}

// accept consumes the given space-separated tokens if they come next.
func (w *rewriter) accept(phrase string) bool {
	want := strings.Fields(phrase)
	if len(w.tokens) < len(want) || !slices.Equal(w.tokens[:len(want)], want) {
		return false
	}
	w.tokens = w.tokens[len(want):]
	return true
}

func (w *rewriter) expect(token string) {
	if !w.accept(token) {
		w.fail("expected %q, found %q", token, w.peek())
	}
}

func isName(token string) bool {
	return token != "" && (token[0] == '_' || unicode.IsLetter(rune(token[0])))
}
func isNumber(token string) bool { return token != "" && unicode.IsDigit(rune(token[0])) }
func isString(token string) bool { return token != "" && (token[0] == '"' || token[0] == '\'') }

func (w *rewriter) name() string {
	name := w.next()
	if !isName(name) || isHelper(name) {
		w.fail("unexpected %q", name)
	}
	return name
}

func (w *rewriter) constant(text string) string {
	w.constants = append(w.constants, jinja.NewString(text))
	return fmt.Sprintf("__text[%d]", len(w.constants)-1)
}

// sequence rewrites comma-separated items up to and including closer.
func (w *rewriter) sequence(closer string, item func() string) string {
	var items []string
	for !w.accept(closer) {
		items = append(items, item())
		if w.peek() != closer {
			w.expect(",")
		}
	}
	return strings.Join(items, ", ")
}

// arguments rewrites a call's arguments, if there is a list of them, and applies the filter guard to each.
func (w *rewriter) arguments(guard string) string {
	if !w.accept("(") {
		return ""
	}
	return w.sequence(")", func() string {
		keyword := ""
		if len(w.tokens) > 1 && w.tokens[1] == "=" {
			keyword = w.name() + w.next()
		}
		return keyword + "(" + w.expression() + ")" + guard
	})
}

// expression and the methods below return source that binds as tightly as a name does.
func (w *rewriter) expression() string {
	value := w.binary(0)
	for w.accept("if") {
		value += " if " + w.binary(0)
		if w.accept("else") {
			value += " else " + w.expression()
		}
		value = "(" + value + ")"
	}
	return value
}

func (w *rewriter) binary(level int) string {
	if level == len(precedence) {
		return w.filters(w.unary())
	}
	if level == comparisonLevel && w.accept("not") {
		return "(not " + w.binary(level) + ")"
	}
	left := w.binary(level + 1)
	for {
		i := slices.IndexFunc(precedence[level], w.accept)
		if i < 0 {
			return left
		}
		left = operation(left, precedence[level][i], w.binary(level+1))
	}
}

func operation(left, operator, right string) string {
	switch operator {
	case "and", "or":
		return fmt.Sprintf("(%s %s %s)", left, operator, right)
	case "~":
		return fmt.Sprintf("%s|__concat(%s)", left, right)
	case "+":
		return fmt.Sprintf("%s|__add(%s)", left, right)
	case "*":
		return fmt.Sprintf("%s|__multiply(%s)", left, right)
	case "%":
		return fmt.Sprintf("%s|__modulo(%s)", left, right)
	}
	return fmt.Sprintf("(%s %s %s)|__made", left, operator, right)
}

func (w *rewriter) unary() string {
	if w.peek() == "-" || w.peek() == "+" {
		return "(" + w.next() + w.unary() + ")"
	}
	return w.postfix(w.atom())
}

func (w *rewriter) atom() string {
	switch {
	case isNumber(w.peek()):
		return w.next()
	case isString(w.peek()):
		var text strings.Builder
		for isString(w.peek()) {
			text.WriteString(unquote(w.next()))
		}
		return w.constant(text.String())
	case w.accept("["):
		return "[" + w.sequence("]", w.expression) + "]|__built"
	case w.accept("{"):
		return "({" + w.sequence("}", w.pair) + "})|__built"
	case w.accept("( )"):
		return "[]"
	case w.accept("("):
		first := w.expression()
		if w.accept(",") {
			return "[" + first + ", " + w.sequence(")", w.expression) + "]|__built"
		}
		w.expect(")")
		return first
	}
	return "(" + w.name() + ")"
}

func (w *rewriter) pair() string {
	key := w.expression()
	w.expect(":")
	return key + "|__string: " + w.expression()
}

func (w *rewriter) postfix(value string) string {
	for {
		switch {
		case w.accept("."):
			value = w.member(value)
		case w.accept("["):
			value = w.subscript(value)
		case w.peek() == "(":
			value += "|__call(" + w.arguments("") + ")"
		default:
			return value
		}
	}
}

func (w *rewriter) member(value string) string {
	if isNumber(w.peek()) {
		return value + "|__item(" + w.next() + ")"
	}
	name := w.name()
	switch {
	case w.peek() != "(":
		return value + "|__item(" + w.constant(name) + ")"
	case slices.Contains(libraryMethods, name):
		return "(" + value + ")." + name + "(" + w.arguments("") + ")|__made"
	case methods[name] != nil:
		return value + "|__method_" + name + "(" + w.arguments("") + ")"
	}
	return w.unsupported("method", name)
}

func (w *rewriter) subscript(value string) string {
	bound := func() string {
		if w.peek() == ":" || w.peek() == "]" {
			return "none"
		}
		return w.expression()
	}
	bounds, helper := []string{bound()}, "|__item("
	for len(bounds) < 3 && w.accept(":") {
		bounds, helper = append(bounds, bound()), "|__slice("
	}
	w.expect("]")
	return value + helper + strings.Join(bounds, ", ") + ")"
}

func (w *rewriter) filters(value string) string {
	for {
		switch {
		case w.accept("|"):
			value = w.filter(value)
		case w.accept("is not"):
			value = "(not " + w.test(value) + ")"
		case w.accept("is"):
			value = w.test(value)
		default:
			return value
		}
	}
}

func (w *rewriter) filter(value string) string {
	switch name := w.name(); {
	case name == "default" || name == "d":
		return value + "|default(" + w.arguments("") + ")"
	case filters[name] != nil:
		return value + "|__" + name + "(" + w.arguments("") + ")"
	case slices.Contains(libraryFilters, name):
		return value + "|" + name + "(" + w.arguments("|__small") + ")|__made"
	default:
		return w.unsupported("filter", name)
	}
}

func (w *rewriter) test(value string) string {
	name := w.name()
	if name == "sequence" || name == "iterable" {
		return value + "|__iterable()"
	}
	arguments, next := w.arguments(""), w.peek()
	if arguments == "" && (isString(next) || isNumber(next) || next == "[" ||
		isName(next) && !slices.Contains([]string{"and", "or", "if", "else", "is"}, next)) {
		arguments = w.postfix(w.atom())
	}
	return "(" + value + " is " + name + "(" + arguments + "))|__made"
}

// unsupported fails only if it is reached: templates have branches that prism never takes.
func (w *rewriter) unsupported(kind, name string) string {
	w.arguments("")
	return w.constant(fmt.Sprintf("the %s %q is not supported", kind, name)) + "|__fail"
}
