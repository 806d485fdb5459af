package chat

import (
	"errors"
	"fmt"
	"slices"

	"prism/sample"
)

const (
	maxTopLogProbs = 20
	maxTools       = 1024
)

// Options shapes a reply. The zero value asks for the model's ordinary answer.
type Options struct {
	// Thinking turns reasoning on or off, for models that can do both.
	Thinking Thinking
	// Effort says how hard to reason. Unless Thinking is set, EffortNone turns reasoning off and the others on.
	Effort Effort
	// ReasoningBudget is the number of tokens after which reasoning is ended for the model. 0 is no limit.
	ReasoningBudget int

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
	// Stop lists strings that end the answer and are left out of it.
	Stop []string
	// LogProbs asks for a Token event for each token, with TopLogProbs alternatives.
	LogProbs    bool
	TopLogProbs int

	// TemplateArgs are more variables for the chat template. They are passed as encoding/json marshals them.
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

// Effort is OpenAI's reasoning_effort. The template is given the nearest level that it knows.
type Effort string

// The levels of effort, in rising order. The empty Effort leaves the choice to the template.
const (
	EffortNone    Effort = "none"
	EffortMinimal Effort = "minimal"
	EffortLow     Effort = "low"
	EffortMedium  Effort = "medium"
	EffortHigh    Effort = "high"
	EffortXHigh   Effort = "xhigh"
	EffortMax     Effort = "max"
)

var efforts = []Effort{EffortNone, EffortMinimal, EffortLow, EffortMedium, EffortHigh, EffortXHigh, EffortMax}

// nearest returns the closest of the known levels, the higher on a tie. None stands only for itself.
func (e Effort) nearest(known []Effort) Effort {
	if e == "" || slices.Contains(known, e) {
		return e
	}
	at := slices.Index(efforts, e)
	for distance := 1; e != EffortNone && distance < len(efforts); distance++ {
		for _, i := range []int{at + distance, at - distance} {
			if i > 0 && i < len(efforts) && slices.Contains(known, efforts[i]) {
				return efforts[i]
			}
		}
	}
	return ""
}

// ToolChoice says whether the model must call a tool. The zero value lets it decide.
type ToolChoice struct {
	// Never shows the model its tools but takes no call from it.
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
func (o Options) callable() []Tool {
	if o.ToolChoice.Never {
		return nil
	}
	if o.ToolChoice.Name == "" {
		return o.Tools
	}
	return slices.DeleteFunc(slices.Clone(o.Tools), func(t Tool) bool { return t.Name != o.ToolChoice.Name })
}

// Validate reports options that no model could honour, with an error that wraps ErrInvalid.
func (o Options) Validate() error {
	var err error
	switch {
	case o.Effort != "" && !slices.Contains(efforts, o.Effort):
		err = fmt.Errorf("the reasoning effort %.40q is not one of %v", o.Effort, efforts)
	case o.ReasoningBudget < 0 || o.MaxTokens < 0:
		err = errors.New("a number of tokens is negative")
	case o.TopLogProbs < 0 || o.TopLogProbs > maxTopLogProbs:
		err = fmt.Errorf("the number of top log-probabilities must be from 0 to %d", maxTopLogProbs)
	case len(o.Tools) > maxTools:
		err = fmt.Errorf("there are over %d tools", maxTools)
	case o.ToolChoice.forced() && len(o.callable()) == 0:
		err = errors.New("the tool choice matches none of the tools")
	default:
		return nil
	}
	return fmt.Errorf("%w: %w", ErrInvalid, err)
}
