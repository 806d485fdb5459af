package wire

import (
	"cmp"
	"maps"

	"prism/chat"
	"prism/sample"
)

// Request is what a client asks for, in no protocol's words.
type Request struct {
	// Messages go through the model's template, unless Raw is set.
	Messages []chat.Message
	Raw      *Prompt

	// Options holds only what the client said; see OptionsOver. Its ReasoningBudget is not used.
	Options chat.Options
	// ReasoningBudget is nil for the server's default, negative for no limit, and 0 for no reasoning.
	ReasoningBudget *int

	// CacheSalt keeps the request's state apart from that of requests with another salt, or none.
	CacheSalt string
	// NoCache neither reuses state nor stores any.
	NoCache bool
}

// Prompt is a text or tokens to continue as they are.
type Prompt struct {
	Text string
	// NoBOS leaves out the token with which the model expects a Text to begin.
	NoBOS bool
	// Tokens, if not nil, take the place of Text.
	Tokens []int32
}

// OptionsOver returns the request's options, with the server's defaults where it says nothing.
func (r *Request) OptionsOver(defaults chat.Options) chat.Options {
	o := r.Options
	o.MaxTokens = cmp.Or(o.MaxTokens, defaults.MaxTokens)
	if o.Stop == nil { // An empty list clears the default.
		o.Stop = defaults.Stop
	}
	o.Sampling = inTurn(defaults.Sampling, o.Sampling)

	o.TemplateArgs = map[string]any{}
	maps.Copy(o.TemplateArgs, defaults.TemplateArgs)
	maps.Copy(o.TemplateArgs, r.Options.TemplateArgs)

	// A request's effort says whether to think too, so the default for that must not overrule it.
	if o.Thinking == chat.ThinkingDefault && o.Effort == "" {
		o.Thinking = defaults.Thinking
	}
	o.Effort = cmp.Or(o.Effort, defaults.Effort)
	switch budget := r.ReasoningBudget; {
	case budget == nil:
		o.ReasoningBudget = defaults.ReasoningBudget
	case *budget == 0:
		o.Thinking = chat.ThinkingOff
	case *budget > 0:
		o.ReasoningBudget = *budget
	}
	return o
}

func inTurn(adjustments ...func(*sample.Options)) func(*sample.Options) {
	return func(o *sample.Options) {
		for _, adjust := range adjustments {
			if adjust != nil {
				adjust(o)
			}
		}
	}
}
