package jinja

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A style makes a printer write as Python's repr or as its json.dumps does.
type style struct {
	isJSON, asciiOnly, sortsKeys bool
	comma, colon                 string
	newline, indent              string
}

var reprStyle = style{comma: ", ", colon: ": "}

// str is Python's str.
func (r *run) str(v Value) string {
	if text, ok := asText(v); ok {
		return text
	}
	if is[undefined](v) {
		return ""
	}
	return r.print(v, reprStyle)
}

// toJSON is transformers' filter, which unlike Jinja2's keeps keys in order and leaves HTML alone.
func toJSON(r *run, input Value, args arguments) Value {
	s := style{
		isJSON:    true,
		asciiOnly: args.flag(0, "ensure_ascii"),
		sortsKeys: args.flag(3, "sort_keys"),
		comma:     ", ",
		colon:     ": ",
	}
	if indent := args.get(1, "indent", nil); indent != nil {
		s.comma = ","
		s.newline = "\n"
		s.indent = r.padding(indent)
	}
	if separators := args.get(2, "separators", nil); separators != nil {
		s.comma = r.text(r.index(separators, 0))
		s.colon = r.text(r.index(separators, 1))
	}
	return r.print(input, s)
}

type printer struct {
	style
	run   *run
	out   strings.Builder
	level int // of indentation
}

func (r *run) print(v Value, s style) string {
	p := printer{style: s, run: r}
	p.value(v)
	return p.out.String()
}

func (p *printer) write(text string) {
	p.run.allocate(2, len(text)) // A Builder has room to spare.
	p.out.WriteString(text)
}

func (p *printer) value(v Value) {
	p.run.enter()
	defer p.run.leave()
	switch v := v.(type) {
	case string, markup:
		p.quoted(p.run.text(v))
	case []Value:
		p.container("[", "]", len(v), func(i int) { p.value(v[i]) })
	case tuple:
		p.tuple(v)
	case *Dict:
		p.dict(v)
	default:
		p.write(p.scalar(v))
	}
}

func (p *printer) tuple(items tuple) {
	if p.isJSON {
		p.value([]Value(items))
		return
	}
	closer := ")"
	if len(items) == 1 {
		closer = ",)"
	}
	p.container("(", closer, len(items), func(i int) { p.value(items[i]) })
}

func (p *printer) dict(d *Dict) {
	entries := d.entries
	if p.sortsKeys {
		p.run.allocate(len(entries), valueBytes)
		entries = slices.SortedFunc(slices.Values(entries), func(a, b entry) int {
			return p.run.compare(a.key, b.key)
		})
	}
	p.container("{", "}", len(entries), func(i int) {
		if key := entries[i].key; p.isJSON && !is[string](key) {
			p.quoted(p.scalar(key))
		} else {
			p.value(key)
		}
		p.write(p.colon)
		p.value(entries[i].value)
	})
}

func (p *printer) container(opener, closer string, length int, element func(int)) {
	p.write(opener)
	p.level++
	for i := range length {
		if i > 0 {
			p.write(p.comma)
		}
		p.startLine()
		element(i)
	}
	p.level--
	if length > 0 {
		p.startLine()
	}
	p.write(closer)
}

func (p *printer) startLine() {
	if p.newline == "" {
		return
	}
	p.write(p.newline)
	for range p.level {
		p.write(p.indent)
	}
}

var jsonWords = map[string]string{
	"True": "true", "False": "false", "None": "null", "inf": "Infinity", "-inf": "-Infinity", "nan": "NaN",
}

func (p *printer) scalar(v Value) string {
	var word string
	switch v := v.(type) {
	case int:
		return strconv.Itoa(v)
	case bigInteger:
		return string(v)
	case float64:
		word = formatFloat(v)
	case bool:
		word = "False"
		if v {
			word = "True"
		}
	case nil:
		word = "None"
	default:
		return p.opaque(v)
	}
	if p.isJSON {
		return cmp.Or(jsonWords[word], word)
	}
	return word
}

// opaque stands for a value that is not data. Python would print its address.
func (p *printer) opaque(v Value) string {
	switch {
	case p.isJSON:
		panic(p.run.wrongType("something that JSON can hold", v))
	case is[undefined](v):
		return "Undefined"
	default:
		return "<" + describe(v) + ">"
	}
}

func formatFloat(f float64) string {
	magnitude := math.Abs(f)
	hasPlainForm := f == 0 || magnitude >= 1e-4 && magnitude < 1e16
	if !hasPlainForm { // also inf and nan
		return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(f, 'e', -1, 64)), "+")
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func (p *printer) quoted(text string) {
	p.run.decode(text)
	quote := '"'
	if !p.isJSON && (!strings.Contains(text, "'") || strings.Contains(text, `"`)) {
		quote = '\''
	}
	p.write(string(quote))
	written := 0
	for i, char := range text {
		if p.standsForItself(char, quote) {
			continue
		}
		p.write(text[written:i])
		p.write(p.escapeSequence(char))
		_, size := utf8.DecodeRuneInString(text[i:])
		written = i + size
	}
	p.write(text[written:])
	p.write(string(quote))
}

func (p *printer) standsForItself(char, quote rune) bool {
	switch {
	case char < ' ' || char == quote || char == '\\':
		return false
	case char <= '~' || char == Guard || char == GuardEscape:
		return true
	case p.isJSON:
		return !p.asciiOnly
	default:
		return unicode.IsPrint(char)
	}
}

func (p *printer) escapeSequence(char rune) string {
	switch {
	case char == '"' || char == '\'' || char == '\\':
		return `\` + string(char)
	case char == '\n' || char == '\r' || char == '\t' || p.isJSON && (char == '\b' || char == '\f'):
		return strings.Trim(strconv.QuoteRune(char), "'")
	case char > 0xffff && p.isJSON:
		high, low := utf16.EncodeRune(char)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	case char > 0xffff:
		return fmt.Sprintf(`\U%08x`, char)
	case char > 0xff || p.isJSON:
		return fmt.Sprintf(`\u%04x`, char)
	default:
		return fmt.Sprintf(`\x%02x`, char)
	}
}
