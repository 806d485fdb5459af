package template

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A segment is a run of text, or the tokens of one tag.
type segment struct {
	kind   byte // 0 for text, '{' for an expression, '%' for a statement
	text   string
	tokens []string
	line   int
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	tagEnd   = regexp.MustCompile(`^[-+]?[}%]\}`)
	token    = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+(?:\.\d+)?|[A-Za-z_]\w*|\*\*|//|[=!<>]=|[-+*/%~<>=|.,:()\[\]{}])`)
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// split cuts a template into segments and applies Jinja2's whitespace rules, with trim_blocks and
// lstrip_blocks. The library's own rules reach across neighbouring tags.
func split(source string) ([]segment, error) {
	var segments []segment
	rest := strings.TrimSuffix(newlines.Replace(source), "\n")
	line, atLineStart := 1, true
	for {
		at := tagStart.FindStringIndex(rest)
		if at == nil {
			return append(segments, segment{text: rest}), nil
		}
		opener := rest[at[0]:at[1]]
		segments = append(segments, segment{text: trimBefore(rest[:at[0]], opener, atLineStart)})
		line += strings.Count(rest[:at[0]], "\n")

		tokens, closer, after, err := scanTag(opener[1], rest[at[1]:])
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if opener[1] != '#' {
			segments = append(segments, segment{kind: opener[1], tokens: tokens, line: line})
		}
		after = trimAfter(after, closer)
		consumed := rest[at[1] : len(rest)-len(after)]
		line += strings.Count(consumed, "\n")
		rest, atLineStart = after, strings.HasSuffix(consumed, "\n")
	}
}

func trimBefore(text, opener string, atLineStart bool) string {
	switch opener {
	case "{{-", "{%-", "{#-":
		return strings.TrimRightFunc(text, IsSpace)
	case "{%", "{#":
		start := strings.LastIndexByte(text, '\n') + 1
		if (start > 0 || atLineStart) && strings.TrimFunc(text[start:], IsSpace) == "" {
			return text[:start]
		}
	}
	return text
}

func trimAfter(text, closer string) string {
	switch closer {
	case "-}}", "-%}", "-#}":
		return strings.TrimLeftFunc(text, IsSpace)
	case "%}", "#}":
		return strings.TrimPrefix(text, "\n")
	}
	return text
}

// scanTag reads a tag from just after its opener.
func scanTag(kind byte, rest string) (tokens []string, closer, after string, err error) {
	if kind == '#' {
		comment, after, closed := strings.Cut(rest, "#}")
		if !closed {
			return nil, "", "", fmt.Errorf("the comment is not closed")
		}
		if strings.HasSuffix(comment, "-") || strings.HasSuffix(comment, "+") {
			return nil, comment[len(comment)-1:] + "#}", after, nil
		}
		return nil, "#}", after, nil
	}
	for braces := 0; len(tokens) <= maxTagTokens; {
		rest = strings.TrimLeftFunc(rest, IsSpace)
		if closer := tagEnd.FindString(rest); closer != "" && braces == 0 {
			return tokens, closer, rest[len(closer):], nil
		}
		next := token.FindString(rest)
		switch next {
		case "":
			return nil, "", "", fmt.Errorf("expected the end of the tag, found %.20q", rest)
		case "{":
			braces++
		case "}":
			braces--
		}
		tokens, rest = append(tokens, next), rest[len(next):]
	}
	return nil, "", "", fmt.Errorf("%w: a tag has over %d tokens", ErrLimit, maxTagTokens)
}

// unquote returns the value of a Python string literal.
func unquote(literal string) string {
	var value strings.Builder
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		if len(rest) > 1 && rest[0] == '\\' && strings.IndexByte("'\"\n", rest[1]) >= 0 {
			value.WriteString(strings.TrimPrefix(rest[1:2], "\n"))
			rest = rest[2:]
			continue
		}
		char, _, tail, err := strconv.UnquoteChar(rest, 0)
		if err != nil { // Python keeps the backslash of an unknown escape.
			char, tail = '\\', rest[1:]
		}
		value.WriteRune(char)
		rest = tail
	}
	return value.String()
}
