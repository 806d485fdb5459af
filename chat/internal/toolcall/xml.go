package toolcall

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"prism/internal/jsonvalue"
	"prism/sample"
)

// XML is the dialect of Qwen3.5. It only looks like XML: nothing in it is escaped. Strings are written bare
// and other values as JSON, so only the tool's schema can tell "7" from 7.
//
//	<tool_call>
//	<function=NAME>
//	<parameter=KEY>
//	VALUE
//	</parameter>
//	</function>
//	</tool_call>
type XML struct{}

const (
	functionOpen   = "<function="
	functionClose  = "</function>"
	parameterOpen  = "<parameter="
	parameterClose = "</parameter>"
	valueEnd       = "\n" + parameterClose + "\n"
)

// Detect implements [Dialect].
func (XML) Detect(template string) bool {
	return strings.Contains(template, tagOpen) && strings.Contains(template, functionOpen)
}

// Markers implements [Dialect].
func (XML) Markers() (opening, closing string) { return tagOpen, tagClose }

// Prefix implements [Dialect].
func (XML) Prefix() string { return functionOpen }

// NewScanner implements [Dialect].
func (XML) NewScanner() Scanner { return xmlScanner{} }

// An xmlScanner lets a call end only after a closing tag. Models sometimes leave out the function's.
type xmlScanner struct{}

func (xmlScanner) MayEnd(body string) bool {
	body = strings.TrimRight(body, Blanks)
	return strings.HasSuffix(body, functionClose) || strings.HasSuffix(body, parameterClose)
}

// Parse implements [Dialect].
func (XML) Parse(body string, tools []Tool) (Call, bool) {
	body = strings.TrimSuffix(strings.TrimPrefix(body, functionOpen), functionClose)
	name, parameters, ok := strings.Cut(body, ">")
	if !ok || strings.ContainsAny(name, "<\n") {
		return Call{}, false
	}
	name = strings.TrimSpace(name)
	var described schema
	if i := slices.IndexFunc(tools, func(tool Tool) bool { return tool.Name == name }); i >= 0 {
		described = parseSchema(tools[i].Parameters)
	}

	var members []string
	for _, parameter := range splitParameters(parameters, described) {
		value := typedValue(bareValue(parameter.text), described.typesOf(parameter.key))
		members = append(members, jsonvalue.Quote(parameter.key)+": "+value)
	}
	return Call{Name: name, Arguments: "{" + strings.Join(members, ", ") + "}"}, true
}

// An xmlParameter is a key and all the text from its opening tag to the next parameter's.
type xmlParameter struct{ key, text string }

var parameterTag = regexp.MustCompile(parameterOpen + `([^<>\n]*)>`)

func splitParameters(text string, described schema) []xmlParameter {
	var parameters []xmlParameter
	seen := map[string]bool{}
	valueStart := 0
	for _, match := range parameterTag.FindAllStringSubmatchIndex(text, -1) {
		key := strings.TrimSpace(text[match[2]:match[3]])
		if len(parameters) > 0 {
			previous := text[valueStart:match[0]]
			closed := strings.HasSuffix(strings.TrimSpace(previous), parameterClose)
			// After an unclosed value, a tag is part of that value unless it looks like the next parameter.
			plausible := strings.HasSuffix(previous, "\n") && !seen[key] && described.mayHave(key)
			if !closed && !plausible {
				continue
			}
			parameters[len(parameters)-1].text = previous
		}
		valueStart = match[1]
		seen[key] = true
		parameters = append(parameters, xmlParameter{key: key, text: text[valueStart:]})
	}
	return parameters
}

// bareValue strips the closing tag, and the one newline that sets the value off on each side.
func bareValue(text string) string {
	if value, closed := strings.CutSuffix(strings.TrimRight(text, Blanks), parameterClose); closed {
		text = value
	}
	return strings.TrimSuffix(strings.TrimPrefix(text, "\n"), "\n")
}

var (
	// The template writes earlier calls' values as Python does, and the model follows it.
	pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}
	wholeNumber = regexp.MustCompile(`^-?\d+(\.0+)?$`)
)

// typedValue returns bare text as JSON of one of the types, or failing that as a string.
func typedValue(text string, types []string) string {
	literal := strings.TrimSpace(text)
	if word, ok := pythonWords[literal]; ok {
		literal = word
	}
	value, err := jsonvalue.Parse([]byte(literal))
	if err != nil || value.Kind() == jsonvalue.String { // Quotation marks belong to a bare string.
		return jsonvalue.Quote(text)
	}
	fits := len(types) == 0 || slices.Contains(types, value.Kind().String())
	fitsAsInteger := slices.Contains(types, "integer") && wholeNumber.MatchString(literal)
	if fits || fitsAsInteger {
		return literal
	}
	return jsonvalue.Quote(text)
}

// anyValue is made once, since it is large and a request may need it thousands of times.
var anyValue = sync.OnceValue(func() *sample.Grammar { return sample.TextUntil(valueEnd) })

// Grammar implements [Dialect].
func (XML) Grammar(tool Tool, schemas *Schemas) (*sample.Grammar, error) {
	described := parseSchema(tool.Parameters)
	if keyword := described.unenforced(); keyword != "" && tool.Strict {
		return nil, fmt.Errorf("%w: %s does not apply to this model's arguments as a whole; "+
			"list them in properties", sample.ErrGrammar, keyword)
	}
	parts := []*sample.Grammar{sample.Text("\n" + functionOpen + tool.Name + ">\n")}
	if described.isFreeForm() {
		key, err := sample.GBNF(`root ::= [^<>\n]+`)
		if err != nil {
			return nil, err
		}
		parts = append(parts, anyNumberOf(sample.Text(parameterOpen), key, sample.Text(">\n"), anyValue()))
	}
	for _, property := range described.properties() {
		key := property.Key()
		value, err := schemas.part(tool, property.Pointer())
		if err == nil {
			value, err = valueGrammar(value, described, key)
		}
		if err != nil && tool.Strict {
			return nil, fmt.Errorf("parameter %.40q: %w", key, err)
		}
		if err != nil {
			value = anyValue()
		}
		parameter := sample.Sequence(sample.Text(parameterOpen+key+">\n"), value)
		if !described.requires(key) {
			parameter = sample.Repeat(parameter, 0, 1)
		}
		parts = append(parts, parameter)
	}
	parts = append(parts, sample.Text(functionClose+"\n"))
	return sample.Sequence(parts...), nil
}

// valueGrammar matches a parameter's value and closing tag, given the grammar of that value as JSON.
func valueGrammar(asJSON *sample.Grammar, described schema, key string) (*sample.Grammar, error) {
	if types := described.typesOf(key); len(types) > 0 && !slices.Contains(types, "string") {
		return sample.Sequence(asJSON, sample.Text(valueEnd)), nil
	}
	alternatives := described.alternatives(key)
	for _, node := range alternatives {
		if keyword := firstKeyword(node, "minLength", "maxLength", "pattern", "format"); keyword != "" {
			return nil, fmt.Errorf("%w: %s does not apply to this model's unquoted strings",
				sample.ErrGrammar, keyword)
		}
	}
	var choices []*sample.Grammar
	for _, node := range alternatives {
		listed := literals(node)
		if len(listed) == 0 && declares(node, "string") {
			return anyValue(), nil
		}
		for _, literal := range listed {
			if literal.Kind() == jsonvalue.String {
				choices = append(choices, sample.Text(literal.Text()+valueEnd))
			}
		}
	}
	if len(choices) == 0 {
		return anyValue(), nil
	}
	if slices.ContainsFunc(alternatives, allowsNull) {
		choices = append(choices, sample.Text("null"+valueEnd), sample.Text("None"+valueEnd))
	}
	return sample.Choice(choices...), nil
}
