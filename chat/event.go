package chat

import (
	"strings"
	"time"

	"prism/model"
	"prism/sample"
)

// Event is a step of a reply: a [Dropped], [Progress], [Token], [Reasoning], [Text], [CallStart],
// [CallArguments], [ToolCall], [CallFailed] or [Done].
type Event interface{ event() }

// Reasoning is the next piece of the model's thinking, in whole UTF-8 characters.
type Reasoning string

// Text is the next piece of the answer, in whole UTF-8 characters.
type Text string

// CallStart says that the model has begun a call. [CallArguments] follow, and then either the whole
// [ToolCall] or a [CallFailed], with no text, reasoning or other call in between.
type CallStart struct{ ID, Name string }

// CallArguments is the next piece of the arguments of the call that has begun, in whole UTF-8 characters.
// The pieces add up to the Arguments of its [ToolCall].
type CallArguments string

// CallFailed says that the call that has begun was cut off, or proved malformed and follows as [Text]. Its
// pieces are not a whole JSON object, and the reply does not finish with [FinishToolCalls].
type CallFailed struct{}

// Progress says how many tokens of the prompt have been read.
type Progress struct {
	Done, Total int
	// Image, if not 0, is the number of an image that is being encoded, and Encoded how far that is, from 0
	// to 1.
	Image   int
	Encoded float64
}

// Dropped says that a Conversation has forgotten its oldest turns to make room.
type Dropped struct{ Turns int }

// Token gives the probability of a generated token, if Options.LogProbs asks. It precedes the token's text.
type Token struct {
	sample.LogProb
	// Top lists the most probable tokens, best first.
	Top []sample.LogProb
	// Answer tells a token of the answer from one of the reasoning, or one that a stop string removed.
	Answer bool
}

// Done is the last event of a reply that ran to its end.
type Done struct {
	// Message is the whole reply.
	Message Message
	Finish  Finish
	// StopString is the one of Options.Stop that ended the answer, if any did.
	StopString string
	Usage      Usage
}

// Finish says why a reply ended, in OpenAI's words.
type Finish string

// The reasons for a reply to end.
const (
	FinishStop      Finish = "stop"       // the model was done, or wrote a stop string
	FinishLength    Finish = "length"     // MaxTokens or the end of the context
	FinishToolCalls Finish = "tool_calls" // the model waits for results
)

// Usage is what a reply cost.
type Usage struct {
	// PromptTokens is the length of the prompt, of which CachedTokens did not need reading again.
	PromptTokens, CachedTokens int
	// CompletionTokens is the length of the reply, of which ReasoningTokens were reasoning.
	CompletionTokens, ReasoningTokens int
	// DraftedTokens were computed on speculation, and AcceptedTokens of them turned out right.
	DraftedTokens, AcceptedTokens int
	// Prefill is the time to the first token, and Decode the time from it to the last.
	Prefill, Decode time.Duration
}

// update takes over the model's counts, which do not tell reasoning from the answer.
func (u *Usage) update(from model.Usage) {
	u.PromptTokens = from.PromptTokens
	u.CachedTokens = from.CachedTokens
	u.CompletionTokens = from.GeneratedTokens
	u.DraftedTokens = from.DraftedTokens
	u.AcceptedTokens = from.AcceptedTokens
	u.Prefill = from.PrefillTime
	u.Decode = from.DecodeTime
}

func (Reasoning) event()     {}
func (Text) event()          {}
func (ToolCall) event()      {}
func (CallStart) event()     {}
func (CallArguments) event() {}
func (CallFailed) event()    {}
func (Progress) event()      {}
func (Dropped) event()       {}
func (Token) event()         {}
func (Done) event()          {}

// A transcript adds events up to a message.
type transcript struct {
	content, reasoning strings.Builder
	calls              []ToolCall
}

func (t *transcript) add(event Event) {
	switch event := event.(type) {
	case Text:
		t.content.WriteString(string(event))
	case Reasoning:
		t.reasoning.WriteString(string(event))
	case ToolCall:
		t.calls = append(t.calls, event)
	}
}

func (t *transcript) empty() bool { return t.content.Len()+t.reasoning.Len()+len(t.calls) == 0 }

func (t *transcript) message() Message {
	return Message{
		Role:      RoleAssistant,
		Content:   t.content.String(),
		Reasoning: t.reasoning.String(),
		ToolCalls: t.calls,
	}
}
