package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"prism/sample"
)

// These are large, and a request may need them thousands of times.
var (
	anyObject = sync.OnceValue(sample.JSONObject)
	anyValue  = sync.OnceValue(func() *sample.Grammar { return sample.TextUntil(valueEnd) })
)

// grammar returns the form that the answer must have, tool calls included, or nil if it is free.
func (f *format) grammar(o Options) (*sample.Grammar, error) {
	tools := o.callable()
	strict := slices.ContainsFunc(tools, func(t Tool) bool { return t.Strict })
	if len(tools) == 0 || !o.ToolChoice.forced() && !strict && o.Grammar == nil {
		return o.Grammar, nil
	}
	calls, err := f.callsGrammar(tools)
	switch {
	case err != nil || o.ToolChoice.forced():
		return calls, err
	case o.Grammar != nil:
		return sample.Choice(o.Grammar, calls), nil
	}
	// A grammar's characters never match a special token, so the prose ends at the first <tool_call>.
	prose, err := sample.GBNF("root ::= .*")
	if err != nil {
		return nil, err
	}
	return sample.Sequence(prose, sample.Repeat(calls, 0, 1)), nil
}

// callsGrammar matches one or more calls, laid out as the template does.
func (f *format) callsGrammar(tools []Tool) (*sample.Grammar, error) {
	body := jsonCallGrammar
	if f.calls == xmlCalls {
		body = xmlCallGrammar
	}
	var schemas toolSchemas
	bodies := make([]*sample.Grammar, len(tools))
	for i, tool := range tools {
		var err error
		if bodies[i], err = body(&schemas, tool); err != nil {
			return nil, fmt.Errorf("tool %.40q: %w", tool.Name, err)
		}
	}
	call := sample.Sequence(f.marker(callOpen), sample.Choice(bodies...), f.marker(callClose))
	return sample.Sequence(call, sample.Repeat(sample.Sequence(sample.Text("\n"), call), 0, -1)), nil
}

func (f *format) marker(spelling string) *sample.Grammar {
	if id, ok := f.tokenizer.Lookup(spelling); ok {
		return sample.Token(id)
	}
	return sample.Text(spelling)
}

// toolSchemas makes grammars for the arguments of one request's tools.
type toolSchemas struct {
	sample.Schemas
	restarts int
}

func (s *toolSchemas) part(tool Tool, pointer string) (*sample.Grammar, error) {
	if len(tool.Parameters) == 0 {
		return sample.Text("{}"), nil
	}
	grammar, err := s.Part(tool.Parameters, pointer)
	// An error is final for a Schemas, but must not leave the other tools unconstrained. A new one has a new
	// size budget, so their number is bounded.
	const maxRestarts = 32
	if _, ok := errors.AsType[*sample.KeywordError](err); ok && s.restarts < maxRestarts {
		*s = toolSchemas{restarts: s.restarts + 1}
	}
	return grammar, err
}

func jsonCallGrammar(schemas *toolSchemas, tool Tool) (*sample.Grammar, error) {
	arguments, err := schemas.part(tool, "")
	if err != nil && tool.Strict {
		return nil, err
	}
	if err != nil || string(tool.Parameters) == "{}" {
		arguments = anyObject()
	}
	return sample.Sequence(sample.Text("\n"+`{"name": `+quote(tool.Name)+`, "arguments": `), arguments, sample.Text("}\n")), nil
}

func xmlCallGrammar(schemas *toolSchemas, tool Tool) (*sample.Grammar, error) {
	parameters := parseSchema(tool.Parameters)
	parts := []*sample.Grammar{sample.Text("\n" + functionOpen + tool.Name + ">\n")}
	if keyword := parameters.unenforced(); keyword != "" && tool.Strict {
		return nil, fmt.Errorf("%w: %s does not apply to this model's arguments as a whole; list them in properties", sample.ErrGrammar, keyword)
	}
	if parameters.freeForm() {
		name, err := sample.GBNF(`root ::= [^<>\n]+`)
		if err != nil {
			return nil, err
		}
		parts = append(parts, sample.Repeat(sample.Sequence(sample.Text(parameterOpen), name, sample.Text(">\n"), anyValue()), 0, -1))
	}
	for _, name := range parameters.names() {
		value, err := schemas.part(tool, parameters.pointer+"/properties/"+pointerEscapes.Replace(name))
		if err == nil {
			value, err = xmlValueGrammar(value, parameters, name)
		}
		if err != nil && tool.Strict {
			return nil, fmt.Errorf("parameter %.40q: %w", name, err)
		}
		if err != nil {
			value = anyValue()
		}
		parameter := sample.Sequence(sample.Text(parameterOpen+name+">\n"), value)
		if !parameters.requires(name) {
			parameter = sample.Repeat(parameter, 0, 1)
		}
		parts = append(parts, parameter)
	}
	return sample.Sequence(append(parts, sample.Text(functionClose+"\n"))...), nil
}

const valueEnd = "\n" + parameterClose + "\n"

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// xmlValueGrammar matches a parameter's value and closing tag. Strings are bare; all else is JSON.
func xmlValueGrammar(asJSON *sample.Grammar, parameters *schema, name string) (*sample.Grammar, error) {
	if types := parameters.typesOf(name); len(types) > 0 && !slices.Contains(types, "string") {
		return sample.Sequence(asJSON, sample.Text(valueEnd)), nil
	}
	nodes := parameters.alternatives(name)
	for _, node := range nodes {
		if keyword := firstKeyword(node, "minLength", "maxLength", "pattern", "format"); keyword != "" {
			return nil, fmt.Errorf("%w: %s does not apply to this model's unquoted strings", sample.ErrGrammar, keyword)
		}
	}
	var choices []*sample.Grammar
	for _, node := range nodes {
		listed := literals(node)
		if len(listed) == 0 && declares(node, "string") {
			return anyValue(), nil
		}
		for _, literal := range listed {
			if literal.IsString() {
				choices = append(choices, sample.Text(literal.AsString()+valueEnd))
			}
		}
	}
	if len(choices) == 0 {
		return anyValue(), nil
	}
	if slices.ContainsFunc(nodes, allowsNull) {
		choices = append(choices, sample.Text("null"+valueEnd), sample.Text("None"+valueEnd))
	}
	return sample.Choice(choices...), nil
}
