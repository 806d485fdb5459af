package server

import (
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
	"prism/server/internal/wire"
)

func TestBodiesAreCapped(t *testing.T) {
	s, err := New(scriptedModel(t), Options{})
	require.NoError(t, err)
	for _, declared := range []int64{wire.MaxBodyBytes + 1, -1} {
		body := strings.Repeat(" ", wire.MaxBodyBytes+1)
		request := newRequest(t.Context(), "http://localhost"+chatPath, body)
		request.ContentLength = declared
		assert.Equal(t, 413, handle(s, request, "127.0.0.1:1").Code)
	}
	tooMuchText := `{"content": "iVBOR` + strings.Repeat("x", wire.MaxTextBytes) + `"}`
	prose := newRequest(t.Context(), "http://localhost"+chatPath, say(strings.Repeat("x", wire.MaxTextBytes)))
	assert.Equal(t, 413, handle(s, prose, "127.0.0.1:1").Code)
	braces := strings.Repeat("{},", wire.MaxObjects)
	for body, want := range map[string]int{
		`{"content": "", "a": [` + braces + `1]}`: 413,
		`{"content": "\"` + braces + `"}`:         200,
		tooMuchText:                               413,
	} {
		request := newRequest(t.Context(), "http://localhost/tokenize", body)
		assert.Equal(t, want, handle(s, request, "127.0.0.1:1").Code)
	}
}

// textBodies holds a body for each route that takes text, with a verb for a JSON string's content.
var textBodies = map[string]string{
	chatPath:        `{"max_tokens": 1, "messages": [{"role": "user", "content": "%s"}]}`,
	completionsPath: `{"max_tokens": 1, "prompt": "%s"}`,
	"/tokenize":     `{"content": "%s"}`,
}

func TestTextThatIsNotUTF8IsRefused(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	broken := []string{"caf\xe9", "\xf0\x9f", `\ud83d`, `\ude00`, `\uD83Dx`, `\ud83d\ud83d`, `\\\ud83d`}
	for path, body := range textBodies {
		for _, text := range broken {
			got := s.result(path, fmt.Sprintf(body, text), 400)
			assert.Regexp(t, "not UTF-8|half of a surrogate pair", got.Error.Message, "%s: %q", path, text)
		}
		for _, text := range []string{"café", `\ud83d\ude00`, `\\ud83d`, `\ufffd`, "\ufffd"} {
			s.result(path, fmt.Sprintf(body, text), 200)
		}
	}
}

var reportedLength = regexp.MustCompile(`context length is 256 tokens.* resulted in (at least )?(\d+) tokens`)

func TestAnOverflowGivesTheLengthExactlyUpToAFewContexts(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Session: model.SessionOptions{Context: 256}})
	for _, length := range []int{256, 1000} {
		got := s.result(completionsPath, object{"prompt": strings.Repeat("x", length)}, 400).Error
		assert.Equal(t, "context_length_exceeded", got.Code)
		assert.Contains(t, got.Message, fmt.Sprintf("resulted in %d tokens", length))
	}
}

func TestAHugePromptIsRefusedWithALowerBoundInLittleMemory(t *testing.T) {
	const size, maxAllocated = 8_000_000, 100_000_000
	m := chattest.Random(t, "qwen3", chattest.Plain)
	s, err := New(m, Options{Session: model.SessionOptions{Context: 256}})
	require.NoError(t, err)
	for _, path := range []string{chatPath, completionsPath} {
		for _, unit := range []string{"x", "some words ", `a line\n`, "<think>"} {
			body := fmt.Sprintf(textBodies[path], strings.Repeat(unit, size/len(unit)))
			request := newRequest(t.Context(), "http://localhost"+path, body)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			response := handle(s, request, "127.0.0.1:1")
			runtime.ReadMemStats(&after)

			match := reportedLength.FindStringSubmatch(response.Body.String())
			require.NotNil(t, match, response.Body.String())
			assert.Equal(t, "at least ", match[1])
			length, err := strconv.Atoi(match[2])
			require.NoError(t, err)
			assert.Greater(t, length, 256)
			assert.LessOrEqual(t, length, size+100)
			allocated := after.TotalAlloc - before.TotalAlloc
			t.Logf("%s, %q: %d MB allocated", path, unit, allocated/1e6)
			assert.Less(t, allocated, uint64(maxAllocated), "%s, %q", path, unit)
		}
	}
}
