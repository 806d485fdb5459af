package openai

import (
	"crypto/rand"
	"time"

	"prism/chat"
	"prism/server/internal/wire"
)

// A delta is a part of a choice, or all of it.
type delta struct {
	chat.Message
	arguments string       // more of those of the latest call
	tokens    []chat.Token // those of the answer, if the request asks for log-probabilities
	echo      *chat.Echo   // the prompt, which precedes the rest
}

// A wording is what differs between the choices of the two routes.
type wording interface {
	// word returns the members of a choice that hold its next delta.
	word(d delta, vocabulary wire.Vocabulary) object
}

// names are a route's prefix of ids, and its object types of a whole reply and of a chunk.
type names struct{ idPrefix, whole, chunk string }

// envelope is a whole reply or a chunk of one.
type envelope struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []object `json:"choices"`
	Usage   object   `json:"usage,omitempty"`
	Timings object   `json:"timings,omitempty"`

	Loading  object `json:"loading,omitempty"`
	Queue    object `json:"queue,omitempty"`
	Progress object `json:"prompt_progress,omitempty"`
}

// A choice is one of the generations that a request asks for.
type choice struct {
	wording wording
	tokens  []chat.Token // not yet sent
	echo    *chat.Echo   // not yet sent
	reading reading
}

// reply is the [wire.Reply] of both routes.
type reply struct {
	stream        bool
	includeUsage  bool // in a stream
	hideReasoning bool
	progress      bool
	echo          bool
	variants      int

	vocabulary wire.Vocabulary
	blank      envelope // what every chunk starts from
	choices    []choice
	finished   []object // the choices of a whole reply
	unfinished int
	usage      chat.Usage // of the finished choices
}

func newReply(fields *generationFields, request *wire.Request, n names, newWording func(int) wording) *reply {
	count := request.Choices()
	r := &reply{
		stream:       fields.Stream,
		includeUsage: fields.StreamOptions.IncludeUsage,
		progress:     request.Progress,
		echo:         request.Echo,
		variants:     request.Variants,
		blank:        envelope{ID: n.idPrefix + rand.Text(), Object: n.whole, Created: time.Now().Unix()},
		finished:     make([]object, count),
		unfinished:   count,
	}
	if r.stream {
		r.blank.Object = n.chunk
	}
	for i := range count {
		r.choices = append(r.choices, choice{wording: newWording(i)})
	}
	return r
}

func (r *reply) Begin(w *wire.Writer, model wire.Model) error {
	r.open(w, model)
	return nil
}

func (r *reply) open(w *wire.Writer, model wire.Model) {
	r.vocabulary = model.Vocabulary
	r.blank.Model = model.Name
	if r.stream {
		w.OpenEvents()
	}
}

func (*reply) KeepAlive(w *wire.Writer) { w.SendComment("keep-alive") }

func (r *reply) Write(w *wire.Writer, index int, event chat.Event) error {
	c := &r.choices[index]
	switch event := event.(type) {
	case chat.Progress:
		return r.sendProgress(w, index, event)
	case chat.Echo:
		c.echo = &event
	case chat.Token:
		// Those who score a prompt take the last entry for the generated token's, even if that ends the text.
		if event.Answer || r.echo {
			c.tokens = append(c.tokens, event)
		}
	case chat.Text:
		return r.sendChunk(w, index, delta{Message: chat.Message{Content: string(event)}})
	case chat.Reasoning:
		if !r.hideReasoning {
			return r.sendChunk(w, index, delta{Message: chat.Message{Reasoning: string(event)}})
		}
	case chat.CallStart:
		begun := []chat.ToolCall{{ID: event.ID, Name: event.Name}}
		return r.sendChunk(w, index, delta{Message: chat.Message{ToolCalls: begun}})
	case chat.CallArguments:
		return r.sendChunk(w, index, delta{arguments: string(event)})
	case chat.Done:
		r.unfinished--
		r.addUsage(index, event.Usage)
		if r.stream {
			return r.finishChunks(w, index, event)
		}
		return r.finishWhole(w, index, event)
	}
	return nil
}

// addUsage counts each prompt once, however many replies it gets.
func (r *reply) addUsage(index int, u chat.Usage) {
	if index%r.variants == 0 {
		r.usage.PromptTokens += u.PromptTokens
		r.usage.CachedTokens += u.CachedTokens
	}
	r.usage.CompletionTokens += u.CompletionTokens
	r.usage.ReasoningTokens += u.ReasoningTokens
	r.usage.DraftedTokens += u.DraftedTokens
	r.usage.AcceptedTokens += u.AcceptedTokens
	// Choices run side by side.
	r.usage.Prefill = max(r.usage.Prefill, u.Prefill)
	r.usage.Decode = max(r.usage.Decode, u.Decode)
}

// word returns a part of a choice, with what has been held for it. The finish is empty until the last part.
func (r *reply) word(index int, d delta, finish chat.Finish) object {
	c := &r.choices[index]
	d.tokens = c.tokens
	d.echo = c.echo
	c.tokens = nil
	c.echo = nil
	worded := c.wording.word(d, r.vocabulary)
	worded["index"] = index
	worded["finish_reason"] = nullable(string(finish))
	return worded
}

func (r *reply) chunk(index int, d delta, finish chat.Finish) envelope {
	chunk := r.blank
	chunk.Choices = []object{r.word(index, d, finish)}
	return chunk
}

func (r *reply) sendChunk(w *wire.Writer, index int, d delta) error {
	if !r.stream {
		return nil // Done will bring all of the message.
	}
	return w.Send(r.chunk(index, d, ""))
}

func (r *reply) finishWhole(w *wire.Writer, index int, done chat.Done) error {
	if r.hideReasoning {
		done.Message.Reasoning = ""
	}
	r.finished[index] = r.word(index, delta{Message: done.Message}, done.Finish)
	if r.unfinished > 0 {
		return nil
	}
	whole := r.blank
	whole.Choices = r.finished
	whole.Usage = usage(r.usage)
	whole.Timings = timings(r.usage)
	return w.Send(whole)
}

func (r *reply) finishChunks(w *wire.Writer, index int, done chat.Done) error {
	last := r.chunk(index, delta{}, done.Finish)
	if r.unfinished > 0 {
		return w.Send(last)
	}
	last.Timings = timings(r.usage)
	if err := w.Send(last); err != nil {
		return err
	}
	if r.includeUsage {
		last.Choices = []object{}
		last.Usage = usage(r.usage)
		if err := w.Send(last); err != nil {
			return err
		}
	}
	w.SendData("[DONE]")
	return nil
}

func usage(u chat.Usage) object {
	return object{
		"prompt_tokens":         u.PromptTokens,
		"completion_tokens":     u.CompletionTokens,
		"total_tokens":          u.PromptTokens + u.CompletionTokens,
		"prompt_tokens_details": object{"cached_tokens": u.CachedTokens},
		"completion_tokens_details": object{
			"reasoning_tokens": u.ReasoningTokens,
			// Unlike OpenAI's, rejected tokens are no part of completion_tokens.
			"accepted_prediction_tokens": u.AcceptedTokens,
			"rejected_prediction_tokens": u.DraftedTokens - u.AcceptedTokens,
		},
	}
}

// timings is llama.cpp's report of speed.
func timings(u chat.Usage) object {
	report := object{
		"cache_n":          u.CachedTokens,
		"draft_n":          u.DraftedTokens,
		"draft_n_accepted": u.AcceptedTokens,
	}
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
