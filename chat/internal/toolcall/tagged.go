package toolcall

import (
	"regexp"
	"slices"
	"strings"

	"prism/internal/jsonvalue"
	"prism/sample"
)

// A taggedForm writes each parameter between tags, as Qwen3.5 does:
//
//	<function=NAME>
//	<parameter=KEY>
//	VALUE
//	</parameter>
//	</function>
//
// It only looks like XML: nothing in it is escaped. Strings are written bare and other values as JSON, so
// only the tool's schema can tell "7" from 7.
type taggedForm struct {
	opening, afterName              string
	beforeKey, afterKey, afterValue string
	closing                         string
}

var qwenTags = taggedForm{
	opening:    "<function=",
	afterName:  ">\n",
	beforeKey:  "<parameter=",
	afterKey:   ">\n",
	afterValue: "\n</parameter>\n",
	closing:    "</function>",
}

func (f taggedForm) start() string { return f.opening }

func (f taggedForm) texts() []string {
	return []string{f.beforeKey, f.afterKey, f.afterValue, f.closing}
}

func (f taggedForm) write(call Call) string {
	var text strings.Builder
	text.WriteString(f.opening + call.Name + f.afterName)
	arguments, _ := jsonvalue.Parse([]byte(call.Arguments)) // A Call's are an object.
	for _, argument := range arguments.Children() {
		value := argument.String()
		if argument.Kind() == jsonvalue.String {
			value = argument.Text()
		}
		text.WriteString(f.beforeKey + argument.Key() + f.afterKey + value + f.afterValue)
	}
	return text.String() + f.closing
}

func (f taggedForm) grammar(b *builder, tool Tool) *sample.Grammar {
	described := parseSchema(tool.Parameters)
	var lists []*sample.Grammar
	for _, object := range described.objects {
		lists = append(lists, f.parameters(b, tool, object))
	}
	return sample.Sequence(
		b.literal(f.opening), sample.Text(tool.Name), b.literal(f.afterName),
		sample.Choice(lists...), b.literal(f.closing),
	)
}

// parameters matches those of one object, in the order of its schema.
func (f taggedForm) parameters(b *builder, tool Tool, object objectSchema) *sample.Grammar {
	parameter := func(key *sample.Grammar, value *jsonvalue.Value) *sample.Grammar {
		return sample.Sequence(
			b.literal(f.beforeKey), key, b.literal(f.afterKey), b.unquoted(tool, value, f.afterValue),
		)
	}
	var parts []*sample.Grammar
	for _, key := range object.keys() {
		part := parameter(sample.Text(key), object.property(key))
		if !object.requires(key) {
			part = optional(part)
		}
		parts = append(parts, part)
	}
	if object.isFreeForm() {
		parts = append(parts, anyNumberOf(parameter(anyKey(), object.others())))
	}
	return sample.Sequence(parts...)
}

// A taggedReading is the state of one call in a taggedForm.
type taggedReading struct {
	*Reader
	taggedForm
	described schema
	seen      map[string]bool
}

func (f taggedForm) read(r *Reader) bool {
	r.acceptTag(f.opening)
	if !r.setName(r.takeWord(f.afterName)) || !r.acceptTag(f.afterName) {
		return false
	}
	// Without a marker, the tag alone may be a mention.
	if r.place != AtMarker && !r.sees(f.beforeKey) && !r.sees(f.closing) {
		return false
	}
	r.commit()
	reading := taggedReading{Reader: r, taggedForm: f, seen: map[string]bool{}}
	if r.call.tool != nil {
		reading.described = parseSchema(r.call.tool.Parameters)
	}
	if !reading.readParameters() {
		return false
	}
	if !r.acceptTag(f.closing) {
		r.call.slipped = true
		return reading.seesBlockGoOn()
	}
	return true
}

func (t *taggedReading) readParameters() bool {
	if t.sees("{") {
		t.call.slipped = true
		return t.readArguments()
	}
	arguments := &t.call.arguments
	arguments.write("{")
	for t.sees(t.beforeKey) {
		key, ok := t.acceptKey()
		if !ok || t.seen[key] { // Which of two values is meant would be a guess.
			return false
		}
		if len(t.seen) > 0 {
			arguments.write(", ")
		}
		t.seen[key] = true
		arguments.write(jsonvalue.Quote(key) + ": ")
		if !t.readValue(key) {
			return false
		}
	}
	arguments.write("}")
	return true
}

func (t *taggedReading) acceptKey() (key string, ok bool) {
	if !t.acceptTag(t.beforeKey) {
		return "", false
	}
	key = t.takeWord(t.afterKey)
	return key, key != "" && t.acceptTag(t.afterKey)
}

// readValue passes a string on as it arrives. What may be of another type has to be whole first.
func (t *taggedReading) readValue(key string) bool {
	types := t.described.typesOf(key)
	if strings.HasSuffix(t.afterKey, "\n") {
		t.accept("\n")
	}
	arguments := &t.call.arguments
	onlyString := len(types) > 0 &&
		!slices.ContainsFunc(types, func(kind string) bool { return kind != "string" })
	if onlyString || !t.looksAhead(t.mayBeJSON) {
		arguments.write(`"`)
		if !t.readBare(arguments.writeEscaped) {
			return false
		}
		arguments.write(`"`)
		return true
	}
	var bare []byte
	if !t.readBare(func(char byte) { bare = append(bare, char) }) {
		return false
	}
	value := typedValue(string(bare), types)
	// A strict tool's grammar may have let 7 pass as a string, where it would not have as a number.
	if t.isStrict() && slices.Contains(types, "string") && !t.allows(key, value) {
		value = jsonvalue.Quote(string(bare))
	}
	arguments.write(value)
	return true
}

func (t *taggedReading) allows(key, value string) bool {
	return slices.ContainsFunc(t.described.objects, func(object objectSchema) bool {
		property := object.property(key)
		return property != nil && t.call.tool.takes(property.Pointer(), value)
	})
}

func (t *taggedReading) mayBeJSON() bool {
	t.takeAll(Blanks)
	return t.nextIsIn("[{-"+digits) || words[t.takeAll(letters)] != ""
}

// readBare hands over the bytes of a value, and reports whether it has an end.
func (t *taggedReading) readBare(keep func(byte)) bool {
	for t.peek() != endOfText {
		start := t.at
		if t.nextIsIn("\n<") && t.acceptValueEnd() {
			return true
		}
		t.at = start
		keep(t.take())
	}
	return false
}

// acceptValueEnd reports whether the value ends here. Since nothing is escaped, a tag ends it only if what
// follows is the rest of a call.
func (t *taggedReading) acceptValueEnd() bool {
	onNewLine := strings.HasPrefix(t.afterValue, "\n") && t.accept("\n")
	if t.peek() != '<' {
		return false
	}
	if t.acceptTag(t.afterValue) {
		return t.looksAhead(func() bool { return t.sees(t.beforeKey) || t.seesCallEnd() })
	}
	if t.isStrict() && t.isConfined() {
		return false // The grammar has seen to it that the closing tag is still to come.
	}
	lacksTag := t.looksAhead(func() bool {
		if t.acceptVisible(t.dialect.Close) {
			return onNewLine && (t.seesEnd() || t.sees(t.dialect.Open))
		}
		if t.sees(t.closing) {
			return t.seesCallEnd()
		}
		key, ok := t.acceptKey()
		return ok && onNewLine && !t.seen[key] && t.described.mayHave(key)
	})
	t.call.slipped = t.call.slipped || lacksTag
	return lacksTag
}

// seesCallEnd takes any closing tag of the call, and reports whether the call can be over.
func (t *taggedReading) seesCallEnd() bool {
	closed := t.acceptVisible(t.closing)
	return closed && t.place != AtMarker || t.seesBlockGoOn()
}

// seesBlockGoOn reports whether what is ahead can follow a call.
func (t *taggedReading) seesBlockGoOn() bool {
	return t.sees(t.dialect.Close) || t.sees(t.opening) || t.sees(t.dialect.Open) || t.seesEnd()
}

var wholeNumber = regexp.MustCompile(`^-?\d+(\.0+)?$`)

// typedValue returns bare text as JSON of one of the types, or failing that as a string.
func typedValue(text string, types []string) string {
	literal, ok := mend(text)
	value, err := jsonvalue.Parse([]byte(literal))
	if !ok || err != nil {
		return jsonvalue.Quote(text)
	}
	// Where a string would do, a list that needs mending, such as Python's, has two readings.
	mayBeString := len(types) == 0 || slices.Contains(types, "string")
	isContainer := value.Kind() == jsonvalue.Array || value.Kind() == jsonvalue.Object
	if mayBeString && isContainer && literal != strings.Trim(text, Blanks) {
		return jsonvalue.Quote(text)
	}
	fits := len(types) == 0 || slices.Contains(types, value.Kind().String())
	fitsAsInteger := slices.Contains(types, "integer") && wholeNumber.MatchString(literal)
	if fits || fitsAsInteger {
		return literal
	}
	return jsonvalue.Quote(text)
}
