package openai

import (
	"cmp"
	"encoding/json"

	"prism/chat"
	"prism/internal/chatjson"
	"prism/server/internal/wire"
)

type chatFields struct {
	generationFields
	reasoningFields
	Messages []chatjson.Message `json:"messages"`
	Continue bool               `json:"continue_final_message"`
	Echo     bool               `json:"echo"`

	Tools             []tool     `json:"tools"`
	ToolChoice        toolChoice `json:"tool_choice"`
	ParallelToolCalls *bool      `json:"parallel_tool_calls"`

	LogProbs    bool `json:"logprobs"`
	TopLogProbs int  `json:"top_logprobs"`

	TemplateArgs map[string]json.RawMessage `json:"chat_template_kwargs"`
	// These two are variables of the template as well.
	Documents           *json.RawMessage `json:"documents"`
	AddGenerationPrompt *bool            `json:"add_generation_prompt"`
}

func decodeChat(body []byte, _ wire.Client) (wire.Request, wire.Reply, error) {
	var fields chatFields
	if err := decodeFields(body, &fields); err != nil {
		return wire.Request{}, nil, err
	}
	request, err := fields.request()
	if err != nil {
		return wire.Request{}, nil, err
	}
	if request.Task == wire.ReadPrompt {
		return wire.Request{}, nil, wire.BadRequest("max_tokens", "max_tokens must be at least 1 in a chat")
	}
	if fields.Echo {
		return wire.Request{}, nil, unsupportedField("echo", "false in a chat")
	}
	o := &request.Options
	o.Continue = fields.Continue
	o.TopLogProbs = cmp.Or(fields.TopLogProbs, o.TopLogProbs)
	o.LogProbs = fields.LogProbs || o.TopLogProbs != 0
	err = cmp.Or(fields.setMessages(&request), fields.setTools(o), fields.setTemplateArgs(o))
	if err != nil {
		return wire.Request{}, nil, err
	}
	fields.setReasoning(&request) // after setTemplateArgs, which may add to its fields

	reply := newReply(&fields.generationFields, &request, chatNames, func(int) wording {
		return &chatWording{stream: fields.Stream, logProbs: o.LogProbs}
	})
	reply.hideReasoning = fields.hidesReasoning()
	return request, reply, nil
}

func (f *chatFields) setMessages(r *wire.Request) error {
	var history wire.History
	for _, m := range f.Messages {
		if field, err := m.Check(); err != nil {
			return wire.BadRequest(field, "%v", err)
		}
		history.Add(withoutContent(&m), m.Parts()...)
	}
	var err error
	r.Messages, err = history.Messages()
	return err
}

// withoutContent translates all of a message but its parts, which the history joins.
func withoutContent(m *chatjson.Message) chat.Message {
	translated := chat.Message{
		Role:       chat.Role(m.Role),
		Name:       m.Name,
		Reasoning:  m.Thoughts(),
		ToolCallID: m.ToolCallID,
	}
	for _, call := range m.ToolCalls {
		translated.ToolCalls = append(translated.ToolCalls, chat.ToolCall{
			ID:        call.ID,
			Name:      call.Function.Name,
			Arguments: string(call.Function.Arguments),
		})
	}
	return translated
}

func (f *chatFields) setTools(o *chat.Options) error {
	o.ToolChoice = chat.ToolChoice(f.ToolChoice)
	o.SingleCall = isFalse(f.ParallelToolCalls)
	for _, t := range f.Tools {
		if t.Type != "function" && t.Type != "" {
			return wire.BadRequest("tools", "tools of type %.40q are not supported", t.Type)
		}
		o.Tools = append(o.Tools, t.translate())
	}
	return nil
}

// setTemplateArgs passes on the template's variables, except two for which there are options. As options
// they also steer sampling and parsing.
func (f *chatFields) setTemplateArgs(o *chat.Options) error {
	o.TemplateArgs = map[string]any{}
	if f.Documents != nil {
		o.TemplateArgs["documents"] = *f.Documents
	}
	if f.AddGenerationPrompt != nil {
		o.TemplateArgs["add_generation_prompt"] = *f.AddGenerationPrompt
	}
	for name, value := range f.TemplateArgs {
		var err error
		switch name {
		case "enable_thinking":
			err = json.Unmarshal(value, &f.EnableThinking)
		case "reasoning_effort":
			err = json.Unmarshal(value, &f.Effort)
		default:
			o.TemplateArgs[name] = value
		}
		if err != nil {
			return wire.BadRequest("chat_template_kwargs", "chat_template_kwargs.%s has the wrong type", name)
		}
	}
	return nil
}

// reasoningFields are the names under which servers take their few settings for reasoning.
type reasoningFields struct {
	Effort         chat.Effort `json:"reasoning_effort"`
	EnableThinking *bool       `json:"enable_thinking"`
	Include        *bool       `json:"include_reasoning"`

	Budget                *int `json:"reasoning_budget"`
	ReasoningBudgetTokens *int `json:"reasoning_budget_tokens"`
	ThinkingBudgetTokens  *int `json:"thinking_budget_tokens"`
	ThinkingTokenBudget   *int `json:"thinking_token_budget"`

	Reasoning struct {
		Effort    chat.Effort `json:"effort"`
		Enabled   *bool       `json:"enabled"`
		MaxTokens *int        `json:"max_tokens"`
		Exclude   bool        `json:"exclude"`
	} `json:"reasoning"`
}

func (f *reasoningFields) setReasoning(r *wire.Request) {
	r.Options.Effort = cmp.Or(f.Effort, f.Reasoning.Effort)
	if enabled := cmp.Or(f.EnableThinking, f.Reasoning.Enabled); enabled != nil {
		r.Options.Thinking = chat.ThinkingOff
		if *enabled {
			r.Options.Thinking = chat.ThinkingOn
		}
	}
	r.ReasoningBudget = cmp.Or(
		f.Budget,
		f.ReasoningBudgetTokens,
		f.ThinkingBudgetTokens,
		f.ThinkingTokenBudget,
		f.Reasoning.MaxTokens,
	)
}

func (f *reasoningFields) hidesReasoning() bool { return isFalse(f.Include) || f.Reasoning.Exclude }
