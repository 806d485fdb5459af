package openai

import (
	"encoding/json"
	"slices"
	"strings"

	"prism/chat"
	"prism/server/internal/wire"
)

// customSchema offers a custom tool, which takes free text, as a function of one string.
const customSchema = `{"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}`

// A responseTool is a function, a custom tool, a namespace of those, or a hosted tool, which is ignored.
type responseTool struct {
	Type        string         `json:"type"`
	Name        string         `json:"name"`
	Namespace   string         `json:"namespace"`
	Description string         `json:"description"`
	Parameters  wire.JSON      `json:"parameters"`
	Strict      bool           `json:"strict"`
	Tools       []responseTool `json:"tools"`
}

// A toolbox holds a request's tools as the model sees them, and knows what the client calls each.
type toolbox struct {
	tools  []chat.Tool
	choice chat.ToolChoice
	sent   map[string]responseTool // by the name that the model sees
}

func newToolbox(tools, choice wire.JSON) (*toolbox, error) {
	var sent []responseTool
	if tools != nil && json.Unmarshal(tools, &sent) != nil {
		return nil, wire.BadRequest(
			"tools",
			"tools must be a list of tools, each with its name beside its type",
		)
	}
	b := &toolbox{sent: map[string]responseTool{}}
	for _, t := range sent {
		if t.Type != "namespace" {
			b.add(t)
			continue
		}
		for i, inner := range t.Tools {
			inner.Namespace = t.Name
			if i == 0 { // The model sees no namespaces, so what is said of one is said with its first tool.
				inner.Description = strings.TrimSpace(t.Description + "\n\n" + inner.Description)
			}
			b.add(inner)
		}
	}
	return b, b.choose(choice)
}

func (b *toolbox) add(t responseTool) {
	switch t.Type {
	case "function":
	case "custom":
		t.Parameters = wire.JSON(customSchema)
	default:
		return
	}
	name := flatName(t.Namespace, t.Name)
	b.sent[name] = responseTool{Type: t.Type, Name: t.Name, Namespace: t.Namespace}
	b.tools = append(b.tools, chat.Tool{
		Name:        name,
		Description: t.Description,
		Parameters:  json.RawMessage(t.Parameters),
		Strict:      t.Strict,
	})
}

func flatName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return strings.TrimRight(namespace, "_") + "__" + name
}

func (b *toolbox) choose(choice wire.JSON) error {
	if choice == nil {
		return nil
	}
	if choice[0] != '{' {
		return (*toolChoice)(&b.choice).UnmarshalJSON(choice)
	}
	var chosen struct {
		responseTool
		Mode toolChoice `json:"mode"`
	}
	if err := wire.Unmarshal(choice, &chosen); err != nil {
		return err
	}
	switch {
	case chosen.Type == "allowed_tools":
		allowed := map[string]bool{}
		for _, t := range chosen.Tools {
			allowed[flatName(t.Namespace, t.Name)] = true
		}
		b.tools = slices.DeleteFunc(b.tools, func(t chat.Tool) bool { return !allowed[t.Name] })
		b.choice = chat.ToolChoice(chosen.Mode)
	case (chosen.Type == "function" || chosen.Type == "custom") && chosen.Name != "":
		b.choice.Name = flatName(chosen.Namespace, chosen.Name)
	default:
		return wire.BadRequest("tool_choice",
			"tool_choice must name a function or a custom tool: the server hosts no tools")
	}
	return nil
}

// begin returns the members of the item for a call that the model has begun.
func (b *toolbox) begin(call chat.CallStart) itemFields {
	fields := itemFields{Type: functionCallItem, CallID: call.ID, Name: call.Name}
	if t, known := b.sent[call.Name]; known {
		fields.Name = t.Name
		fields.Namespace = t.Namespace
		if t.Type == "custom" {
			fields.Type = customCallItem
		}
	}
	return fields
}

// customInput returns the text of a call to a custom tool, or all its arguments if the model did not keep
// to customSchema.
func customInput(arguments string) string {
	var call struct {
		Input *string `json:"input"`
	}
	if json.Unmarshal([]byte(arguments), &call) != nil || call.Input == nil {
		return arguments
	}
	return *call.Input
}
