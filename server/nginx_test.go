//go:build unix

package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startNginx runs the documented configuration in front of two replicas, with only its addresses changed.
func startNginx(t *testing.T, first, second *testServer) *testServer {
	t.Helper()
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		t.Skip("nginx is not installed")
	}
	documented, err := os.ReadFile("../docs/nginx.conf")
	require.NoError(t, err)
	free, err := Listen(t.Context(), "127.0.0.1:0", "")
	require.NoError(t, err)
	require.NoError(t, free.Close())

	config := "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path temp;\n"
	}
	config += strings.NewReplacer(
		"127.0.0.1:8080", free.Addr().String(),
		"127.0.0.1:8081", strings.TrimPrefix(first.url, "http://"),
		"127.0.0.1:8082", strings.TrimPrefix(second.url, "http://"),
	).Replace(string(documented)) + "}\n"
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(config), 0o600))

	command := exec.CommandContext(t.Context(), nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr")
	command.Stderr = t.Output()
	require.NoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // The test's context has killed it by then.
	proxy := &testServer{t: t, url: "http://" + free.Addr().String()}
	require.Eventually(t, func() bool {
		_, err := fetch(t.Context(), proxy.url+"/health", nil)
		return err == nil
	}, 20*time.Second, 10*time.Millisecond)
	return proxy
}

func TestNginxKeepsAConversationOnItsReplica(t *testing.T) {
	m := scriptedModel(t)
	proxy := startNginx(t, start(t, m, Options{Name: "first"}), start(t, m, Options{Name: "second"}))
	replica := func(header string, fields ...any) string {
		request := newRequest(t.Context(), proxy.url+chatPath, say("sunny", fields...))
		request.Header.Set("X-Session-Id", header)
		var reply struct{ Model string }
		require.NoError(t, json.NewDecoder(proxy.do(request).Body).Decode(&reply))
		return reply.Model
	}
	byHeader, byKey := map[string]bool{}, map[string]bool{}
	padding := strings.Repeat("x", 100_000)
	for i := range 24 {
		id := fmt.Sprint("chat-", i)
		home := replica(id)
		assert.Equal(t, home, replica(id, "padding", padding))
		byHeader[home] = true

		home = replica("", "prompt_cache_key", id)
		assert.Equal(t, home, replica("", "prompt_cache_key", id, "padding", padding))
		byKey[home] = true
	}
	assert.Equal(t, map[string]bool{"first": true, "second": true}, byHeader)
	assert.Equal(t, byHeader, byKey)
	assert.Equal(t, replica(""), replica(""))
}

func TestNginxStreamsAndPassesOnAHangUp(t *testing.T) {
	replica := start(t, scriptedModel(t), Options{Parallel: 1, KeepAlive: 10 * time.Millisecond})
	proxy := startNginx(t, replica, replica)
	free := replica.occupy()
	defer free()
	response := proxy.open(chatPath, say("sunny", "stream", true))
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, ": keep-alive\n", line)
	require.NoError(t, response.Body.Close())
	replica.await(1, 1)
}
