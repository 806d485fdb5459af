package server

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
)

// crampedModel has memory for the state of one session of about so many tokens.
func crampedModel(t *testing.T, architecture string, tokens int64) *model.Model {
	t.Helper()
	info := chattest.Random(t, architecture, chattest.Plain).Info()
	options := model.Options{StateBytes: info.SessionBytes + tokens*info.TokenBytes}
	return chattest.RandomWith(t, architecture, chattest.Plain, options)
}

// together returns the replies to streamed chat requests that all get their places at one moment.
func (s *testServer) together(bodies []object) []streamed {
	s.t.Helper()
	var frees []func()
	for range s.options.Parallel {
		frees = append(frees, s.occupy())
	}
	var responses []answer
	for _, body := range bodies {
		body["stream"] = true
		body["stream_options"] = object{"include_usage": true}
		responses = append(responses, s.open(chatPath, body))
	}
	for _, free := range frees {
		free()
	}
	replies := make([]streamed, len(bodies))
	var clients sync.WaitGroup
	for i, response := range responses {
		clients.Go(func() {
			var err error
			replies[i], err = readStream(response)
			assert.NoError(s.t, err)
			assert.Empty(s.t, replies[i].last.Error.Message)
		})
	}
	clients.Wait()
	return replies
}

// checkTheyGetWhatTheyWouldAlone sends requests that fit one at a time, but not together.
func checkTheyGetWhatTheyWouldAlone(t *testing.T, m *model.Model, count, promptTokens, replyTokens int) {
	t.Helper()
	var bodies []object
	for i := range count {
		text := strings.Repeat(fmt.Sprint(i), promptTokens)
		bodies = append(bodies, say(text, "seed", i, "ignore_eos", true, "max_tokens", replyTokens))
	}
	alone := start(t, m, Options{Session: model.SessionOptions{NoReuse: true}})
	var want []string
	for _, body := range bodies {
		want = append(want, alone.result(chatPath, body, 200).text())
	}
	for i, got := range start(t, m, Options{}).together(bodies) {
		assert.Equal(t, replyTokens, got.last.Usage.Completion)
		assert.Equal(t, want[i], got.text)
	}
}

func TestRequestsThatEachFitAloneAllSucceed(t *testing.T) {
	for _, architecture := range architectures {
		checkTheyGetWhatTheyWouldAlone(t, crampedModel(t, architecture, 512), 4, 300, 16)
	}
}

func TestLongRepliesThatOutgrowTheMemoryTogetherAreWhole(t *testing.T) {
	for _, architecture := range architectures {
		checkTheyGetWhatTheyWouldAlone(t, crampedModel(t, architecture, 1024), 2, 1, 800)
	}
}

func TestACommonSystemPromptIsReadOnce(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		const systemTokens = 1000
		var bodies []object
		for i := range DefaultParallel {
			bodies = append(bodies, instructed(strings.Repeat("x", systemTokens), fmt.Sprint(i)))
		}
		computed := 0
		for _, got := range s.together(bodies) {
			computed += got.last.Usage.Prompt - got.last.Usage.Details.Cached
		}
		assert.Less(t, computed, systemTokens*3/2)
	})
}

func TestRequestsInOtherScopesDoNotShareAReading(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		system := strings.Repeat("x", 600)
		for _, got := range s.together([]object{
			instructed(system+"1", "?"),
			instructed(system+"2", "?"),
			instructed(system+"1", "?", "cache_salt", "salt"),
			instructed(system+"1", "?", "cache_prompt", false),
		}) {
			assert.Zero(t, got.last.Usage.Details.Cached)
		}
	})
}

// A stalledClient takes nothing of a reply until its context ends, as if its socket were full.
type stalledClient struct {
	*httptest.ResponseRecorder
	ctx     context.Context
	stalled func()
}

func (c stalledClient) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	c.stalled()
	<-c.ctx.Done()
	return 0, c.ctx.Err()
}

// stall returns once a reply is stuck at its first token, where it stays until the test ends.
func (s *testServer) stall() {
	stalled := make(chan struct{})
	client := stalledClient{
		ResponseRecorder: httptest.NewRecorder(),
		ctx:              s.t.Context(),
		stalled:          sync.OnceFunc(func() { close(stalled) }),
	}
	request := newRequest(client.ctx, "http://localhost"+chatPath, say("forever", "stream", true))
	request.RemoteAddr = "127.0.0.1:1"
	var serving sync.WaitGroup
	serving.Go(func() { s.ServeHTTP(client, request) })
	s.t.Cleanup(serving.Wait)
	<-stalled
}

// Time cannot be tested, but its two causes can: smaller steps for a prompt, and no speculation.
func TestAClientThatHasStoppedReadingDoesNotSlowTheOthers(t *testing.T) {
	m := scriptedModel(t)
	repeated, _ := m.Tokenizer().Lookup("and on ")
	work := func() (steps, drafted int) {
		session, err := m.NewSession(model.SessionOptions{NoReuse: true})
		require.NoError(t, err)
		defer func() { require.NoError(t, session.Close()) }()
		request := model.Request{
			Prompt:    slices.Repeat([]int32{repeated}, 600),
			MaxTokens: 32,
			Progress:  func(int, int) { steps++ },
		}
		for piece, err := range session.Generate(t.Context(), request) {
			require.NoError(t, err)
			drafted = piece.Usage.DraftedTokens
		}
		return steps, drafted
	}
	stepsAlone, _ := work()

	s := start(t, m, Options{KeepAlive: time.Hour})
	s.stall()
	assert.EventuallyWithT(t, func(t *assert.CollectT) { // It is not given up on at once.
		steps, drafted := work()
		assert.Equal(t, stepsAlone, steps)
		assert.Positive(t, drafted)
	}, time.Minute, time.Millisecond)
	assert.Equal(t, "It is sunny.", s.result(chatPath, say("sunny"), 200).text())
}
