package hub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mtpFiles() tree {
	return tree{
		"m-Q8_0.gguf":           []byte("plain"),
		"m-PQ2_0-mtp.gguf":      []byte("the larger one"),
		"m-Q2_0-MTP-Q8_0.gguf":  []byte("the smaller"),
		"mtp-m-Q8_0.gguf":       []byte("side"),
		"m-smtpserver-F16.gguf": []byte("no"),
	}
}

func TestTagMTPPicksTheSmallest(t *testing.T) {
	h := newHub(t, mtpFiles())
	h.resolve(testRepo + ":pq2_0-mtp") // one that is cached must not pass for it
	assert.Equal(t, "the smaller", string(h.read(testRepo+":MTP")))
	requests := len(h.hubTokens)
	assert.Equal(t, "the smaller", string(h.read(testRepo+":mtp")))
	assert.Len(t, h.hubTokens, requests)
	require.NoError(t, h.remove(testRepo+":mtp"))

	h.options.Offline = true
	assert.Equal(t, "the larger one", string(h.read(testRepo+":mtp")))

	dir := t.TempDir()
	for name, data := range mtpFiles() {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	assert.Equal(t, "the smaller", string(h.read(dir+":mtp")))

	assert.ErrorContains(
		t,
		newHub(t, named(oneFile)).failure(testRepo+":mtp"),
		`no single model with the tag "mtp"`,
	)
}

func TestDownloadMentionsMTP(t *testing.T) {
	h := newHub(t, mtpFiles())
	var notices []string
	h.options.Notice = func(message string) { notices = append(notices, message) }
	h.resolve(testRepo)
	h.resolve(testRepo)
	h.resolve(testRepo + ":mtp")
	require.Len(t, notices, 1)
	assert.Contains(t, notices[0], testRepo+":mtp")
}

func TestResolveDraftTakesASideFile(t *testing.T) {
	h := newHub(t, mtpFiles())
	read := func(name string) string {
		path, err := ResolveDraft(t.Context(), name, h.options)
		require.NoError(t, err)
		return string(readFile(t, path))
	}
	assert.Equal(t, "plain", read(testRepo))
	assert.Equal(t, "side", read(testRepo+":mtp-m-Q8_0.gguf"))
	h.options.Offline = true
	assert.Equal(t, "side", read(h.options.Endpoint+"/"+testRepo+"/blob/main/mtp-m-Q8_0.gguf"))
}
