// Package server serves models through OpenAI's, Anthropic's and Ollama's HTTP APIs.
//
// A request goes one way: access (access.go), admission (queue.go), decoding by its protocol, preparation by
// package chat, a place among the running replies, and generation (generate.go), whose events the protocol
// words. Requests that run at the same time share the model's forward steps.
//
// A protocol is a package under internal that offers wire.Endpoint values; routes.go lists them.
package server

import (
	"net/http"
	"sync/atomic"
	"time"

	"prism/chat"
	"prism/model"
	"prism/server/internal/wire"
)

// Server is an http.Handler for one model, or for several.
type Server struct {
	options Options
	keys    []wire.Client
	routes  *http.ServeMux
	origins []string // of the web pages that are let in
	queue   *queue
	metrics *metrics
	catalog atomic.Pointer[catalog] // nil until SetModel or SetSources
}

// A servedModel is a model that is ready for requests.
type servedModel struct {
	model       *model.Model
	assistant   *chat.Assistant // nil if the model embeds or reranks
	scope       model.Scope     // the one that the caller gave, within which those of requests lie
	description wire.Model
}

// New returns a server for m, which must stay open while it is used.
func New(m *model.Model, o Options) (*Server, error) {
	s, err := NewLoading(o)
	if err != nil {
		return nil, err
	}
	if err := s.SetModel(m, o.Session); err != nil {
		return nil, err
	}
	return s, nil
}

// NewLoading returns a server that can listen while its model is still being fetched or opened. Until
// SetModel or SetSources is called, /health and the routes that need the model answer 503.
func NewLoading(o Options) (*Server, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	origins, err := parseOrigins(o.AllowOrigins)
	if err != nil {
		return nil, err
	}
	s := &Server{
		origins: origins,
		options: o,
		keys:    digestKeys(append([]string{o.APIKey}, o.APIKeys...)),
		routes:  http.NewServeMux(),
		queue:   newQueue(o.Parallel, o.Queue),
	}
	s.metrics = newMetrics(s.queue)
	s.addRoutes()
	return s, nil
}

// SetModel gives a server from NewLoading its model, which must stay open while it is used. sessions takes
// the place of Options.Session, since adapters can be opened only once the model is.
func (s *Server) SetModel(m *model.Model, sessions model.SessionOptions) error {
	served, err := newServedModel(s.options.Name, m, sessions)
	if err != nil {
		return err
	}
	c := &catalog{options: &s.options, given: true}
	c.entries = []*entry{{catalog: c, stay: &stay{served: served}}}
	return s.setCatalog(c)
}

func newServedModel(name string, m *model.Model, sessions model.SessionOptions) (*servedModel, error) {
	assistant, contextSize, err := newAssistant(m, sessions)
	if err != nil {
		return nil, err
	}
	return &servedModel{
		model:     m,
		assistant: assistant,
		scope:     sessions.Scope,
		description: wire.Model{
			Name:       name,
			Info:       m.Info(),
			SeesImages: m.SeesImages(),
			Context:    contextSize,
			Loaded:     time.Now(),
			Vocabulary: m.Tokenizer(),
		},
	}, nil
}

// describe has the context as it is now, since the first image can shorten it.
func (m *servedModel) describe() wire.Model {
	description := m.description
	description.Context = m.model.FitContext(description.Context)
	return description
}

// newAssistant also returns the context that is served. A model that embeds or reranks has only that.
func newAssistant(m *model.Model, sessions model.SessionOptions) (*chat.Assistant, int, error) {
	if m.Info().Purpose != model.ForText {
		limit, err := textLimit(m.Info(), sessions)
		return nil, limit, err
	}
	assistant, err := chat.New(m, sessions)
	if err != nil {
		return nil, 0, err
	}
	return assistant, assistant.Context(), nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }
