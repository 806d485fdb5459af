package ollama

import (
	"encoding/json"
	"time"

	"prism/chat"
	"prism/sample"
	"prism/server/internal/wire"
)

// commonFields are those that /api/chat and /api/generate share.
type commonFields struct {
	wire.Cache

	Model       string           `json:"model"`
	Stream      *bool            `json:"stream"`
	Format      wire.JSON        `json:"format"`
	Think       think            `json:"think"`
	KeepAlive   *wire.KeepLoaded `json:"keep_alive"`
	Options     options          `json:"options"`
	LogProbs    bool             `json:"logprobs"`
	TopLogProbs int              `json:"top_logprobs"`
}

type chatFields struct {
	commonFields
	Messages []message `json:"messages"`
	Truncate *bool     `json:"truncate"`
	Tools    []struct {
		Function struct {
			Name        string    `json:"name"`
			Description string    `json:"description"`
			Parameters  wire.JSON `json:"parameters"`
		} `json:"function"`
	} `json:"tools"`
}

type message struct {
	Role       chat.Role `json:"role"`
	Content    string    `json:"content"`
	Thinking   string    `json:"thinking"`
	Images     []string  `json:"images"`
	ToolName   string    `json:"tool_name"`
	ToolCallID string    `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       string `json:"id"`
		Function struct {
			Name      string         `json:"name"`
			Arguments wire.Arguments `json:"arguments"`
		} `json:"function"`
	} `json:"tool_calls"`
}

type generateFields struct {
	commonFields
	Prompt string   `json:"prompt"`
	System string   `json:"system"`
	Images []string `json:"images"`
	Raw    bool     `json:"raw"`

	Suffix   string  `json:"suffix"`
	Template string  `json:"template"`
	Context  [1]*int `json:"context"` // It matters only whether there is any.
}

func decodeChat(body []byte, _ wire.Client) (wire.Request, wire.Reply, error) {
	var f chatFields
	if err := wire.Unmarshal(body, &f); err != nil {
		return wire.Request{}, nil, err
	}
	r, err := f.request(f.Messages)
	if err != nil {
		return wire.Request{}, nil, err
	}
	r.DropTurns = isOn(f.Truncate)
	r.Options.Continue = true
	for _, tool := range f.Tools {
		r.Options.Tools = append(r.Options.Tools, chat.Tool{
			Name:        tool.Function.Name,
			Description: tool.Function.Description,
			Parameters:  json.RawMessage(tool.Function.Parameters),
		})
	}
	return r, newReply(&r, isOn(f.Stream), wordChat), nil
}

func decodeGenerate(body []byte, _ wire.Client) (wire.Request, wire.Reply, error) {
	var f generateFields
	if err := wire.Unmarshal(body, &f); err != nil {
		return wire.Request{}, nil, err
	}
	if err := f.check(); err != nil {
		return wire.Request{}, nil, err
	}
	r, err := f.request(f.messages())
	if err != nil {
		return wire.Request{}, nil, err
	}
	if f.Raw {
		r.Raw = []wire.Prompt{{Text: f.Prompt}}
	} else if f.System == "" && len(f.Images) == 0 {
		r.Fallback = &wire.Prompt{Text: f.Prompt}
	}
	return r, newReply(&r, isOn(f.Stream), wordGenerate), nil
}

func (f *generateFields) check() error {
	switch {
	case f.Suffix != "":
		return wire.BadRequest("suffix", "suffix is not supported")
	case f.Template != "":
		return wire.BadRequest("template", "template is not supported: send a whole prompt with raw")
	case f.Context[0] != nil:
		return wire.BadRequest("context", "context is not supported: send the conversation to /api/chat")
	case f.Raw && (f.System != "" || len(f.Images) > 0):
		return wire.BadRequest("raw", "a raw prompt cannot come with system or images")
	}
	return nil
}

func (f *generateFields) messages() []message {
	if f.Prompt == "" && len(f.Images) == 0 {
		return nil
	}
	question := message{Role: chat.RoleUser, Content: f.Prompt, Images: f.Images}
	if f.System == "" {
		return []message{question}
	}
	return []message{{Role: chat.RoleSystem, Content: f.System}, question}
}

func (f *commonFields) request(messages []message) (wire.Request, error) {
	r := wire.Request{
		Model:      f.Model,
		KeepLoaded: (*time.Duration)(f.KeepAlive),
		Cache:      f.Cache,
		Options: chat.Options{
			Thinking:    f.Think.thinking,
			Effort:      f.Think.effort,
			Sampling:    f.Options.overrides().Apply,
			MaxTokens:   max(int(f.Options.NumPredict), 0),
			Stop:        f.Options.Stop,
			LogProbs:    f.LogProbs,
			TopLogProbs: f.TopLogProbs,
		},
	}
	if len(messages) == 0 {
		r.Task = wire.LoadModel
	}
	var err error
	r.Messages, err = translate(messages)
	if err != nil {
		return wire.Request{}, err
	}
	r.Options.Grammar, err = f.grammar()
	return r, err
}

func (f *commonFields) grammar() (*sample.Grammar, error) {
	switch {
	case f.Format == nil || string(f.Format) == `""`:
		return nil, nil
	case string(f.Format) == `"json"`:
		return sample.JSONObject(), nil
	case f.Format[0] != '{':
		return nil, wire.BadRequest("format", `format must be "json" or a JSON schema`)
	}
	return wire.Schema("format", f.Format)
}

func translate(messages []message) ([]chat.Message, error) {
	var history wire.History
	for _, m := range messages {
		if len(m.Images) > maxImages {
			return nil, wire.BadRequest("images", "a message has over %d images", maxImages)
		}
		var parts []wire.Part
		for _, image := range m.Images {
			parts = append(parts, wire.Part{Image: image})
		}
		parts = append(parts, wire.Part{Text: m.Content})
		if m.Role == chat.RoleTool {
			history.Answer(m.ToolCallID, m.ToolName, parts...)
			continue
		}
		history.Say(m.Role, parts...)
		if m.Role != chat.RoleAssistant {
			continue
		}
		history.Think(m.Thinking)
		for _, call := range m.ToolCalls {
			function := call.Function
			history.Call(
				chat.ToolCall{ID: call.ID, Name: function.Name, Arguments: string(function.Arguments)},
			)
		}
	}
	return history.Messages()
}

// isOn is for switches that are on unless a request says otherwise.
func isOn(value *bool) bool { return value == nil || *value }
