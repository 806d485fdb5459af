package openai

import (
	"crypto/rand"
	"time"

	"prism/chat"
	"prism/server/internal/wire"
)

// A delta is a part of a reply, or all of it.
type delta struct {
	chat.Message
	tokens []chat.Token // those of the answer, if the request asks for log-probabilities
}

// choices is what differs between the replies of the two routes.
type choices interface {
	// names returns the prefix of ids, and the object types of a whole reply and of a chunk.
	names() (idPrefix, whole, chunk string)
	// choice words the next delta. The finish is empty until the last.
	choice(d delta, finish chat.Finish, vocabulary wire.Vocabulary) any
}

// envelope is a whole reply or a chunk of one.
type envelope struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Choices []any  `json:"choices"`
	Usage   object `json:"usage,omitempty"`
	Timings object `json:"timings,omitempty"`
}

// reply is the [wire.Reply] of both routes.
type reply struct {
	choices       choices
	stream        bool
	includeUsage  bool // in a stream
	hideReasoning bool

	vocabulary wire.Vocabulary
	blank      envelope     // what every chunk starts from
	tokens     []chat.Token // not yet sent
}

func newReply(fields *generationFields, c choices) *reply {
	return &reply{choices: c, stream: fields.Stream, includeUsage: fields.StreamOptions.IncludeUsage}
}

func (r *reply) Begin(w *wire.Writer, model wire.Model) error {
	idPrefix, whole, chunk := r.choices.names()
	r.vocabulary = model.Vocabulary
	r.blank = envelope{
		ID:      idPrefix + rand.Text(),
		Object:  whole,
		Created: time.Now().Unix(),
		Model:   model.Name,
	}
	if r.stream {
		r.blank.Object = chunk
		w.OpenEvents()
	}
	return nil
}

func (*reply) KeepAlive(w *wire.Writer) { w.SendComment("keep-alive") }

func (r *reply) Write(w *wire.Writer, event chat.Event) error {
	switch event := event.(type) {
	case chat.Token:
		if event.Answer {
			r.tokens = append(r.tokens, event)
		}
	case chat.Text:
		return r.sendChunk(w, chat.Message{Content: string(event)})
	case chat.Reasoning:
		if !r.hideReasoning {
			return r.sendChunk(w, chat.Message{Reasoning: string(event)})
		}
	case chat.ToolCall:
		return r.sendChunk(w, chat.Message{ToolCalls: []chat.ToolCall{event}})
	case chat.Done:
		if r.stream {
			return r.endStream(w, event)
		}
		return r.sendWhole(w, event)
	}
	return nil
}

// wrap returns the envelope of a part of the message, with the tokens that have come since the last.
func (r *reply) wrap(part chat.Message, finish chat.Finish) envelope {
	wrapped := r.blank
	wrapped.Choices = []any{r.choices.choice(delta{Message: part, tokens: r.tokens}, finish, r.vocabulary)}
	r.tokens = nil
	return wrapped
}

func (r *reply) sendChunk(w *wire.Writer, part chat.Message) error {
	if !r.stream {
		return nil // Done will bring all of the message.
	}
	return w.Send(r.wrap(part, ""))
}

func (r *reply) sendWhole(w *wire.Writer, done chat.Done) error {
	if r.hideReasoning {
		done.Message.Reasoning = ""
	}
	whole := r.wrap(done.Message, done.Finish)
	whole.Usage = usage(done.Usage)
	whole.Timings = timings(done.Usage)
	return w.Send(whole)
}

func (r *reply) endStream(w *wire.Writer, done chat.Done) error {
	last := r.wrap(chat.Message{}, done.Finish)
	last.Timings = timings(done.Usage)
	if err := w.Send(last); err != nil {
		return err
	}
	if r.includeUsage {
		last.Choices = []any{}
		last.Usage = usage(done.Usage)
		if err := w.Send(last); err != nil {
			return err
		}
	}
	w.SendData("[DONE]")
	return nil
}

func usage(u chat.Usage) object {
	return object{
		"prompt_tokens":             u.PromptTokens,
		"completion_tokens":         u.CompletionTokens,
		"total_tokens":              u.PromptTokens + u.CompletionTokens,
		"prompt_tokens_details":     object{"cached_tokens": u.CachedTokens},
		"completion_tokens_details": object{"reasoning_tokens": u.ReasoningTokens},
	}
}

// timings is llama.cpp's report of speed.
func timings(u chat.Usage) object {
	report := object{"cache_n": u.CachedTokens}
	add := func(name string, tokens, steps int, took time.Duration) {
		milliseconds := took.Seconds() * 1000
		var perToken, perSecond float64
		if steps > 0 && took > 0 {
			perToken = milliseconds / float64(steps)
			perSecond = float64(steps) / took.Seconds()
		}
		report[name+"_n"] = tokens
		report[name+"_ms"] = milliseconds
		report[name+"_per_token_ms"] = perToken
		report[name+"_per_second"] = perSecond
	}
	computed := u.PromptTokens - u.CachedTokens
	add("prompt", computed, computed, u.Prefill)
	// The first token comes with the prefill.
	add("predicted", u.CompletionTokens, u.CompletionTokens-1, u.Decode)
	return report
}
