package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"prism/chat"
	"prism/internal/chattest"
)

func TestTheEventsOfAMessage(t *testing.T) {
	s := start(t, scriptedModel(t), Options{KeepAlive: time.Hour})
	events := s.events(messagesPath, say("hello", "stream", true, "thinking", object{"type": "adaptive"}))
	assert.Equal(t, "message_start content_block_start content_block_delta content_block_stop "+
		"content_block_start content_block_delta content_block_stop "+
		"message_delta message_stop", outline(events))
	assert.Equal(t, "signature_delta", events[4].text("delta.type"))
	assert.Equal(t, 1, events[len(events)-3].number("index"))
	assert.Equal(t, "end_turn", events[len(events)-2].text("delta.stop_reason"))
}

func TestAMessageHasThinkingOnlyIfSomeoneAsks(t *testing.T) {
	m := scriptedModel(t)
	plain := start(t, m, Options{}).post(messagesPath, say("hello"), 200)
	assert.JSONEq(t, `[{"type": "text", "text": "Hey"}]`, plain.at("content").String())
	thinker := start(t, m, Options{Defaults: chat.Options{Thinking: chat.ThinkingOn}})
	assert.Equal(t, "Greet back.", thinker.post(messagesPath, say("hello"), 200).text("content.0.thinking"))
}

func TestAMessageSaysWhyItStopped(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Defaults: chat.Options{Thinking: chat.ThinkingOn}})
	for want, body := range map[string]object{
		"end_turn":   say("sunny"),
		"max_tokens": say("forever", "max_tokens", 2),
		"tool_use":   say("weather", "tools", []object{{"name": "sky"}, {"type": "web_search_20250305"}}),
	} {
		assert.Equal(t, want, s.post(messagesPath, body, 200).text("stop_reason"))
	}
	stopped := s.post(messagesPath, say("sunny", "stop_sequences", []string{"rain", "sun"}), 200)
	assert.Equal(t, "stop_sequence", stopped.text("stop_reason"))
	assert.Equal(t, "sun", stopped.text("stop_sequence"))
}

func TestTheModelReadsWhichToolsASearchFound(t *testing.T) {
	s := start(t, chattest.Random(t, "qwen3", chattest.Plain), Options{})
	promptTokens := func(found object) int {
		call := object{"type": "tool_use", "id": "1", "name": "search", "input": object{}}
		result := object{"type": "tool_result", "tool_use_id": "1", "content": []object{found}}
		body := object{"messages": []object{
			{"role": "user", "content": "?"},
			{"role": "assistant", "content": []object{call}},
			{"role": "user", "content": []object{result}},
		}}
		return s.post(messagesPath+"/count_tokens", body, 200).number("input_tokens")
	}
	want := promptTokens(object{"type": "text", "text": "The tool sky can now be called."})
	assert.Equal(t, want, promptTokens(object{"type": "tool_reference", "tool_name": "sky"}))
}
