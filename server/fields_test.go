package server

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/sample"
)

// with returns a chat request with one message and the members of a JSON object.
func with(t *testing.T, text, members string) object {
	t.Helper()
	body := say(text)
	require.NoError(t, json.Unmarshal([]byte("{"+members+"}"), &body), members)
	return body
}

func TestEveryWayToGiveASchemaBindsTheAnswer(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	const schema = `{"const": 42}`
	for _, members := range []string{
		`"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}`,
		`"response_format": {"type": "json_schema", "json_schema": SCHEMA}`,
		`"response_format": {"type": "json_object", "json_schema": SCHEMA}`,
		`"response_format": {"type": "text", "json_schema": {"schema": SCHEMA}}`,
		`"response_format": {"json_schema": SCHEMA}`,
		`"response_format": {"type": "json_object", "schema": SCHEMA}`,
		`"response_format": {"type": "json_schema", "schema": {"name": "n", "schema": SCHEMA}}`,
		`"json_schema": SCHEMA`,
		`"json_schema": {"name": "n", "strict": true, "schema": SCHEMA}`,
		`"json_schema": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}`,
		`"json_schema": {"name": "n", "schema": "a note", "const": 42}`,
		`"guided_json": SCHEMA`,
		`"guided_json": "{\"const\": 42}"`,
		`"guided_json": SCHEMA, "json_schema": SCHEMA, "response_format": {"type": "json_object"}`,
		`"guided_regex": "4[2]"`,
		`"guided_choice": ["42"]`,
		`"guided_grammar": "root ::= \"42\""`,
		`"structured_outputs": {"json": SCHEMA, "regex": null, "disable_any_whitespace": false}`,
		`"structured_outputs": {"regex": "4[2]"}`,
		`"structured_outputs": {"choice": ["42"]}`,
		`"structured_outputs": {"grammar": "root ::= \"42\""}`,
	} {
		body := with(t, "sunny", `"enable_thinking": false, `+strings.ReplaceAll(members, "SCHEMA", schema))
		assert.Equal(t, "42", strings.TrimSpace(s.result(chatPath, body, 200).text()), members)
	}
	body := say("sunny", "enable_thinking", false, "max_tokens", 1)
	body["structured_outputs"] = object{"json_object": true}
	assert.Equal(t, "{", s.result(chatPath, body, 200).text())
}

func TestAStopStringNeverBreaksAConstrainedAnswer(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Defaults: chat.Options{Thinking: chat.ThinkingOff}})
	for _, stream := range []bool{false, true} {
		body := say("sunny", "stop", ",", "json_schema", object{"const": []int{1, 2}}, "stream", stream)
		text, err := readText(s.open(chatPath, body))
		require.NoError(t, err)
		assert.JSONEq(t, "[1, 2]", text)
	}
	// Where the text before it is complete, it does stop.
	got := s.result(completionsPath, object{"prompt": "<|sunny|>", "stop": " sun", "guided_regex": ".+"}, 200)
	assert.Equal(t, "It is", got.text())
}

func TestAnAmbiguousGrammarHoldsForALongReply(t *testing.T) {
	const length = 2000
	s := start(t, chattest.Random(t, "qwen3", chattest.Plain), Options{})
	body := object{
		"prompt":     "x",
		"grammar":    `root ::= ([a-z]+ " "?)+`,
		"logit_bias": map[int32]int{'a': 100},
		"max_tokens": length,
	}
	assert.Equal(t, strings.Repeat("a", length), s.result(completionsPath, body, 200).text())
}

func TestOtherServersNamesForLimitsAndEnds(t *testing.T) {
	m := scriptedModel(t)
	s := start(t, m, Options{})
	assert.Equal(t, "It is", s.result(chatPath, say("sunny", "n_predict", 1), 200).text())
	assert.Equal(t, "It is", s.result(chatPath, say("sunny", "n_predict", -1, "max_tokens", 1), 200).text())

	last, _ := m.Tokenizer().Lookup(" sunny.")
	assert.Equal(t, "It is", s.result(chatPath, say("sunny", "stop_token_ids", []int32{last}), 200).text())

	endless := say("sunny", "ignore_eos", true, "max_tokens", 4)
	got := s.result(chatPath, endless, 200)
	assert.Equal(t, "It is sunny.", got.text())
	assert.Equal(t, 4, got.Usage.Completion)
	endless["skip_special_tokens"] = false
	assert.Equal(t, "It is sunny.<|im_end|><|im_end|>", s.result(chatPath, endless, 200).text())
}

func TestOtherServersNamesForReasoning(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	for members, want := range map[string]string{
		`"enable_thinking": false`:        "",
		`"reasoning": {"effort": "none"}`: "",
		`"reasoning": {"enabled": false}`: "",
		`"include_reasoning": false`:      "",
		`"thinking_budget_tokens": 0`:     "",
		`"thinking_budget_tokens": 1`:     "Greet",
		`"thinking_token_budget": 1`:      "Greet",
		`"reasoning_budget_tokens": 1`:    "Greet",
		`"reasoning": {"max_tokens": 1}`:  "Greet",
		`"thinking_token_budget": -1`:     "Greet back.",
	} {
		got := s.result(chatPath, with(t, "hello", members), 200)
		assert.Equal(t, want, got.Choices[0].Message.Reasoning, members)
	}
	assert.NotContains(t, s.steady(say("hello", "include_reasoning", false, "stream", true)), "Greet")
}

func TestOtherServersNamesForSampling(t *testing.T) {
	greedy := chat.Options{MaxTokens: 12, Sampling: func(o *sample.Options) { o.Temperature = 0 }}
	s := start(t, chattest.Random(t, "qwen3", chattest.Plain), Options{Defaults: greedy})
	text := func(members string) string { return s.result(chatPath, with(t, "hi", members), 200).text() }
	assert.Equal(t, text(`"repeat_penalty": 0.01`), text(`"repetition_penalty": 0.01`))
	assert.NotEqual(t, text(""), text(`"repetition_penalty": 0.01`))
	assert.Equal(t, strings.Repeat("A", 12), text(`"logit_bias": [[65, 100], [66, 200], [66, false]]`))
	assert.Equal(t, text(""), text(`"logit_bias": []`))
	for _, field := range []string{"n_probs", "top_logprobs"} {
		assert.Contains(t, s.steady(say("hi", field, 1)), `"top_logprobs":[{`, field)
	}
}

func TestFieldsThatReachTheTemplate(t *testing.T) {
	const template = "{{ documents[0].text if documents }}{{ 'go' if add_generation_prompt }}."
	s := start(t, chattest.Random(t, "qwen3", template), Options{Defaults: chat.Options{MaxTokens: 1}})
	for members, prompt := range map[string]string{
		``:                               "go.",
		`"add_generation_prompt": false`: ".",
		`"documents": [{"text": "abc"}]`: "abcgo.",
	} {
		assert.Equal(t, len(prompt), s.result(chatPath, with(t, "hi", members), 200).Usage.Prompt, members)
	}
}

func TestFieldsThatCannotBeHonouredAreRefusedByName(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	for members, field := range map[string]string{
		`"modalities": ["text", "audio"]`:                     "modalities",
		`"web_search_options": {}`:                            "web_search_options",
		`"function_call": {"name": "f"}`:                      "function_call",
		`"mirostat": 2`:                                       "mirostat",
		`"typical_p": 0.9`:                                    "typical_p",
		`"samplers": ["temperature", "top_k"]`:                "samplers",
		`"min_tokens": 5`:                                     "min_tokens",
		`"bad_words": ["` + strings.Repeat("a", 2000) + `"]`:  "bad_words",
		`"chat_template": "{{ messages }}"`:                   "chat_template",
		`"logit_bias": [["word", 1]]`:                         "logit_bias",
		`"logit_bias": [[65]]`:                                "logit_bias",
		`"guided_choice": []`:                                 "guided_choice",
		`"guided_regex": "("`:                                 "guided_regex",
		`"guided_regex": "a", "guided_choice": ["a"]`:         "guided_choice",
		`"json_schema": {"const": 1}, "guided_json": {}`:      "guided_json",
		`"json_schema": {"name": "n", "parameters": {}}`:      "json_schema",
		`"structured_outputs": {"whitespace_pattern": " "}`:   "structured_outputs.whitespace_pattern",
		`"messages": [{"role": "user", "function_call": {}}]`: "messages.function_call",
	} {
		got := s.result(chatPath, with(t, "sunny", members), 400).Error
		assert.Equal(t, field, got.Param)
		assert.Contains(t, got.Message, field)
	}
}

func TestValuesThatAskForNothingAreAccepted(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	const body = `{"messages": [{"role": "user", "content": "sunny"}], "n": 1, "typical_p": 1.0,
		"mirostat": 0, "mirostat_tau": 5, "dry_multiplier": 0.0, "dry_base": 1.75,
		"xtc_probability": 0, "xtc_threshold": 0.1, "samplers": [
			"penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
		"bad_words": [ ], "modalities": [ "text" ], "audio": null, "guided_json": null, "guided_choice": null,
		"structured_outputs": null, "reasoning": null, "cache_salt": null, "user": "u", "priority": 1}`
	assert.Equal(t, "It is sunny.", s.result(chatPath, body, 200).text())
}

func TestFieldsThatChangeNoReplyAreAccepted(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	for _, members := range []string{
		`"timings_per_token": true`,
		`"stream_options": {"continuous_usage_stats": true}`,
		`"response_fields": ["choices"]`,
	} {
		assert.Equal(t, "It is sunny.", s.result(chatPath, with(t, "sunny", members), 200).text(), members)
	}
}

func TestDRYEndsALoop(t *testing.T) {
	looping := chattest.Scripted(t, []string{"<|go|>", "on ", "on "})
	s := start(t, looping, Options{Defaults: chat.Options{MaxTokens: 8}})
	loop := strings.Repeat("on ", 8)
	assert.Equal(t, loop, s.result(chatPath, with(t, "go", `"dry_multiplier": 0`), 200).text())
	assert.NotEqual(t, loop, s.result(chatPath, with(t, "go", `"dry_multiplier": 100`), 200).text())
}
