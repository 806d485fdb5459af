package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"prism/chat"
	"prism/internal/chatjson"
)

// A Part is a piece of a message. Every protocol's parts come down to those of OpenAI's.
type Part = chatjson.Part

// A History puts messages together from the pieces in which protocols send them. What the assistant thinks,
// says and calls with nothing in between makes one message.
type History struct {
	entries    []entry
	unanswered []chat.ToolCall // of the assistant's latest message
	calls      int
}

type entry struct {
	chat.Message // without its content and reasoning, which are joined at the end
	parts        []Part
	thoughts     []string
}

// Add adds a whole message, whose content is the parts. It stays apart from the one before it.
func (h *History) Add(m chat.Message, parts ...Part) {
	h.entries = append(h.entries, entry{Message: m, parts: parts, thoughts: []string{m.Reasoning}})
}

// Say adds what someone wrote.
func (h *History) Say(role chat.Role, parts ...Part) {
	if role != chat.RoleAssistant {
		h.entries = append(h.entries, entry{Message: chat.Message{Role: role}, parts: parts})
		return
	}
	e := h.assistant()
	e.parts = append(e.parts, parts...)
}

// Think adds reasoning of the assistant's.
func (h *History) Think(text string) {
	if text != "" {
		e := h.assistant()
		e.thoughts = append(e.thoughts, text)
	}
}

// Call adds a call of the assistant's. One without an id gets one, the same each time that it is sent.
func (h *History) Call(call chat.ToolCall) {
	h.calls++
	call.ID = cmp.Or(call.ID, fmt.Sprint("call_", h.calls))
	e := h.assistant()
	e.ToolCalls = append(e.ToolCalls, call)
	h.unanswered = append(h.unanswered, call)
}

// Answer adds the result of a call. Without an id it answers the first open call to the named tool, or
// without a name too, the first of all.
func (h *History) Answer(id, name string, parts ...Part) {
	const maxSearch = 1024 // so that a body full of stray results takes linear time
	candidates := h.unanswered[:min(len(h.unanswered), maxSearch)]
	i := slices.IndexFunc(candidates, func(call chat.ToolCall) bool {
		return call.ID == id || id == "" && (name == "" || call.Name == name)
	})
	call := chat.ToolCall{ID: id, Name: name}
	if i >= 0 {
		call = candidates[i]
		copy(candidates[1:], candidates[:i])
		h.unanswered = h.unanswered[1:]
	}
	h.entries = append(h.entries, entry{Message: call.Result(""), parts: parts})
}

// assistant returns the message that the assistant is writing.
func (h *History) assistant() *entry {
	if len(h.entries) == 0 || h.entries[len(h.entries)-1].Role != chat.RoleAssistant {
		h.entries = append(h.entries, entry{Message: chat.Message{Role: chat.RoleAssistant}})
		h.unanswered = nil
	}
	return &h.entries[len(h.entries)-1]
}

// Messages returns the conversation. It refuses an unreadable part only in a user's message that has had no
// answer. Elsewhere it leaves a note, since a client resends its history and could never get past a refusal.
func (h *History) Messages() ([]chat.Message, error) {
	messages := make([]chat.Message, len(h.entries))
	var refusal error
	for i, e := range h.entries {
		messages[i] = e.join()
		unreadable := slices.IndexFunc(e.parts, func(p Part) bool { return p.Unreadable != "" })
		switch {
		case e.Role == chat.RoleUser && unreadable >= 0:
			refusal = BadRequest(
				"",
				"content of type %.40q is not supported: only text and inline images are",
				e.parts[unreadable].Unreadable,
			)
		case e.Role == chat.RoleAssistant && i < len(h.entries)-1:
			refusal = nil
		}
	}
	return messages, refusal
}

func (e entry) join() chat.Message {
	message := e.Message
	message.Content = chatjson.Join(e.parts, func(text string, at int) {
		image := chat.ParseImage(text)
		image.At = at
		message.Images = append(message.Images, image)
	})
	message.Reasoning = strings.Join(e.thoughts, "\n")
	return message
}
