package anthropic

import (
	"cmp"
	"encoding/json"

	"prism/chat"
	"prism/sample"
	"prism/server/internal/wire"
)

type fields struct {
	sample.Overrides
	wire.Cache

	Model     string    `json:"model"`
	System    content   `json:"system"`
	Messages  []message `json:"messages"`
	MaxTokens *int      `json:"max_tokens"`
	Stop      []string  `json:"stop_sequences"`
	Stream    bool      `json:"stream"`

	Tools      []tool `json:"tools"`
	ToolChoice struct {
		Type       string `json:"type"`
		Name       string `json:"name"`
		NoParallel bool   `json:"disable_parallel_tool_use"`
	} `json:"tool_choice"`

	Thinking struct {
		Type   string `json:"type"`
		Budget *int   `json:"budget_tokens"`
	} `json:"thinking"`
	Output struct {
		Effort chat.Effort `json:"effort"`
		Format *format     `json:"format"`
	} `json:"output_config"`
	OutputFormat *format `json:"output_format"` // the earlier name of output_config.format

	MCPServers []struct{} `json:"mcp_servers"`
	Container  wire.JSON  `json:"container"`
}

type tool struct {
	Type        string    `json:"type"`
	Name        string    `json:"name"`
	Description string    `json:"description"`
	Schema      wire.JSON `json:"input_schema"`
	Strict      bool      `json:"strict"`
}

type format struct {
	Schema wire.JSON `json:"schema"`
}

func decodeMessages(body []byte, _ wire.Client) (wire.Request, wire.Reply, error) {
	var f fields
	request, err := f.decode(body)
	return request, &reply{stream: f.Stream}, err
}

func decodeCount(body []byte, _ wire.Client) (wire.Request, wire.Reply, error) {
	request, err := new(fields).decode(body)
	request.Task = wire.CountTokens
	return request, count{}, err
}

func (f *fields) decode(body []byte) (wire.Request, error) {
	if err := wire.Unmarshal(body, f); err != nil {
		return wire.Request{}, err
	}
	switch {
	case len(f.MCPServers) > 0:
		return wire.Request{}, wire.BadRequest("mcp_servers", "mcp_servers is not supported: send tools")
	case f.Container != nil:
		return wire.Request{}, wire.BadRequest(
			"container",
			"container is not supported: the server runs no code",
		)
	}
	r := wire.Request{
		Model:          f.Model,
		Cache:          f.Cache,
		ThinksOnDemand: true, // Clients that have not asked for thinking take the first block for the answer.
		Options: chat.Options{
			Sampling: f.Apply,
			Stop:     f.Stop,
			Effort:   f.Output.Effort,
			Continue: true,
		},
	}
	err := cmp.Or(f.setMessages(&r), f.setLimit(&r), f.setThinking(&r), f.setTools(&r), f.setFormat(&r))
	return r, err
}

func (f *fields) setLimit(r *wire.Request) error {
	switch {
	case f.MaxTokens == nil:
	case *f.MaxTokens < 0:
		return wire.BadRequest("max_tokens", "max_tokens must be at least 0")
	case *f.MaxTokens == 0:
		r.Task = wire.ReadPrompt
	default:
		r.Options.MaxTokens = *f.MaxTokens
	}
	return nil
}

func (f *fields) setThinking(r *wire.Request) error {
	switch f.Thinking.Type {
	case "":
	case "enabled", "adaptive":
		r.Options.Thinking = chat.ThinkingOn
		r.ReasoningBudget = f.Thinking.Budget
	case "disabled":
		r.Options.Thinking = chat.ThinkingOff
	default:
		return wire.BadRequest("thinking", "the type of thinking must be enabled, adaptive or disabled")
	}
	return nil
}

func (f *fields) setTools(r *wire.Request) error {
	o := &r.Options
	for _, t := range f.Tools {
		if t.Type != "" && t.Type != "custom" {
			continue // It is one that Anthropic defines or runs.
		}
		o.Tools = append(o.Tools, chat.Tool{
			Name:        t.Name,
			Description: t.Description,
			Parameters:  json.RawMessage(t.Schema),
			Strict:      t.Strict,
		})
	}
	o.SingleCall = f.ToolChoice.NoParallel
	switch choice := f.ToolChoice; {
	case choice.Type == "" || choice.Type == "auto":
	case choice.Type == "none":
		o.ToolChoice.Never = true
	case choice.Type == "any":
		o.ToolChoice.Required = true
	case choice.Type == "tool" && choice.Name != "":
		o.ToolChoice.Name = choice.Name
	default:
		return wire.BadRequest(
			"tool_choice",
			"the type of tool_choice must be auto, none, any, or tool with a name",
		)
	}
	return nil
}

func (f *fields) setFormat(r *wire.Request) (err error) {
	if given := cmp.Or(f.Output.Format, f.OutputFormat); given != nil {
		r.Options.Grammar, err = wire.Schema("output_config.format.schema", given.Schema)
	}
	return err
}
