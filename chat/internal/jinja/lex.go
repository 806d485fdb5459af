package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind uint8

const (
	endOfTemplate tokenKind = iota
	textToken               // between tags
	symbolToken             // an operator, a bracket, or one of {{ }} {% %}
	nameToken
	numberToken
	stringToken
)

type token struct {
	kind tokenKind
	text string // as written, but without a tag's whitespace sign
	line int
}

var (
	newlines  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	tagOpener = regexp.MustCompile(`\{[{%#][-+]?`)
	tagCloser = regexp.MustCompile(`^(?:-?\}\}|[-+]?%\})`)
	rawStart  = regexp.MustCompile(`^\s*raw\s*(?:-%\}\s*|%\})`)
	rawEnd    = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*([-+]?%\})`)
	digits    = regexp.MustCompile(`^\d+`)

	tokenPatterns = []struct {
		kind    tokenKind
		pattern *regexp.Regexp
	}{
		{nameToken, regexp.MustCompile(`^[\pL_][\pL\pN_]*`)},
		{symbolToken, regexp.MustCompile(`^(?:\*\*|//|[=!<>]=|[-+*/%~<>=|.,:()\[\]{}])`)},
		{stringToken, regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')`)},
		{numberToken, regexp.MustCompile(`^\d+(?:_\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?`)},
	}
)

// IsSpace is Python's str.isspace.
func IsSpace(char rune) bool { return unicode.IsSpace(char) || char >= 0x1c && char <= 0x1f }

type lexer struct {
	rest        string
	line        int
	atLineStart bool
	tokens      []token
}

// lex cuts a template into tokens. It applies Jinja2's whitespace rules, with trim_blocks and lstrip_blocks.
func lex(source string) []token {
	l := lexer{rest: strings.TrimSuffix(newlines.Replace(source), "\n"), line: 1, atLineStart: true}
	for {
		at := tagOpener.FindStringIndex(l.rest)
		if at == nil {
			l.text(len(l.rest), "")
			l.emit(endOfTemplate, "")
			return l.tokens
		}
		opener := l.rest[at[0]:at[1]]
		l.text(at[0], opener)
		l.take(len(opener))
		switch {
		case opener[1] == '#':
			l.comment()
		case opener[1] == '%' && rawStart.MatchString(l.rest):
			l.raw()
		default:
			l.tag(opener)
		}
	}
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind: kind, text: text, line: l.line})
}

func (l *lexer) take(length int) string {
	taken := l.rest[:length]
	l.rest = l.rest[length:]
	l.line += strings.Count(taken, "\n")
	if taken != "" {
		l.atLineStart = strings.HasSuffix(taken, "\n")
	}
	return taken
}

func (l *lexer) skipSpace() { l.take(len(l.rest) - len(strings.TrimLeftFunc(l.rest, IsSpace))) }

// text reads the text before a tag, less the whitespace that the tag's opener removes.
func (l *lexer) text(length int, opener string) {
	text := l.rest[:length]
	switch opener {
	case "{{-", "{%-", "{#-":
		text = strings.TrimRightFunc(text, IsSpace)
	case "{%", "{#": // lstrip_blocks
		lastLine := strings.LastIndexByte(text, '\n') + 1
		if (lastLine > 0 || l.atLineStart) && strings.TrimFunc(text[lastLine:], IsSpace) == "" {
			text = text[:lastLine]
		}
	}
	if text != "" {
		l.emit(textToken, text)
	}
	l.take(length)
}

// trimAfter skips the whitespace that a tag's closer removes.
func (l *lexer) trimAfter(closer string) {
	switch closer {
	case "-}}", "-%}", "-#}":
		l.skipSpace()
	case "%}", "#}": // trim_blocks
		if strings.HasPrefix(l.rest, "\n") {
			l.take(1)
		}
	}
}

func (l *lexer) comment() {
	comment, _, closed := strings.Cut(l.rest, "#}")
	if !closed {
		panic(abortAt(l.line, "the comment is not closed"))
	}
	closer := "#}"
	if strings.HasSuffix(comment, "-") || strings.HasSuffix(comment, "+") {
		closer = comment[len(comment)-1:] + closer
	}
	l.take(len(comment) + len("#}"))
	l.trimAfter(closer)
}

func (l *lexer) raw() {
	l.take(len(rawStart.FindString(l.rest)))
	end := rawEnd.FindStringSubmatch(l.rest)
	if end == nil {
		panic(abortAt(l.line, "the raw block is not closed"))
	}
	tag, opener, closer := end[0], end[1], end[2]
	l.text(strings.Index(l.rest, tag), opener)
	l.take(len(tag))
	l.trimAfter(closer)
}

// tag reads from just after an opener up to the text that follows the tag.
func (l *lexer) tag(opener string) {
	l.emit(symbolToken, opener[:2])
	openBraces := 0 // within a mapping, }} closes no tag
	for range maxTagTokens {
		l.skipSpace()
		if closer := tagCloser.FindString(l.rest); closer != "" && openBraces == 0 {
			l.emit(symbolToken, strings.TrimLeft(closer, "-+"))
			l.take(len(closer))
			l.trimAfter(closer)
			return
		}
		kind, text := l.next()
		l.emit(kind, text)
		l.take(len(text))
		switch text {
		case "{":
			openBraces++
		case "}":
			openBraces--
		}
	}
	panic(abortAt(l.line, "%w: a tag has over %d tokens", ErrLimit, maxTagTokens))
}

// next returns the token within a tag that the rest starts with.
func (l *lexer) next() (tokenKind, string) {
	for _, candidate := range tokenPatterns {
		text := candidate.pattern.FindString(l.rest)
		switch {
		case text == "":
			continue
		case candidate.kind == nameToken && len(text) > maxNameBytes:
			panic(abortAt(l.line, "%w: a name has over %d bytes", ErrLimit, maxNameBytes))
		case candidate.kind == numberToken && l.tokens[len(l.tokens)-1].text == ".":
			return numberToken, digits.FindString(text) // rows.0.1 holds no fraction
		}
		return candidate.kind, text
	}
	panic(abortAt(l.line, "expected the end of the tag, found %.20q", l.rest))
}

// unquote returns the value of a Python string literal.
func unquote(literal string) string {
	var value strings.Builder
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "\\\n"): // a continued line
			rest = rest[2:]
		case strings.HasPrefix(rest, `\'`), strings.HasPrefix(rest, `\"`): // Go allows only one of them
			value.WriteByte(rest[1])
			rest = rest[2:]
		default:
			char, _, tail, err := strconv.UnquoteChar(rest, 0)
			if err != nil { // Python keeps the backslash of an unknown escape.
				char = '\\'
				tail = rest[1:]
			}
			value.WriteRune(char)
			rest = tail
		}
	}
	return value.String()
}
