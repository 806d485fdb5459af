package server

import (
	"crypto/rand"
	"time"

	"prism/chat"
)

// A delta is a part of a reply, or all of it.
type delta struct {
	chat.Message
	tokens []chat.Token
}

// A dialect is the way in which one route words replies.
type dialect interface {
	// names returns the prefix of ids, and the object types of a whole reply and of a chunk.
	names() (idPrefix, whole, chunk string)
	// choice words the next delta. The finish is empty until the last.
	choice(d delta, finish chat.Finish) any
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

// generate waits for a place, runs the request and sends the reply.
func (s *Server) generate(x *exchange, request *chat.Request, g *generation, words dialect) error {
	idPrefix, kind, chunkKind := words.names()
	if g.Stream {
		kind = chunkKind
		defer x.stream(s.options.KeepAlive)()
	}
	reply := envelope{ID: idPrefix + rand.Text(), Object: kind, Created: time.Now().Unix(), Model: s.options.Name}
	var tokens []chat.Token
	done, err := s.run(x, request, func(event chat.Event) error {
		var d delta
		switch event := event.(type) {
		case chat.Token:
			if event.Answer {
				tokens = append(tokens, event)
			}
			return nil
		case chat.Text:
			d.Content = string(event)
		case chat.Reasoning:
			d.Reasoning = string(event)
		case chat.ToolCall:
			d.ToolCalls = []chat.ToolCall{event}
		default:
			return nil
		}
		if !g.Stream {
			return nil
		}
		d.tokens, tokens = tokens, nil
		reply.Choices = []any{words.choice(d, "")}
		return x.send(reply)
	})
	if err != nil {
		return err
	}
	reply.Timings = timings(done.Usage)
	if !g.Stream {
		reply.Choices, reply.Usage = []any{words.choice(delta{done.Message, tokens}, done.Finish)}, usage(done.Usage)
		return x.send(reply)
	}
	reply.Choices = []any{words.choice(delta{tokens: tokens}, done.Finish)}
	if err = x.send(reply); err == nil && g.StreamOptions.IncludeUsage {
		reply.Choices, reply.Usage = []any{}, usage(done.Usage)
		err = x.send(reply)
	}
	x.write([]byte("data: [DONE]\n\n"))
	return err
}

// run holds one of the parallel places while it passes the events of a reply to each.
func (s *Server) run(x *exchange, request *chat.Request, each func(chat.Event) error) (done chat.Done, err error) {
	start := time.Now()
	select {
	case s.running <- struct{}{}:
		defer func() { <-s.running }()
	case <-x.ctx.Done():
		return done, x.ctx.Err()
	}
	s.metrics.queued.Observe(time.Since(start).Seconds())

	for event, err := range request.Stream(x.ctx) {
		if err == nil {
			err = each(event)
		}
		if err != nil {
			// Only these errors are logged: those about a request may quote it.
			x.notes = []any{"error", err}
			return done, err
		}
		done, _ = event.(chat.Done)
	}
	u := done.Usage
	s.metrics.countReply(u)
	x.notes = []any{"prompt", u.PromptTokens, "cached", u.CachedTokens, "generated", u.CompletionTokens, "finish", done.Finish}
	return done, nil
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
		milliseconds, perToken, perSecond := took.Seconds()*1000, 0.0, 0.0
		if steps > 0 && took > 0 {
			perToken, perSecond = milliseconds/float64(steps), float64(steps)/took.Seconds()
		}
		report[name+"_n"], report[name+"_ms"] = tokens, milliseconds
		report[name+"_per_token_ms"], report[name+"_per_second"] = perToken, perSecond
	}
	add("prompt", u.PromptTokens-u.CachedTokens, u.PromptTokens-u.CachedTokens, u.Prefill)
	add("predicted", u.CompletionTokens, u.CompletionTokens-1, u.Decode) // The first token comes with the prefill.
	return report
}
