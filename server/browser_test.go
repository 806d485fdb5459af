//go:build models

package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
)

// With PRISM_TEST_SCREENSHOTS naming a folder, this also saves pictures of the page there.
func TestThePageInChromium(t *testing.T) {
	scripted := chattest.Scripted(t,
		[]string{"<|hello|>", "<think>", "Greet", " back.", "</think>", "\n\n", "Hi", " **there**"},
		[]string{"<|hello-off|>", "Hey"},
		[]string{
			"<|table|>", "| Type | Bits |\n|---|--:|\n", "| Q1_0 | 1.1 |\n\n",
			"```go\nfunc main() {}\n", "```\n",
		},
		[]string{
			"<|markup|>", `<img src="x" onerror="document.title='ran'"> `,
			"![a picture](http://127.0.0.1:1/picture.png)",
		},
		[]string{"<|forever|>", "and on ", "and on "},
	)
	s, err := New(scripted, Options{APIKey: "clé", Parallel: 1})
	require.NoError(t, err)
	paced := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.ServeHTTP(pacedWriter{w}, r)
	}))
	defer paced.Close()
	runPython(t, "page.py",
		paced.URL,
		start(
			t,
			chattest.Seeing(t, chattest.ChatML),
			Options{Session: model.SessionOptions{Context: 1024}},
		).url,
	)
}

// A pacedWriter streams at the rate of a real model, so that an endless reply lasts until it is stopped.
type pacedWriter struct{ http.ResponseWriter }

func (w pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w pacedWriter) FlushError() error {
	time.Sleep(30 * time.Millisecond)
	return http.NewResponseController(w.ResponseWriter).Flush()
}
