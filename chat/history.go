package chat

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Clients send the whole history with every request, so one message that a template refuses would end the
// conversation for good. The functions here bring a history into the shape that a template wants. None
// changes the slice that it is given.

// missingQuestion stands for a user's turn that a client has trimmed away.
const missingQuestion = "Continue."

// placeSystem merges the leading system messages. Later ones keep their place, in a role that is shown.
func (f *format) placeSystem(messages []Message) []Message {
	placed := make([]Message, 0, len(messages))
	joins := make([]bool, 0, len(messages))
	leading := true
	var previous Role
	for _, m := range messages {
		instructs := m.Role.instructs()
		leading = leading && instructs
		switch {
		case !instructs:
		case leading || f.showsLateSystem:
			m.Role = RoleSystem
		case previous == RoleTool:
			// As a user's turn it would end the tool loop, whose reasoning the template then drops.
			m.Role = RoleTool
		default:
			m.Role = RoleUser
		}
		placed = append(placed, m)
		joins = append(joins, leading || instructs && m.Role == RoleTool)
		previous = m.Role
	}
	return joinRuns(placed, func(i int) bool { return joins[i] })
}

// systemAsUser makes a first system message the start of the user's turn.
func systemAsUser(messages []Message) []Message {
	if messages[0].Role != RoleSystem {
		return messages
	}
	messages = slices.Clone(messages)
	messages[0].Role = RoleUser
	return joinRuns(messages, func(i int) bool { return i == 1 && messages[i].Role == RoleUser })
}

// joinRuns adds each message for which joins holds to the one before it.
func joinRuns(messages []Message, joins func(index int) bool) []Message {
	var joined []Message
	for start := 0; start < len(messages); {
		end := start + 1
		for end < len(messages) && joins(end) {
			end++
		}
		joined = append(joined, join(messages[start:end]))
		start = end
	}
	return joined
}

func join(run []Message) Message {
	joined := run[0]
	if len(run) == 1 {
		return joined
	}
	joined.ToolCalls = nil
	var contents, reasonings []string
	for _, m := range run {
		contents = append(contents, m.Content)
		reasonings = append(reasonings, m.Reasoning)
		joined.ToolCalls = append(joined.ToolCalls, m.ToolCalls...)
	}
	joined.Content = paragraphs(contents...)
	joined.Reasoning = paragraphs(reasonings...)
	return joined
}

// paragraphs joins those of the texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// alternating returns a history in which the user speaks first, and then takes turns with the assistant.
func alternating(messages []Message) []Message {
	messages = joinRuns(messages, func(i int) bool {
		return messages[i].Role == messages[i-1].Role && messages[i].Role != RoleTool
	})
	first := 0
	if messages[0].Role == RoleSystem {
		first++
	}
	if first == len(messages) || messages[first].Role != RoleUser {
		messages = slices.Insert(messages, first, User(missingQuestion))
	}
	var turns []Message
	for i, m := range messages {
		if i > 0 && m.Role == RoleUser && messages[i-1].Role == RoleTool {
			turns = append(turns, Message{Role: RoleAssistant})
		}
		turns = append(turns, m)
	}
	return turns
}

// withShortIDs gives calls and their results ids of nine letters and digits, as Mistral's templates demand.
func withShortIDs(messages []Message) []Message {
	shorten := func(id string) string {
		digest := sha256.Sum256([]byte(id))
		return hex.EncodeToString(digest[:])[:9]
	}
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		if m.Role == RoleTool {
			m.ToolCallID = shorten(m.ToolCallID)
		}
		m.ToolCalls = slices.Clone(m.ToolCalls)
		for j := range m.ToolCalls {
			m.ToolCalls[j].ID = shorten(m.ToolCalls[j].ID)
		}
	}
	return messages
}

// oneCallATurn splits a turn of several calls, so that each is followed by the result in the same position.
func oneCallATurn(messages []Message) []Message {
	var split []Message
	for len(messages) > 0 {
		turn := messages[0]
		messages = messages[1:]
		if len(turn.ToolCalls) == 0 {
			split = append(split, turn)
		}
		for calls := range slices.Chunk(turn.ToolCalls, 1) {
			turn.ToolCalls = calls
			split = append(split, turn)
			turn = Message{Role: RoleAssistant} // Any text goes with the first call.
			if len(messages) > 0 && messages[0].Role == RoleTool {
				split = append(split, messages[0])
				messages = messages[1:]
			}
		}
	}
	return split
}
