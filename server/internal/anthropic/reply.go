package anthropic

import (
	"cmp"
	"crypto/rand"

	"prism/chat"
	"prism/server/internal/wire"
)

// signature stands where Anthropic signs thinking. Nothing checks it, but some clients replay only what is
// signed.
const signature = "prism"

// The types of the blocks of a reply.
const (
	textBlock     = "text"
	thinkingBlock = "thinking"
	toolUseBlock  = "tool_use"
)

// reply is the [wire.Reply] of /v1/messages.
type reply struct {
	stream bool
	id     string
	model  string

	open  string // the type of the block that is being streamed, if any
	index int    // of that block, or of the next
}

func (r *reply) Begin(w *wire.Writer, model wire.Model) error {
	r.id = "msg_" + rand.Text()
	r.model = model.Name
	if !r.stream {
		return nil
	}
	w.OpenEvents()
	// How much of the prompt is cached is not known yet. A client may ignore a later zero, so all counts
	// start there.
	return w.Send(event("message_start", object{"message": r.message([]object{}, chat.Done{})}))
}

func (*reply) KeepAlive(w *wire.Writer) {
	_ = w.Send(event("ping", object{})) // Strings always encode.
}

func (r *reply) Write(w *wire.Writer, _ int, e chat.Event) error {
	if r.stream {
		return r.writeEvents(w, e)
	}
	if done, isDone := e.(chat.Done); isDone {
		return w.Send(r.message(blocks(done.Message), done))
	}
	return nil
}

func (r *reply) writeEvents(w *wire.Writer, e chat.Event) error {
	switch e := e.(type) {
	case chat.Reasoning:
		start := r.ensure(w, thinkingBlock, object{"thinking": "", "signature": ""})
		return cmp.Or(start, r.sendDelta(w, "thinking_delta", "thinking", string(e)))
	case chat.Text:
		start := r.ensure(w, textBlock, object{"text": ""})
		return cmp.Or(start, r.sendDelta(w, "text_delta", "text", string(e)))
	case chat.CallStart:
		return r.ensure(w, toolUseBlock, object{"id": e.ID, "name": e.Name, "input": object{}})
	case chat.CallArguments:
		return r.sendDelta(w, "input_json_delta", "partial_json", string(e))
	case chat.ToolCall, chat.CallFailed:
		return r.closeBlock(w)
	case chat.Done:
		return cmp.Or(
			r.closeBlock(w),
			w.Send(event("message_delta", object{"delta": ending(e), "usage": usage(e.Usage)})),
			w.Send(event("message_stop", object{})),
		)
	}
	return nil
}

// ensure starts a block of a type, unless that is the one being streamed.
func (r *reply) ensure(w *wire.Writer, kind string, empty object) error {
	if r.open == kind {
		return nil
	}
	if err := r.closeBlock(w); err != nil {
		return err
	}
	r.open = kind
	empty["type"] = kind
	return w.Send(event("content_block_start", object{"index": r.index, "content_block": empty}))
}

func (r *reply) sendDelta(w *wire.Writer, kind, member, text string) error {
	delta := object{"type": kind, member: text}
	return w.Send(event("content_block_delta", object{"index": r.index, "delta": delta}))
}

func (r *reply) closeBlock(w *wire.Writer) error {
	if r.open == "" {
		return nil
	}
	if r.open == thinkingBlock {
		if err := r.sendDelta(w, "signature_delta", "signature", signature); err != nil {
			return err
		}
	}
	stop := event("content_block_stop", object{"index": r.index})
	r.open = ""
	r.index++
	return w.Send(stop)
}

func (r *reply) message(content []object, done chat.Done) object {
	message := ending(done)
	message["id"] = r.id
	message["type"] = "message"
	message["role"] = chat.RoleAssistant
	message["model"] = r.model
	message["content"] = content
	message["usage"] = usage(done.Usage)
	return message
}

func blocks(m chat.Message) []object {
	content := []object{}
	if m.Reasoning != "" {
		content = append(
			content,
			object{"type": thinkingBlock, "thinking": m.Reasoning, "signature": signature},
		)
	}
	if m.Content != "" {
		content = append(content, object{"type": textBlock, "text": m.Content})
	}
	for _, call := range m.ToolCalls {
		input := wire.JSON(cmp.Or(call.Arguments, "{}"))
		content = append(
			content,
			object{"type": toolUseBlock, "id": call.ID, "name": call.Name, "input": input},
		)
	}
	return content
}

// ending says why a reply ended, or has nulls for one that has not.
func ending(done chat.Done) object {
	members := object{"stop_reason": nil, "stop_sequence": nil}
	switch {
	case done.Finish == chat.FinishLength:
		members["stop_reason"] = "max_tokens"
	case done.Finish == chat.FinishToolCalls:
		members["stop_reason"] = "tool_use"
	case done.StopString != "":
		members["stop_reason"] = "stop_sequence"
		members["stop_sequence"] = done.StopString
	case done.Finish == chat.FinishStop:
		members["stop_reason"] = "end_turn"
	}
	return members
}

// usage leaves the cached tokens out of the input, unlike OpenAI's. Clients add the three up.
func usage(u chat.Usage) object {
	return object{
		"input_tokens":                u.PromptTokens - u.CachedTokens,
		"cache_read_input_tokens":     u.CachedTokens,
		"cache_creation_input_tokens": 0,
		"output_tokens":               u.CompletionTokens,
	}
}

// count is the [wire.Reply] of /v1/messages/count_tokens.
type count struct{}

func (count) Begin(*wire.Writer, wire.Model) error { return nil }
func (count) KeepAlive(*wire.Writer)               {}

func (count) Write(w *wire.Writer, _ int, e chat.Event) error {
	done, _ := e.(chat.Done) // the only event of its task
	return w.Send(object{"input_tokens": done.Usage.PromptTokens})
}
