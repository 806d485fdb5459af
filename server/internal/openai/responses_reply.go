package openai

import (
	"cmp"
	"crypto/rand"
	"maps"
	"strings"
	"time"

	"prism/chat"
	"prism/server/internal/wire"
)

var idPrefixes = map[string]string{
	messageItem:      "msg_",
	reasoningItem:    "rs_",
	functionCallItem: "fc_",
	customCallItem:   "ctc_",
}

// response is the [wire.Reply] of /v1/responses. It builds its items event by event, and sends the events
// only if it is a stream.
type response struct {
	id     string
	stream bool
	tools  *toolbox
	keep   func(output []*item) // nil if the response is not to be stored
	fixed  object               // the members that do not change as it is written

	sequence int // of the next event
	output   []*item
	open     *item           // the last of output, while it is being written
	text     strings.Builder // of open
	err      error           // the first from sending
}

func newResponse(f *responseFields, tools *toolbox) *response {
	r := &response{id: "resp_" + rand.Text(), stream: f.Stream, tools: tools}
	r.fixed = object{
		"id":                   r.id,
		"object":               "response",
		"created_at":           time.Now().Unix(),
		"model":                f.Model,
		"instructions":         nullable(f.Instructions),
		"previous_response_id": nullable(f.Previous),
		"max_output_tokens":    f.MaxTokens,
		"temperature":          f.Temperature,
		"top_p":                f.TopP,
		"store":                !isFalse(f.Store),
		"parallel_tool_calls":  !isFalse(f.ParallelToolCalls),
		"tool_choice":          "auto",
		"tools":                []any{},
		"metadata":             object{},
		"error":                nil,
		"incomplete_details":   nil,
		"usage":                nil,
	}
	if f.Tools != nil {
		r.fixed["tools"] = f.Tools
	}
	if f.ToolChoice != nil {
		r.fixed["tool_choice"] = f.ToolChoice
	}
	return r
}

func (r *response) Begin(w *wire.Writer, model wire.Model) error {
	r.fixed["model"] = model.Name
	r.create(w)
	r.KeepAlive(w)
	return r.err
}

func (r *response) create(w *wire.Writer) {
	if r.stream {
		w.OpenEvents()
		r.send(w, "created", object{"response": r.snapshot(inProgress)})
	}
}

// KeepAlive sends an event, since a comment does not count as one with Codex.
func (r *response) KeepAlive(w *wire.Writer) {
	r.send(w, inProgress, object{"response": r.snapshot(inProgress)})
}

func (r *response) Write(w *wire.Writer, _ int, event chat.Event) error {
	switch event := event.(type) {
	case chat.Reasoning:
		r.writeReasoning(w, string(event))
	case chat.Text:
		r.writeText(w, string(event))
	case chat.CallStart:
		r.openItem(w, r.tools.begin(event))
	case chat.CallArguments:
		r.text.WriteString(string(event))
		if r.open.Type == functionCallItem { // A custom tool's text is known only once it is unquoted.
			r.sendOfItem(w, "function_call_arguments.delta", object{"delta": event})
		}
	case chat.ToolCall:
		r.closeItem(w, completed)
	case chat.CallFailed:
		r.dropCall()
	case chat.Done:
		return r.finish(w, event)
	}
	return r.err
}

func (r *response) writeReasoning(w *wire.Writer, text string) {
	if r.open == nil || r.open.Type != reasoningItem {
		r.openItem(w, itemFields{Type: reasoningItem})
		r.sendOfSummary(w, "reasoning_summary_part.added", object{"part": textPart("summary_text", "")})
	}
	r.text.WriteString(text)
	r.sendOfSummary(w, "reasoning_summary_text.delta", object{"delta": text})
	r.sendOfContent(w, "reasoning_text.delta", object{"delta": text})
}

func (r *response) writeText(w *wire.Writer, text string) {
	if r.open == nil || r.open.Type != messageItem {
		r.openItem(w, itemFields{Type: messageItem, Role: chat.RoleAssistant})
		r.sendOfContent(w, "content_part.added", object{"part": textPart("output_text", "")})
	}
	r.text.WriteString(text)
	r.sendOfContent(w, "output_text.delta", object{"delta": text, "logprobs": []any{}})
}

func (r *response) openItem(w *wire.Writer, fields itemFields) {
	r.closeItem(w, completed)
	fields.ID = idPrefixes[fields.Type] + rand.Text()
	fields.Status = inProgress
	r.open = &item{itemFields: fields, generated: true}
	r.output = append(r.output, r.open)
	r.send(w, "output_item.added", object{"output_index": len(r.output) - 1, "item": r.open.word()})
}

func (r *response) closeItem(w *wire.Writer, status string) {
	it := r.open
	if it == nil {
		return
	}
	text := r.text.String()
	switch it.Type {
	case reasoningItem:
		it.Content = parts{{Text: text}}
		r.sendOfSummary(w, "reasoning_summary_text.done", object{"text": text})
		r.sendOfSummary(w, "reasoning_summary_part.done", object{"part": textPart("summary_text", text)})
		r.sendOfContent(w, "reasoning_text.done", object{"text": text})
	case messageItem:
		it.Content = parts{{Text: text}}
		r.sendOfContent(w, "output_text.done", object{"text": text, "logprobs": []any{}})
		r.sendOfContent(w, "content_part.done", object{"part": textPart("output_text", text)})
	case functionCallItem:
		it.Arguments = wire.Arguments(text)
		r.sendOfItem(w, "function_call_arguments.done", object{"name": it.Name, "arguments": text})
	case customCallItem:
		it.Input = customInput(text)
		r.sendOfItem(w, "custom_tool_call_input.delta", object{"delta": it.Input})
		r.sendOfItem(w, "custom_tool_call_input.done", object{"input": it.Input})
	}
	it.Status = status
	r.send(w, "output_item.done", object{"output_index": len(r.output) - 1, "item": it.word()})
	r.open = nil
	r.text.Reset()
}

// dropCall forgets a call that failed. A client would run it on output_item.done, so that is never sent. The
// item keeps its place in the numbering of a stream, but has no type, and so is in no response or prompt.
func (r *response) dropCall() {
	r.open.itemFields = itemFields{ID: r.open.ID}
	r.open = nil
	r.text.Reset()
}

func (r *response) finish(w *wire.Writer, done chat.Done) error {
	status := completed
	if done.Finish == chat.FinishLength {
		status = incomplete
		r.fixed["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	r.closeItem(w, status)
	u := done.Usage
	r.fixed["usage"] = object{
		"input_tokens":          u.PromptTokens,
		"output_tokens":         u.CompletionTokens,
		"total_tokens":          u.PromptTokens + u.CompletionTokens,
		"input_tokens_details":  object{"cached_tokens": u.CachedTokens, "cache_write_tokens": 0},
		"output_tokens_details": object{"reasoning_tokens": u.ReasoningTokens},
	}
	if r.keep != nil { // before the client can follow up
		r.keep(r.output)
	}
	if !r.stream {
		return w.Send(r.snapshot(status))
	}
	r.send(w, status, object{"response": r.snapshot(status)})
	return r.err
}

// Failure makes the response a [wire.Failer].
func (r *response) Failure(w *wire.Writer, e *wire.Error) any {
	reworded := *e
	if e.Overflow != nil {
		reworded.Overflow = nil
		reworded.Message = "Your input exceeds the context window of this model. " + errorMessage(e)
		if !w.IsStreaming() {
			r.create(w) // If it asked for a stream, Codex knows an overflow only as the stream's end.
		}
	}
	if !w.IsStreaming() {
		return Error(&reworded)
	}
	r.fixed["error"] = object{"code": cmp.Or(e.Code, "server_error"), "message": reworded.Message}
	return r.event(failed, object{"response": r.snapshot(failed)})
}

// snapshot returns the response with the items that are finished.
func (r *response) snapshot(status string) object {
	output := []object{}
	for _, it := range r.output {
		if it != r.open && it.Type != "" {
			output = append(output, it.word())
		}
	}
	whole := maps.Clone(r.fixed)
	whole["status"] = status
	whole["output"] = output
	return whole
}

func (r *response) sendOfSummary(w *wire.Writer, kind string, members object) {
	members["summary_index"] = 0
	r.sendOfItem(w, kind, members)
}

func (r *response) sendOfContent(w *wire.Writer, kind string, members object) {
	members["content_index"] = 0
	r.sendOfItem(w, kind, members)
}

func (r *response) sendOfItem(w *wire.Writer, kind string, members object) {
	members["item_id"] = r.open.ID
	members["output_index"] = len(r.output) - 1
	r.send(w, kind, members)
}

func (r *response) send(w *wire.Writer, kind string, members object) {
	if r.stream && r.err == nil {
		r.err = w.Send(r.event(kind, members))
	}
}

func (r *response) event(kind string, members object) wire.Event {
	name := "response." + kind
	members["type"] = name
	members["sequence_number"] = r.sequence
	r.sequence++
	return wire.Event{Name: name, Data: members}
}
