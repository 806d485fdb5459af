package server

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/model"
)

func (s *testServer) await(running, admitted int) {
	s.t.Helper()
	reached := func() bool { return len(s.queue.running) == running && len(s.queue.admitted) == admitted }
	require.Eventually(s.t, reached, time.Minute, time.Millisecond)
}

// occupy takes one of the places of a running reply until free is called.
func (s *testServer) occupy() (free func()) {
	s.queue.admitted <- struct{}{}
	s.queue.running <- struct{}{}
	return func() {
		<-s.queue.running
		<-s.queue.admitted
	}
}

func TestAFullQueueAnswers503AndLeavingFreesAPlace(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Parallel: 1, Queue: 1})
	endless := say("forever", "stream", true)
	running := s.open(chatPath, endless)
	s.await(1, 1)
	waiting := s.open(chatPath, endless)

	refused := s.open(chatPath, say("sunny"))
	assert.Equal(t, 503, refused.StatusCode)
	assert.NotEmpty(t, refused.Header.Get("Retry-After"))
	assert.Equal(t, 200, s.open("/health", nil).StatusCode)

	require.NoError(t, waiting.Body.Close())
	s.await(1, 1)
	require.NoError(t, running.Body.Close())
	s.await(0, 0)
	assert.Equal(t, "It is sunny.", s.result(chatPath, say("sunny"), 200).text())
}

func TestASilentStreamSendsHeadersAtOnceAndThenComments(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Parallel: 1, KeepAlive: time.Millisecond})
	free := s.occupy()
	response := s.open(chatPath, say("sunny", "stream", true))
	assert.Equal(t, "text/event-stream", response.Header.Get("Content-Type"))
	lines := bufio.NewScanner(response.Body)
	for _, want := range []string{": keep-alive", ": keep-alive"} {
		require.True(t, lines.Scan())
		assert.Equal(t, want, lines.Text())
	}
	free()
	var last string
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "data: ") {
			last = lines.Text()
		}
	}
	assert.Equal(t, "data: [DONE]", last)
}

func TestAClientThatStallsLosesItsPlace(t *testing.T) {
	flood := strings.Repeat("\x01", 1000) // six times as long in JSON, to fill the socket's buffers soon
	m := chattest.Scripted(t, []string{"<|flood|>", flood, flood})
	s := start(t, m, Options{ClientTimeout: 200 * time.Millisecond})
	const body = `{"prompt": "<|flood|>", "stream": true, "logprobs": 1}`
	for name, sent := range map[string]string{"stops sending": body[:5], "stops reading": body} {
		client, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.url, "http://"))
		require.NoError(t, err)
		const head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
		_, err = fmt.Fprintf(client, head+"%s", len(body), sent)
		require.NoError(t, err, name)
		isAdmitted := func() bool { return len(s.queue.admitted) == 1 }
		require.Eventually(t, isAdmitted, time.Minute, time.Millisecond, name)
		s.await(0, 0)
		require.NoError(t, client.Close())
	}
	_, metrics := s.call("/metrics", nil)
	assert.Contains(t, metrics, `status="499"`)
}

func TestServeDrains(t *testing.T) {
	for _, drain := range []time.Duration{time.Minute, time.Millisecond} {
		s := start(t, scriptedModel(t), Options{Parallel: 1, Drain: drain})
		listener, err := Listen(t.Context(), "127.0.0.1:0", "")
		require.NoError(t, err)
		s.url = "http://" + listener.Addr().String()
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error, 1)
		go func() { served <- s.Serve(ctx, listener) }()

		free := s.occupy()
		inProgress := s.open(chatPath, say("sunny", "stream", true))
		stop()
		if drain == time.Millisecond {
			assert.ErrorContains(t, <-served, "cut off")
			free()
			s.await(0, 0)
			continue
		}
		require.Eventually(t, func() bool {
			_, err := fetch(t.Context(), s.url+"/health", nil)
			return err != nil
		}, time.Minute, time.Millisecond)
		free()
		text, err := readText(inProgress)
		require.NoError(t, err)
		assert.Equal(t, "It is sunny.", text)
		assert.NoError(t, <-served)
	}
}

func TestALongPrefillDoesNotFreezeAnotherStream(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	lines := bufio.NewScanner(s.open(chatPath, say("forever", "stream", true)).Body)
	require.True(t, lines.Scan())
	const prompt = 2000
	long := s.open(chatPath, say(strings.Repeat("x", prompt), "stream", true))
	finished := make(chan error, 1)
	go func() {
		_, err := readText(long)
		finished <- err
	}()
	chunks := 0
	for len(finished) == 0 && lines.Scan() {
		chunks += min(len(lines.Bytes()), 1)
	}
	require.NoError(t, <-finished)
	assert.Greater(t, chunks, prompt/128)
}

// A job is a request and the text that it gets alone.
type job struct {
	speaker speaker
	body    object
	want    string
}

// fetch returns as much of the reasoning and the answer as arrives.
func (j job) fetch(ctx context.Context, url string) (string, error) {
	response, err := http.DefaultClient.Do(newRequest(ctx, url+j.speaker.path, j.body))
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	got, err := j.speaker.read(answer{response})
	return got.Reasoning + got.Content + got.failure, err
}

// completionSpeaker reads text completions, and whole chat completions too.
var completionSpeaker = speaker{path: completionsPath, hear: func(h *heard, event value) {
	h.Content += event.text("choices.0.text") + event.text("choices.0.message.content")
}}

// mixedJobs returns varied requests in all protocols, and their answers from a server that has no company and
// no cache.
func mixedJobs(t *testing.T, m *model.Model, count int) []job {
	t.Helper()
	alone := start(t, m, Options{Session: model.SessionOptions{NoReuse: true, NoSpeculation: true}})
	jobs := make([]job, count)
	for i := range jobs {
		j := variedJob(i)
		response := alone.open(j.speaker.path, j.body)
		require.Equal(t, http.StatusOK, response.StatusCode)
		got, err := j.speaker.read(response)
		require.NoError(t, err)
		require.Empty(t, got.failure)
		j.want = got.Reasoning + got.Content
		jobs[i] = j
	}
	return jobs
}

func variedJob(i int) job {
	text := strings.Repeat("shared ", i%5*4) + fmt.Sprint(i)
	q := asking(chat.User(text))
	q.maxTokens = 8 + i%16
	q.sampling = object{"seed": i}
	if i%3 == 0 {
		q.tools = []chat.Tool{sky}
	}
	j := job{speaker: speakers[0], body: speakers[0].body(q)}
	switch kind := i % 8; kind {
	case 1, 2, 3:
		j = job{speaker: speakers[kind], body: speakers[kind].body(q)}
	case 4:
		j.speaker = completionSpeaker
		j.body["prompt"] = text
	case 5:
		j.body["reasoning_effort"] = "none"
		j.body["response_format"] = object{"type": "json_object"}
	case 6:
		j.body["reasoning_budget"] = 2
		j.body["logprobs"] = true
	case 7:
		j.speaker.hear = completionSpeaker.hear
		j.body["reasoning_effort"] = "none"
		j.body["stream"] = false
	}
	return j
}

func TestConcurrentClientsGetTheTextTheyWouldAlone(t *testing.T) {
	for _, architecture := range architectures {
		m := chattest.Random(t, architecture, chattest.Thinking)
		s := start(t, m, Options{})
		var clients sync.WaitGroup
		for _, j := range mixedJobs(t, m, 16) {
			clients.Go(func() {
				got, err := j.fetch(t.Context(), s.url)
				assert.NoError(t, err)
				assert.Equal(t, j.want, got)
			})
		}
		clients.Wait()
	}
}
