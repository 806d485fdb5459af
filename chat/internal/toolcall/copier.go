package toolcall

import (
	"encoding/json"
	"strings"

	"prism/internal/jsonvalue"
)

// MaxDepth is how deep arguments may nest.
const MaxDepth = 64

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
)

// words are the literals of JSON, and of Python, in which some templates write earlier calls.
var words = map[string]string{
	"true": "true", "false": "false", "null": "null",
	"True": "true", "False": "false", "None": "null",
}

// A copier copies JSON as it arrives, byte for byte. It also mends the slips that have only one reading:
// Python's quotes and words, bare keys, raw control characters in a string, a comma before a closing
// bracket, and the doubled braces of a format string. Each method reports whether it found its value.
type copier struct {
	in     *input
	out    []byte
	mended bool
}

// mend returns a text that is one value as JSON.
func mend(text string) (string, bool) {
	c := copier{in: &input{text: []byte(text)}}
	c.in.takeAll(Blanks)
	ok := c.value(0) && c.in.seesEnd()
	return string(c.out), ok
}

// Arguments returns the object that the arguments of an earlier call spell, even if they were encoded twice.
// It reports false for any others, such as those of a call that was cut off.
func Arguments(text string) (object string, ok bool) {
	if isBlank(text) {
		return "{}", true
	}
	text, ok = mend(text)
	if !ok {
		return "", false
	}
	value, err := jsonvalue.Parse([]byte(text))
	switch {
	case err != nil:
		return "", false
	case value.Kind() == jsonvalue.String:
		return Arguments(value.Text())
	case value.Kind() == jsonvalue.Null:
		return "{}", true
	}
	return text, value.Kind() == jsonvalue.Object
}

func (c *copier) write(text string) { c.out = append(c.out, text...) }

// writeEscaped writes a byte of a string's content.
func (c *copier) writeEscaped(char byte) {
	if char >= ' ' && char != '"' && char != '\\' {
		c.out = append(c.out, char)
		return
	}
	quoted := jsonvalue.Quote(string(rune(char)))
	c.write(quoted[1 : len(quoted)-1])
}

func (c *copier) blanks() { c.write(c.in.takeAll(Blanks)) }

// value copies a value that lies within depth arrays and objects.
func (c *copier) value(depth int) bool {
	switch {
	case c.in.nextIsIn(`"'`):
		return c.string()
	case c.in.nextIsIn("-" + digits):
		number := c.in.takeAll("+-.eE" + digits)
		c.write(number)
		return json.Valid([]byte(number))
	case depth < MaxDepth && c.in.accept("["):
		return c.items("[", "]", func() bool { return c.value(depth + 1) })
	case depth < MaxDepth && c.in.accept("{"):
		doubled := c.in.accept("{")
		c.mended = c.mended || doubled
		closed := c.items("{", "}", func() bool { return c.member(depth + 1) })
		return closed && (!doubled || c.in.accept("}"))
	}
	word := c.in.takeAll(letters)
	c.mended = c.mended || words[word] != word
	c.write(words[word])
	return words[word] != ""
}

// items copies an array or an object whose opening bracket has been taken.
func (c *copier) items(opening, closing string, item func() bool) bool {
	c.write(opening)
	c.blanks()
	for !c.in.accept(closing) {
		if !item() {
			return false
		}
		c.blanks()
		switch {
		case c.in.sees(closing):
		case !c.in.accept(","):
			return false
		case c.in.sees(closing):
			c.mended = true
		default:
			c.write(",")
		}
		c.blanks()
	}
	c.write(closing)
	return true
}

func (c *copier) member(depth int) bool {
	if !c.key() {
		return false
	}
	c.blanks()
	if !c.in.accept(":") {
		return false
	}
	c.write(":")
	c.blanks()
	return c.value(depth)
}

func (c *copier) key() bool {
	if c.in.nextIsIn(letters) {
		c.mended = true
		c.write(jsonvalue.Quote(c.in.takeAll(letters + digits)))
		return true
	}
	return c.in.nextIsIn(`"'`) && c.string()
}

func (c *copier) string() bool {
	quote := c.in.take()
	c.mended = c.mended || quote != '"'
	c.write(`"`)
	for c.in.peek() != endOfText {
		switch char := c.in.take(); char {
		case quote:
			c.write(`"`)
			return true
		case '\\':
			if !c.escape() {
				return false
			}
		default:
			c.mended = c.mended || char < ' '
			c.writeEscaped(char)
		}
	}
	return false
}

// escape copies what follows a backslash. An unknown one is no slip to mend: in C:\new\dir, the \d shows
// that the \n was not meant as a new line.
func (c *copier) escape() bool {
	switch {
	case c.in.accept("'"):
		c.mended = true
		c.write("'")
	case c.in.nextIsIn(`"\/bfnrtu`): // The digits of \u are checked with the finished arguments.
		c.out = append(c.out, '\\', c.in.take())
	default:
		return false
	}
	return true
}

// content returns the text of the JSON string that has been copied.
func (c *copier) content() (text string, ok bool) {
	isString := strings.HasPrefix(string(c.out), `"`)
	ok = isString && jsonvalue.CheckText(c.out) == nil && json.Unmarshal(c.out, &text) == nil
	return text, ok
}
