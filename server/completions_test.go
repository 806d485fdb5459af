package server

import (
	"bufio"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
)

func TestAnEchoScoresEachTokenAsGeneratingItWould(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		generated := s.post(completionsPath, object{
			"prompt": "Once", "max_tokens": 3, "temperature": 0, "logprobs": 1,
			"logit_bias": object{"120": 100}, // x
		}, 200).at("choices.0.logprobs")

		body := object{"prompt": []string{"Oncexxx", "O"}, "echo": true, "logprobs": 1, "max_tokens": 0}
		echoed := s.post(completionsPath, body, 200)
		assert.Equal(t, "Oncexxx", echoed.text("choices.0.text"))
		scores := echoed.at("choices.0.logprobs")
		for _, list := range []string{"token_logprobs", "top_logprobs"} {
			assert.Nil(t, scores.list(list)[0].json)
			assert.Equal(t, generated.list(list), scores.list(list)[4:])
		}
		assert.Equal(t, "[0,1,2,3,4,5,6]", scores.at("text_offset").String())
		assert.Equal(t, "[null]", echoed.at("choices.1.logprobs.token_logprobs").String())
		assert.Equal(t, 8, echoed.number("usage.total_tokens"))
		assert.Zero(t, echoed.number("usage.prompt_tokens_details.cached_tokens"))
	})
}

func TestAnEchoHasAnEntryForTheTokenThatEndsTheText(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	body := object{"prompt": [][]int{{65, 66}}, "echo": true, "logprobs": 1, "max_tokens": 1}
	choice := s.post(completionsPath, body, 200).at("choices.0")
	assert.Equal(t, "AB", choice.text("text"))
	assert.JSONEq(t, `["A", "B", "<|im_end|>"]`, choice.at("logprobs.tokens").String())
}

func TestSeveralRepliesDifferAndReadTheirPromptOnce(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		const replies, questionTokens = 6, 300
		question := strings.Repeat("x", questionTokens)
		body := say(question, "n", replies, "seed", 1, "max_tokens", 8, "ignore_eos", true)
		got := s.result(chatPath, body, 200)
		assert.Equal(t, replies*8, got.Usage.Completion)
		assert.GreaterOrEqual(t, s.cachedInMetrics(), (replies-1)*questionTokens)

		body["n"] = 1
		for i, choice := range got.Choices {
			body["seed"] = 1 + i
			assert.Equal(t, s.result(chatPath, body, 200).Choices[0], choice)
		}
	})
}

func TestTheChoicesOfAStreamEachEndBeforeIt(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	body := object{"prompt": []string{"<|sunny|>", "<|hello-off|>"}, "n": 2, "stream": true}
	texts := make([]string, 4)
	for _, chunk := range s.events(completionsPath, body) {
		texts[chunk.number("choices.0.index")] += chunk.text(
			"choices.0.text",
		) + chunk.text(
			"choices.0.finish_reason",
		)
	}
	assert.Equal(t, []string{"It is sunny.stop", "It is sunny.stop", "Heystop", "Heystop"}, texts)
	body["n"] = 600
	assert.Contains(t, s.post(completionsPath, body, 400).text("error.message"), "at most 1024")
}

func TestProgressTellsThePlaceInTheQueueAndThenThePrompt(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Parallel: 1})
	free := s.occupy()
	body := say(strings.Repeat("x", 600), "stream", true, "return_progress", true)
	await := func(lines *bufio.Scanner, want string) {
		for !strings.Contains(lines.Text(), want) {
			require.True(t, lines.Scan(), want)
		}
	}
	first := s.open(chatPath, body)
	await(bufio.NewScanner(first.Body), `"queue":{"position":1}`)
	second := bufio.NewScanner(s.open(chatPath, body).Body)
	await(second, `"queue":{"position":2}`)
	require.NoError(t, first.Body.Close())
	await(second, `"queue":{"position":1}`)
	free()
	await(second, `"prompt_progress":{"cache":0,"processed":0,`)
	await(second, "[DONE]")

	again := s.events(chatPath, body)[0].at("prompt_progress")
	assert.GreaterOrEqual(t, again.number("cache"), again.number("total")-1)
}

func TestProgressTellsOfALoadBeforeTheRequestIsChecked(t *testing.T) {
	s := startSeveral(t, testSources(), Options{})
	body := say("Hi", "model", "dense", "max_tokens", 1, "stream", true, "return_progress", true)
	assert.Equal(t, "dense", s.events(chatPath, body)[0].text("loading.model"))
	assert.Positive(t, s.events(chatPath, body)[0].number("prompt_progress.total"))

	body["model"] = "hybrid"
	body["temperature"] = -1
	events := s.events(chatPath, body)
	require.Len(t, events, 2)
	assert.Contains(t, events[1].text("error.message"), "emperature")
}

func TestPropertiesAndTheTokenizerUnderVLLMsNames(t *testing.T) {
	m := chattest.Random(t, "qwen3", chattest.Plain)
	s := start(t, m, Options{Session: model.SessionOptions{Context: 300}})
	assert.Equal(t, 300, s.post("/props", nil, 200).number("default_generation_settings.n_ctx"))
	info := s.post("/tokenizer_info", nil, 200)
	assert.Equal(t, "<|im_end|>", info.text("eos_token"))
	assert.Equal(t, chattest.Plain, info.text("chat_template"))
	tokens := s.post("/tokenize", object{"prompt": "AB", "add_special_tokens": false}, 200)
	assert.Equal(t, "AB", s.post("/detokenize", tokens.json, 200).text("prompt"))
}
