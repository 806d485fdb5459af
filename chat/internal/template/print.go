package template

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// Mark and MarkEscape are Unicode noncharacters that no filter escapes, so a caller can follow its own
// text through a template.
const (
	Mark       = '\ufdd0'
	MarkEscape = '\ufdd1'
)

// A printer writes values as Python's repr or json.dumps does.
type printer struct {
	run *run
	out strings.Builder

	json, asciiOnly, sortKeys bool
	comma, colon              string
	newline, indent           string
}

// str is Python's str.
func (r *run) str(v jinja.Value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	}
	p := printer{run: r, comma: ", ", colon: ": "}
	p.value(v, 0)
	return p.out.String()
}

func (r *run) tojson(c call) jinja.Value {
	p := printer{
		run: r, json: true, comma: ", ", colon: ": ",
		asciiOnly: c.arg(1, "ensure_ascii").IsTruthy(), sortKeys: c.arg(4, "sort_keys").IsTruthy(),
	}
	if indent := c.arg(2, "indent"); !indent.IsNone() {
		p.comma, p.newline, p.indent = ",", "\n", r.padding(indent)
	}
	if separators := c.arg(3, "separators"); !separators.IsNone() {
		p.comma, p.colon = separators.AsList().Get(0).AsString(), separators.AsList().Get(1).AsString()
	}
	p.value(c.args[0], 0)
	return jinja.NewString(p.out.String())
}

func (p *printer) write(text string) {
	p.run.spend(len(text))
	p.out.WriteString(text)
}

var jsonWords = map[string]string{"True": "true", "False": "false", "None": "null", "inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}

func (p *printer) value(v jinja.Value, depth int) {
	switch {
	case v.IsString():
		p.quoted(v.AsString())
	case v.IsList():
		items := v.AsList().Items
		p.container("[]", len(items), depth, func(i int) { p.value(items[i], depth+1) })
	case v.IsDict():
		keys := v.AsDict().Keys
		if p.sortKeys {
			keys = slices.Sorted(slices.Values(keys))
		}
		p.container("{}", len(keys), depth, func(i int) {
			p.quoted(keys[i])
			p.write(p.colon)
			p.value(v.AsDict().Data[keys[i]], depth+1)
		})
	default:
		word := scalar(v)
		if p.json && jsonWords[word] != "" {
			word = jsonWords[word]
		}
		p.write(word)
	}
}

func (p *printer) container(brackets string, length, depth int, element func(int)) {
	startLine := func(depth int) {
		p.write(p.newline)
		for range depth {
			p.write(p.indent)
		}
	}
	p.write(brackets[:1])
	for i := range length {
		if i > 0 {
			p.write(p.comma)
		}
		startLine(depth + 1)
		element(i)
	}
	if length > 0 {
		startLine(depth)
	}
	p.write(brackets[1:])
}

func scalar(v jinja.Value) string {
	switch {
	case v.IsInt():
		return strconv.FormatInt(v.AsInt(), 10)
	case v.IsFloat():
		return formatFloat(v.AsFloat())
	case v.IsBool() && v.AsBool():
		return "True"
	case v.IsBool():
		return "False"
	case v.IsCallable():
		return v.AsCallable().Name
	}
	return "None"
}

func formatFloat(f float64) string {
	if magnitude := math.Abs(f); f != 0 && !(magnitude >= 1e-4 && magnitude < 1e16) {
		return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(f, 'e', -1, 64)), "+")
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func (p *printer) quoted(text string) {
	quote := '"'
	if !p.json && (!strings.Contains(text, "'") || strings.Contains(text, `"`)) {
		quote = '\''
	}
	p.run.spend(len(text) + 2)
	p.out.WriteRune(quote)
	for _, char := range text {
		if escape := p.escape(char, quote); escape != "" {
			p.write(escape)
		} else {
			p.out.WriteRune(char)
		}
	}
	p.out.WriteRune(quote)
}

// escape returns the escape sequence for char, or "" if it stands for itself.
func (p *printer) escape(char, quote rune) string {
	switch {
	case char == quote || char == '\\':
		return `\` + string(char)
	case char >= ' ' && char <= '~' || char == Mark || char == MarkEscape:
		return ""
	case char == '\n' || char == '\r' || char == '\t' || p.json && (char == '\b' || char == '\f'):
		return strings.Trim(strconv.QuoteRune(char), "'")
	case p.json && char >= ' ' && !p.asciiOnly || !p.json && unicode.IsPrint(char):
		return ""
	case p.json && char > 0xffff:
		high, low := utf16.EncodeRune(char)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	case char > 0xffff:
		return fmt.Sprintf(`\U%08x`, char)
	case char > 0xff || p.json:
		return fmt.Sprintf(`\u%04x`, char)
	}
	return fmt.Sprintf(`\x%02x`, char)
}
