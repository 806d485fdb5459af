package server

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"prism/server/internal/openai"
	"prism/server/internal/webui"
	"prism/server/internal/wire"
)

// highlightingTime is how long one request may spend on the colours of code.
const highlightingTime = 2 * time.Second

// addPageRoutes adds the chat page. Its files need no key, since the page has to load to ask for one.
func (s *Server) addPageRoutes() {
	for _, r := range []route{
		{method: http.MethodGet, pattern: "/{$}", handle: pageFile, keyless: true},
		{method: http.MethodGet, pattern: "/page/{name}", handle: pageFile, keyless: true},
		{method: http.MethodPost, pattern: "/markdown", handle: renderMarkdown, frequent: true},
	} {
		r.errorBody = openai.Error
		s.add(r)
	}
}

func pageFile(x *exchange) error {
	content, found := webui.File(cmp.Or(x.request.PathValue("name"), webui.Index), x.response.Header())
	if !found {
		return notFound(x)
	}
	_, _ = x.response.Write(content) // A client that has left needs no error.
	return nil
}

func renderMarkdown(x *exchange) error {
	var request struct {
		Texts []string `json:"texts"`
	}
	if err := wire.Unmarshal(x.body, &request); err != nil {
		return err
	}
	highlighting, cancel := context.WithTimeout(x.ctx, highlightingTime)
	defer cancel()
	rendered := make([]string, len(request.Texts))
	for i, text := range request.Texts {
		if err := x.ctx.Err(); err != nil {
			return err
		}
		rendered[i] = webui.Markdown(highlighting, text)
	}
	return x.writer.Send(map[string][]string{"html": rendered})
}
