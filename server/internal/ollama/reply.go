package ollama

import (
	"cmp"
	"time"

	"prism/chat"
	"prism/server/internal/wire"
)

// A wording returns the members that hold a part of a reply. It is what differs between the two routes.
type wording func(part chat.Message, earlierCalls int) object

func wordGenerate(part chat.Message, _ int) object {
	members := object{"response": part.Content}
	if part.Reasoning != "" {
		members["thinking"] = part.Reasoning
	}
	return members
}

func wordChat(part chat.Message, earlierCalls int) object {
	message := object{"role": chat.RoleAssistant, "content": part.Content}
	if part.Reasoning != "" {
		message["thinking"] = part.Reasoning
	}
	var calls []object
	for i, call := range part.ToolCalls {
		arguments := wire.JSON(cmp.Or(call.Arguments, "{}"))
		function := object{"index": earlierCalls + i, "name": call.Name, "arguments": arguments}
		calls = append(calls, object{"id": call.ID, "function": function})
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	return object{"message": message}
}

// reply is the [wire.Reply] of both routes.
type reply struct {
	word   wording
	stream bool
	reason string // for a request that generates nothing

	received, begun time.Time
	model           wire.Model
	calls           int          // how many have been sent
	tokens          []chat.Token // not yet sent
}

func newReply(request *wire.Request, stream bool, word wording) *reply {
	r := &reply{word: word, stream: stream, received: time.Now()}
	if request.Unloads() {
		r.reason = "unload"
	} else if request.Task == wire.LoadModel {
		r.reason = "load"
	}
	return r
}

func (r *reply) Begin(w *wire.Writer, model wire.Model) error {
	r.model = model
	r.begun = time.Now()
	if r.stream {
		w.OpenLines()
	}
	return nil
}

// KeepAlive sends an empty part, since clients fail on a blank line.
func (r *reply) KeepAlive(w *wire.Writer) {
	_ = w.Send(r.line(chat.Message{})) // Strings and finite numbers always encode.
}

func (r *reply) Write(w *wire.Writer, _ int, event chat.Event) error {
	var part chat.Message
	switch event := event.(type) {
	case chat.Done:
		return w.Send(r.lastLine(event))
	case chat.Token:
		if event.Answer {
			r.tokens = append(r.tokens, event)
		}
		return nil
	case chat.Text:
		part.Content = string(event)
	case chat.Reasoning:
		part.Reasoning = string(event)
	case chat.ToolCall: // Arguments are an object here, so a call cannot come in pieces.
		part.ToolCalls = []chat.ToolCall{event}
	default:
		return nil
	}
	if !r.stream {
		return nil // Done will bring all of the message.
	}
	return w.Send(r.line(part))
}

func (r *reply) line(part chat.Message) object {
	line := r.word(part, r.calls)
	r.calls += len(part.ToolCalls)
	line["model"] = tagged(r.model.Name)
	line["created_at"] = time.Now().UTC()
	line["done"] = false
	if r.tokens != nil {
		line["logprobs"] = wire.LogProbs(r.tokens, r.model.Vocabulary)
		r.tokens = nil
	}
	return line
}

func (r *reply) lastLine(done chat.Done) object {
	if r.stream {
		done.Message = chat.Message{}
	}
	line := r.line(done.Message)
	line["done"] = true
	if r.reason != "" {
		line["done_reason"] = r.reason
		return line
	}
	line["done_reason"] = "stop" // after a call too
	if done.Finish == chat.FinishLength {
		line["done_reason"] = "length"
	}
	line["total_duration"] = time.Since(r.received)
	line["load_duration"] = r.begun.Sub(r.received)
	line["prompt_eval_count"] = done.Usage.PromptTokens
	line["prompt_eval_cached_count"] = done.Usage.CachedTokens
	line["prompt_eval_duration"] = done.Usage.Prefill
	line["eval_count"] = done.Usage.CompletionTokens
	// Clients divide by it, and it leaves out the first token.
	line["eval_duration"] = max(done.Usage.Decode, 1)
	return line
}
