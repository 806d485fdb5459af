package wire

import (
	"cmp"
	"maps"
	"time"

	"prism/chat"
	"prism/sample"
)

// Request is what a client asks for, in no protocol's words.
type Request struct {
	// Model is the name that the client gives, which may be empty.
	Model string
	// KeepLoaded is how long the model stays in memory afterwards: nil for the server's default, and
	// negative for ever.
	KeepLoaded *time.Duration
	Task       Task

	// Messages go through the model's template, unless there are Raw prompts.
	Messages []chat.Message
	Raw      []Prompt
	// Fallback, if set, takes the place of Messages for a model without a template.
	Fallback *Prompt
	// DropTurns leaves out the oldest turns of Messages if they do not fit.
	DropTurns bool

	// Options holds only what the client said; see OptionsOver. Its ReasoningBudget is not used.
	Options chat.Options
	// ReasoningBudget is nil for the server's default, negative for no limit, and 0 for no reasoning.
	ReasoningBudget *int
	// ThinksOnDemand turns reasoning off unless the request or the server's defaults speak of it.
	ThinksOnDemand bool
	// Variants is how many replies each prompt gets, if more than one. Those of a prompt are neighbours
	// among the request's choices.
	Variants int
	// Echo begins each choice with a chat.Echo.
	Echo bool
	// Progress says that the reply is a Reporter, and wants to hear of waits.
	Progress bool

	Cache
}

// A Task is how far a request goes. Each ends with a chat.Done.
type Task int

// The tasks, each of which does less than the one before.
const (
	Generate    Task = iota
	ReadPrompt       // and generate nothing
	CountTokens      // of the prompt
	LoadModel        // or, with a KeepLoaded of 0, unload it
)

// Cache holds the fields with which a request of any protocol limits the reuse of its prompt.
type Cache struct {
	// CacheSalt keeps the request's state apart from that of requests with another salt, or none.
	CacheSalt string `json:"cache_salt"`
	// CachePrompt, if false, neither reuses state nor stores any.
	CachePrompt *bool `json:"cache_prompt"`
}

// Prompt is a text or tokens to continue as they are.
type Prompt struct {
	Text string
	// NoBOS leaves out the token with which the model expects a Text to begin.
	NoBOS bool
	// Tokens, if not nil, take the place of Text.
	Tokens []int32
}

// Choices returns how many replies the request asks for.
func (r *Request) Choices() int { return max(len(r.Raw), 1) * max(r.Variants, 1) }

// Unloads reports whether all that the request asks is that its model leave memory.
func (r *Request) Unloads() bool {
	return r.Task == LoadModel && r.KeepLoaded != nil && *r.KeepLoaded == 0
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
	_, inTemplateArgs := o.TemplateArgs["enable_thinking"]
	unmentioned := o.Thinking == chat.ThinkingDefault && o.Effort == "" && o.ReasoningBudget == 0
	if r.ThinksOnDemand && unmentioned && !inTemplateArgs {
		o.Thinking = chat.ThinkingOff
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
