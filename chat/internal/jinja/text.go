package jinja

import (
	"html"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The filters on text. Most are methods of strings too.

// join writes items as str does, with a separator between them.
func (r *run) join(items []Value, separator string) string {
	start := len(r.output)
	for i, item := range items {
		r.step(1)
		if i > 0 {
			r.write(separator)
		}
		r.write(r.str(item))
	}
	return r.takeOutput(start)
}

// joinParts is join without a separator. Some templates build their whole result by ns.out = ns.out + x,
// which would cost the square of its length if each of those made a copy.
func (r *run) joinParts(parts []Value) string {
	const minAccumulated = 1024
	head, _ := parts[0].(string)
	if len(head) < max(minAccumulated, r.accumulated.Len()) {
		return r.join(parts, "")
	}
	tail := r.join(parts[1:], "")
	if tail == "" {
		return head
	}
	// This compares no bytes when the two share them. A Builder never changes a string that it gave out.
	if head != r.accumulated.String() {
		r.allocate(1, len(head)+len(tail))
		r.accumulated.Reset()
		r.accumulated.Grow(len(head) + len(tail))
		r.accumulated.WriteString(head)
	} else if r.accumulated.Len()+len(tail) > r.accumulated.Cap() {
		r.allocate(1, 2*r.accumulated.Cap()+len(tail))
		r.accumulated.Grow(len(tail))
	}
	r.accumulated.WriteString(tail)
	return r.accumulated.String()
}

func toText(r *run, input Value, _ arguments) Value {
	if is[markup](input) {
		return input
	}
	return r.str(input)
}

func safe(r *run, input Value, _ arguments) Value { return markup(r.str(input)) }

func escape(r *run, input Value, _ arguments) Value { return r.escape(input) }

func (r *run) escape(v Value) markup {
	if already, ok := v.(markup); ok {
		return already
	}
	text := r.str(v)
	const maxGrowth = len("&amp;") - 1
	r.decode(text)
	r.allocate(1, len(text))
	for _, char := range []string{"&", "<", ">", `"`, "'"} {
		r.allocate(strings.Count(text, char), maxGrowth)
	}
	return markup(html.EscapeString(text))
}

// mapChars converts each character of a value's text, given the one before it. Before the first is a space.
func (r *run) mapChars(v Value, convert func(previous, char rune) rune) string {
	text := r.str(v)
	r.allocate(1, len(text))
	var out strings.Builder
	out.Grow(len(text))
	previous := ' '
	for _, char := range text {
		r.step(1)
		out.WriteRune(convert(previous, char))
		previous = char
	}
	return out.String()
}

func lower(r *run, input Value, _ arguments) Value {
	return r.mapChars(input, func(_, char rune) rune { return unicode.ToLower(char) })
}

func upper(r *run, input Value, _ arguments) Value {
	return r.mapChars(input, func(_, char rune) rune { return unicode.ToUpper(char) })
}

func capitalize(r *run, input Value, _ arguments) Value {
	isFirst := true
	return r.title(input, func(rune) bool {
		wasFirst := isFirst
		isFirst = false
		return wasFirst
	})
}

// titleFilter and titleMethod disagree on where a word starts: "It's" against "It'S".
func titleFilter(r *run, input Value, _ arguments) Value {
	return r.title(input, func(char rune) bool {
		return IsSpace(char) || strings.ContainsRune("-({[<", char)
	})
}

func titleMethod(r *run, input Value, _ arguments) Value {
	return r.title(input, func(char rune) bool { return !unicode.IsUpper(char) && !unicode.IsLower(char) })
}

func (r *run) title(v Value, precedesWord func(rune) bool) string {
	return r.mapChars(v, func(previous, char rune) rune {
		if precedesWord(previous) {
			return unicode.ToTitle(char)
		}
		return unicode.ToLower(char)
	})
}

// stripWith returns strip, lstrip or rstrip.
func stripWith(trim func(string, func(rune) bool) string) filter {
	return func(r *run, input Value, args arguments) Value {
		chars := args.get(0, "chars", nil)
		stripped := trim(r.str(input), func(char rune) bool {
			if chars == nil {
				r.step(1)
				return IsSpace(char)
			}
			r.decode(r.text(chars))
			return strings.ContainsRune(r.text(chars), char)
		})
		if is[markup](input) {
			return markup(stripped)
		}
		return stripped
	}
}

func replace(r *run, input Value, args arguments) Value {
	if len(args.positional)+len(args.named) < 2 {
		panic(r.failure("replace needs the old text and the new"))
	}
	text := r.str(input)
	old := r.str(args.get(0, "old", nil))
	replacement := r.str(args.get(1, "new", nil))
	count := r.occurrences(text, old, args.get(2, "count", nil))
	if count == 0 {
		return text
	}
	r.allocate(1, len(text))
	r.allocate(count, len(replacement))
	return strings.Replace(text, old, replacement, count)
}

// occurrences counts part in text, up to limit unless that is none or negative.
func (r *run) occurrences(text, part string, limit Value) int {
	r.search(text, part)
	count := strings.Count(text, part)
	r.step(count)
	if limit != nil && r.integer(limit) >= 0 {
		return min(count, r.integer(limit))
	}
	return count
}

func indent(r *run, input Value, args arguments) Value {
	padding := r.padding(args.get(0, "width", 4))
	indentsFirst := args.flag(1, "first")
	indentsBlank := args.flag(2, "blank")
	start := len(r.output)
	if indentsFirst {
		r.write(padding)
	}
	// The added break keeps a last line that is empty.
	lines := r.lines(r.join([]Value{r.text(input), "\n"}, ""))
	r.write(r.text(lines[0]))
	for _, line := range lines[1:] {
		r.write("\n")
		if line != "" || indentsBlank {
			r.write(padding)
		}
		r.write(r.text(line))
	}
	return r.takeOutput(start)
}

// padding returns an indentation given as a string or as a number of spaces.
func (r *run) padding(width Value) string {
	if text, ok := asText(width); ok {
		return text
	}
	return r.repeatText(" ", r.integer(width))
}

// lines is Python's str.splitlines.
func (r *run) lines(text string) []Value {
	r.step(len(text))
	lines := r.newList(0)
	for text != "" {
		r.allocate(1, valueBytes)
		end := strings.IndexAny(text, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, text)
		}
		lines = append(lines, text[:end])
		_, size := utf8.DecodeRuneInString(text[end:])
		if strings.HasPrefix(text[end:], "\r\n") {
			size = 2
		}
		text = text[end+size:]
	}
	return lines
}
