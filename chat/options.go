package chat

import (
	"slices"

	"prism/chat/internal/toolcall"
	"prism/sample"
)

const (
	maxTopLogProbs = 20
	maxStopTokens  = 256
	maxTools       = 1024
)

// Options shapes a reply. The zero value asks for the model's ordinary answer.
type Options struct {
	// Thinking turns reasoning on or off, for models that can do both.
	Thinking Thinking
	// Effort says how hard to reason. Unless Thinking is set, EffortNone turns reasoning off and any other
	// level turns it on.
	Effort Effort
	// ReasoningBudget is the number of tokens after which reasoning is ended for the model. 0 is no limit.
	ReasoningBudget int

	// Continue makes the reply carry on the last message, if that is the assistant's: its content, or its
	// reasoning if it has no content. The events bring only what is new.
	Continue bool

	// Tools are the functions that the model may call.
	Tools []Tool
	// ToolChoice says whether it must.
	ToolChoice ToolChoice
	// SingleCall ends the reply at its first tool call.
	SingleCall bool

	// Grammar confines the answer, but not the reasoning or tool calls. See [sample.JSONSchema].
	Grammar *sample.Grammar
	// Sampling, if set, adjusts the model's recommended settings.
	Sampling func(*sample.Options)
	// MaxTokens limits the reply, reasoning included. 0 is as many as the context holds.
	MaxTokens int
	// Stop lists strings that end the answer and are left out of it. Under a Grammar, one counts only where
	// the answer before it is complete.
	Stop []string
	// StopTokens end the reply as the model's own end tokens do, and IgnoreEnd carries on past those.
	StopTokens []int32
	IgnoreEnd  bool
	// ControlText spells control tokens in the reply, which otherwise leaves them out.
	ControlText bool
	// LogProbs asks for a Token event for each token, with TopLogProbs alternatives.
	LogProbs    bool
	TopLogProbs int

	// TemplateArgs are more variables for the chat template, passed as encoding/json marshals them.
	TemplateArgs map[string]any
}

// Thinking says whether the model reasons before it answers.
type Thinking int

// ThinkingDefault leaves the choice to the model's template.
const (
	ThinkingDefault Thinking = iota
	ThinkingOn
	ThinkingOff
)

// ToolChoice says whether the model must call a tool. The zero value lets it decide.
type ToolChoice struct {
	// Never shows the model its tools but keeps it from beginning a call.
	Never bool
	// Required makes it call one, with arguments that fit the tool's schema.
	Required bool
	// Name is like Required, for one call to this tool.
	Name string
}

func (c ToolChoice) forced() bool { return c.Required || c.Name != "" }

func (o Options) thinking() Thinking {
	switch {
	case o.Thinking != ThinkingDefault || o.Effort == "":
		return o.Thinking
	case o.Effort == EffortNone:
		return ThinkingOff
	}
	return ThinkingOn
}

// callable returns the tools that a reply may call.
func (o Options) callable() []toolcall.Tool {
	if o.ToolChoice.Never {
		return nil
	}
	var tools []toolcall.Tool
	for _, tool := range o.Tools {
		if o.ToolChoice.Name == "" || o.ToolChoice.Name == tool.Name {
			described := toolcall.Tool{Name: tool.Name, Parameters: tool.Parameters, Strict: tool.Strict}
			tools = append(tools, described)
		}
	}
	return tools
}

// Validate reports options that no model could honour, with an error that wraps ErrInvalid.
func (o Options) Validate() error {
	switch {
	case o.Effort != "" && !slices.Contains(efforts, o.Effort):
		return invalid("the reasoning effort %.40q is not one of %v", o.Effort, efforts)
	case o.ReasoningBudget < 0 || o.MaxTokens < 0:
		return invalid("a number of tokens is negative")
	case o.TopLogProbs < 0 || o.TopLogProbs > maxTopLogProbs:
		return invalid("the number of top log-probabilities must be from 0 to %d", maxTopLogProbs)
	case len(o.StopTokens) > maxStopTokens:
		return invalid("there are over %d stop tokens", maxStopTokens)
	case len(o.Tools) > maxTools:
		return invalid("there are over %d tools", maxTools)
	case o.ToolChoice.forced() && len(o.callable()) == 0:
		return invalid("the tool choice matches none of the tools")
	}
	return nil
}
