package server

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"prism/chat"
)

type chatRequest struct {
	generation
	Messages []message `json:"messages"`

	Tools []struct {
		Type     string `json:"type"`
		Function struct {
			Name        string           `json:"name"`
			Description string           `json:"description"`
			Parameters  *json.RawMessage `json:"parameters"`
			Strict      bool             `json:"strict"`
		} `json:"function"`
	} `json:"tools"`
	ToolChoice        toolChoice `json:"tool_choice"`
	ParallelToolCalls *bool      `json:"parallel_tool_calls"`
	Functions         []struct{} `json:"functions"`

	LogProbs    bool `json:"logprobs"`
	TopLogProbs int  `json:"top_logprobs"`

	Effort       chat.Effort                `json:"reasoning_effort"`
	Budget       *int                       `json:"reasoning_budget"`
	TemplateArgs map[string]json.RawMessage `json:"chat_template_kwargs"`
}

type message struct {
	Role             chat.Role `json:"role"`
	Content          content   `json:"content"`
	Name             string    `json:"name"`
	ReasoningContent string    `json:"reasoning_content"`
	Reasoning        any       `json:"reasoning"`
	ToolCallID       string    `json:"tool_call_id"`
	ToolCalls        []struct {
		ID       string `json:"id"`
		Function struct {
			Name      string    `json:"name"`
			Arguments arguments `json:"arguments"`
		} `json:"function"`
	} `json:"tool_calls"`
}

// content is a string, null, or a list of text parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct{ Type, Text, Refusal string }
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	texts := make([]string, len(parts))
	for i, part := range parts {
		if part.Type != "text" && part.Type != "refusal" {
			return badRequest("messages", "content of type %.40q is not supported: the model reads text only", part.Type)
		}
		texts[i] = part.Text + part.Refusal
	}
	*c = content(strings.Join(texts, "\n"))
	return nil
}

// arguments is JSON text, given inside a string as OpenAI does or directly as some clients do.
type arguments string

func (a *arguments) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(a))
	}
	*a = arguments(data)
	return nil
}

type toolChoice chat.ToolChoice

func (c *toolChoice) UnmarshalJSON(data []byte) error {
	var named struct{ Function struct{ Name string } }
	switch text := string(data); {
	case text == `"auto"` || text == "null":
	case text == `"none"`:
		c.Never = true
	case text == `"required"`:
		c.Required = true
	case json.Unmarshal(data, &named) == nil && named.Function.Name != "":
		c.Name = named.Function.Name
	default:
		return badRequest("tool_choice", `tool_choice must be "auto", "none", "required" or a function`)
	}
	return nil
}

func (r *chatRequest) messages() []chat.Message {
	messages := make([]chat.Message, len(r.Messages))
	for i, m := range r.Messages {
		reasoning, _ := m.Reasoning.(string)
		messages[i] = chat.Message{
			Role: m.Role, Content: string(m.Content), Name: m.Name, ToolCallID: m.ToolCallID,
			Reasoning: cmp.Or(m.ReasoningContent, reasoning),
		}
		for _, call := range m.ToolCalls {
			messages[i].ToolCalls = append(messages[i].ToolCalls,
				chat.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: string(call.Function.Arguments)})
		}
	}
	return messages
}

func (r *chatRequest) options(defaults chat.Options) (chat.Options, error) {
	o, err := r.generation.options(defaults)
	if err != nil {
		return o, err
	}
	o.LogProbs, o.TopLogProbs = r.LogProbs, r.TopLogProbs
	o.ToolChoice, o.SingleCall = chat.ToolChoice(r.ToolChoice), r.ParallelToolCalls != nil && !*r.ParallelToolCalls
	if len(r.Functions) > 0 {
		return o, badRequest("functions", "functions is obsolete; send tools")
	}
	for _, tool := range r.Tools {
		if tool.Type != "function" && tool.Type != "" {
			return o, badRequest("tools", "tools of type %.40q are not supported", tool.Type)
		}
		described := chat.Tool{Name: tool.Function.Name, Description: tool.Function.Description, Strict: tool.Function.Strict}
		override(&described.Parameters, tool.Function.Parameters)
		o.Tools = append(o.Tools, described)
	}
	return o, r.setReasoning(&o, defaults)
}

// setReasoning sets thinking, effort, budget and the template's other variables.
func (r *chatRequest) setReasoning(o *chat.Options, defaults chat.Options) error {
	var thinking *bool
	effort := r.Effort
	o.TemplateArgs = map[string]any{}
	maps.Copy(o.TemplateArgs, defaults.TemplateArgs)
	for name, value := range r.TemplateArgs {
		var err error
		switch name {
		case "enable_thinking":
			err = json.Unmarshal(value, &thinking)
		case "reasoning_effort":
			err = json.Unmarshal(value, &effort)
		default:
			o.TemplateArgs[name] = value
		}
		if err != nil {
			return badRequest("chat_template_kwargs", "chat_template_kwargs.%s has the wrong type", name)
		}
	}

	o.Effort = cmp.Or(effort, defaults.Effort)
	switch {
	case thinking != nil && *thinking:
		o.Thinking = chat.ThinkingOn
	case thinking != nil:
		o.Thinking = chat.ThinkingOff
	case effort == "":
		o.Thinking = defaults.Thinking
	}
	o.ReasoningBudget = defaults.ReasoningBudget
	if r.Budget != nil {
		// As in llama.cpp, -1 is no limit and 0 is no reasoning.
		if o.ReasoningBudget = max(*r.Budget, 0); *r.Budget == 0 {
			o.Thinking = chat.ThinkingOff
		}
	}
	return nil
}
