package toolcall

import (
	"slices"

	"prism/internal/jsonvalue"
	"prism/sample"
)

// An objectForm writes a call as one JSON object:
//
//	{"name": "NAME", "arguments": {"KEY": VALUE}}
type objectForm struct{ nameKey, argumentsKey string }

var hermesObject = objectForm{nameKey: "name", argumentsKey: "arguments"}

// Whatever its template's keys, a model may use those of another, or of the tool's description.
var (
	nameKeys      = []string{"name", "tool_name", "function"}
	argumentsKeys = []string{"arguments", "parameters"}
	ignoredKeys   = []string{"id", "tool_call_id", "type"}
)

func (objectForm) start() string   { return "{" }
func (objectForm) texts() []string { return nil }

func (f objectForm) head(name string) string {
	return `{"` + f.nameKey + `": ` + jsonvalue.Quote(name) + `, "` + f.argumentsKey + `": `
}

func (f objectForm) write(call Call) string { return f.head(call.Name) + call.Arguments + "}" }

func (f objectForm) grammar(b *builder, tool Tool) *sample.Grammar {
	return sample.Sequence(sample.Text(f.head(tool.Name)), b.arguments(tool), sample.Text("}"))
}

func (objectForm) read(r *Reader) bool {
	r.acceptTag("{")
	r.call.slipped = r.accept("{")
	hasArguments, ok := readMembers(r)
	if !ok || r.call.name == "" {
		return false
	}
	braces := 0
	for r.acceptTag("}") {
		braces++
	}
	// Once the arguments are whole, a brace too few or too many changes nothing.
	r.call.slipped = r.call.slipped || braces != 1
	if hasArguments {
		return true
	}
	r.call.arguments.write("{}")
	return braces > 0 && r.place == AtMarker
}

// readMembers reads up to the object's closing brace.
func readMembers(r *Reader) (hasArguments, ok bool) {
	for more := true; more; more = r.acceptTag(",") && !r.sees("}") {
		key, ok := readString(r, (*copier).key)
		if !ok || !r.acceptTag(":") {
			return false, false
		}
		switch {
		case slices.Contains(nameKeys, key) && r.call.name == "":
			name, isString := readString(r, func(c *copier) bool { return c.value(0) })
			ok = isString && r.setName(name)
			// Without a marker, a name alone is no sign of a call: data has names too.
			if r.place == AtMarker || hasArguments {
				r.commit()
			}
		case slices.Contains(argumentsKeys, key) && !hasArguments:
			hasArguments = true
			r.commit()
			ok = r.readArguments()
		case slices.Contains(ignoredKeys, key):
			r.takeAll(Blanks)
			ignored := copier{in: &r.input}
			ok = ignored.value(0)
		default: // It may be an argument that has strayed.
			ok = false
		}
		if !ok {
			return false, false
		}
	}
	return hasArguments, true
}

// readString returns the content of the string that the given method of a copier finds.
func readString(r *Reader, read func(*copier) bool) (string, bool) {
	r.takeAll(Blanks)
	c := copier{in: &r.input}
	if !read(&c) {
		return "", false
	}
	r.call.slipped = r.call.slipped || c.mended
	return c.content()
}
