//go:build unix

package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServeFinishesAReplyAfterSIGTERM(t *testing.T) {
	command := exec.CommandContext(t.Context(), "prism", "serve", "../../testdata/models/qwen35.Q1_0.gguf", "--port", "0", "-n", "200")
	command.Env = append(os.Environ(), apiKeyVariable+"=secret")
	stderr, err := command.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	line, err := bufio.NewReader(stderr).ReadString('\n')
	require.NoError(t, err)
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/v1`).FindString(line)
	require.NotEmpty(t, url, line)

	body := strings.NewReader(`{"prompt": "a", "stream": true, "logit_bias": {"65": 100}}`)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/completions", body)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer secret")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()

	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, 200, strings.Count(string(reply), `"text":"A"`))
	assert.NoError(t, command.Wait())
}
