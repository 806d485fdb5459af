package server

import (
	"net/http"

	"prism/server/internal/ollama"
	"prism/server/internal/wire"
)

// addOllamaRoutes adds those of Ollama's routes that generate nothing.
func (s *Server) addOllamaRoutes() {
	for _, r := range []route{
		{method: http.MethodGet, pattern: "/api/version", handle: ollamaVersion},
		{method: http.MethodGet, pattern: "/api/tags", handle: s.list(ollama.Tags)},
		{method: http.MethodGet, pattern: "/api/ps", handle: s.list(ollama.Running)},
		{method: http.MethodPost, pattern: "/api/show", handle: s.describeForOllama(ollama.Show)},
		{method: http.MethodPost, pattern: "/api/pull", handle: s.describeForOllama(ollama.Pulled)},
		{pattern: "/api/", handle: notAnOllamaRoute},
	} {
		r.errorBody = ollama.Error
		s.add(r)
	}
}

func ollamaVersion(x *exchange) error { return x.writer.Send(ollama.Version()) }

func (s *Server) describeForOllama(word func(wire.Model) any) func(*exchange) error {
	return func(x *exchange) error {
		name, err := ollama.ModelName(x.body)
		if err != nil {
			return err
		}
		found, err := s.findModel(name)
		if err != nil {
			return err
		}
		return x.writer.Send(word(found.describe()))
	}
}

func notAnOllamaRoute(*exchange) error {
	return &wire.Error{
		Status: http.StatusNotFound,
		Message: "there is no such route; no request creates, copies, pushes or deletes a model, " +
			"so use the prism command",
	}
}
