//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serve starts `prism serve` with "secret" as the environment's key, and returns it with its URL.
func serve(t *testing.T, args ...string) (*exec.Cmd, string) {
	command := exec.CommandContext(t.Context(), "prism", append([]string{"serve", "--port", "0"}, args...)...)
	command.Env = append(os.Environ(), apiKeyVariable+"=secret")
	stderr, err := command.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it by then
	line, err := bufio.NewReader(stderr).ReadString('\n')
	require.NoError(t, err)
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/v1`).FindString(line)
	require.NotEmpty(t, url, line)
	return command, url
}

func complete(t *testing.T, url, key, body string) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, url+"/completions", strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	return http.DefaultClient.Do(request)
}

func TestServeFinishesAReplyAfterSIGTERM(t *testing.T) {
	command, url := serve(t, hybridModel, "-n", "200")
	response, err := complete(t, url, "secret", `{"prompt": "a", "stream": true, "logit_bias": {"65": 100}}`)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()

	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, 200, strings.Count(string(reply), `"text":"A"`))
	assert.NoError(t, command.Wait())
}

// reuse sends a prompt, and returns the status and how many of its tokens were reused.
func reuse(t *testing.T, url, key, prompt string) (status, tokens int) {
	response, err := complete(t, url, key, `{"max_tokens": 1, "prompt": "`+prompt+`"}`)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		Usage struct {
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&reply))
	return response.StatusCode, reply.Usage.Details.Cached
}

func TestServeKeepsKeysAndUsersApart(t *testing.T) {
	for _, singleUser := range []bool{false, true} {
		_, url := serve(t, denseModel, "--api-key", "one", "--api-key", "two",
			"--single-user="+strconv.FormatBool(singleUser))
		status, _ := reuse(t, url, "secret", "a")
		assert.Equal(t, http.StatusUnauthorized, status)

		status, _ = reuse(t, url, "one", "My number is 1234")
		assert.Equal(t, http.StatusOK, status)
		status, tokens := reuse(t, url, "two", "My number is 1234")
		assert.Equal(t, http.StatusOK, status)
		assert.Zero(t, tokens)

		_, tokens = reuse(t, url, "one", "My number is 1299")
		assert.Equal(t, singleUser, tokens > 0)
	}
}

func TestHealthAnswersDuringADownload(t *testing.T) {
	asked := make(chan struct{})
	hub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- struct{}{}:
		case <-r.Context().Done():
		}
		<-r.Context().Done()
	}))
	t.Cleanup(hub.Close) // after the test's context has ended the command, and with it the request

	// The command names its port only when it is ready, so the test must choose one.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	_, port, _ := net.SplitHostPort(free.Addr().String())
	require.NoError(t, free.Close())
	command := exec.CommandContext(t.Context(), "prism", "serve", "owner/repo", "--port", port)
	command.Env = []string{"HF_ENDPOINT=" + hub.URL, "HF_HOME=" + t.TempDir()}
	require.NoError(t, command.Start())
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	select {
	case <-asked:
	case err := <-exited:
		require.FailNow(t, "the server ended before it asked the hub", "%v", err)
	}

	response, err := http.Get("http://127.0.0.1:" + port + "/health")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusServiceUnavailable, response.StatusCode)

	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	<-exited
	assert.Equal(t, exitInterrupted, command.ProcessState.ExitCode())
}

func TestServeSeveralModelsByName(t *testing.T) {
	_, url := serve(t, denseModel, hybridModel)
	for name, want := range map[string]int{
		servedName(denseModel):  http.StatusOK,
		servedName(hybridModel): http.StatusOK,
		"owner/repo":            http.StatusNotFound,
	} {
		response, err := complete(t, url, "secret", `{"model": "`+name+`", "prompt": "a", "max_tokens": 1}`)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, want, response.StatusCode, name)
	}
}

func TestACachedModelAnswersToItsShorterNames(t *testing.T) {
	assert.Subset(t, otherNames("prism-ml/Bonsai-8B-gguf:Q1_0"),
		[]string{"prism-ml/Bonsai-8B-gguf", "Bonsai-8B-gguf:Q1_0", "bonsai-8b", "bonsai-8b:Q1_0"})
}
