package server

import (
	"context"
	"net/http"
	"slices"
	"time"

	"prism/server/internal/anthropic"
	"prism/server/internal/ollama"
	"prism/server/internal/openai"
	"prism/server/internal/wire"
)

func (s *Server) addRoutes() {
	for _, endpoint := range slices.Concat(openai.Endpoints(), anthropic.Endpoints(), ollama.Endpoints()) {
		s.add(route{
			method:      http.MethodPost,
			pattern:     endpoint.Pattern,
			handle:      func(x *exchange) error { return s.generate(x, endpoint) },
			errorBody:   endpoint.Error,
			takesImages: true,
		})
	}
	s.addOllamaRoutes()
	s.addEmbeddingRoutes()
	s.addPageRoutes()
	s.add(route{pattern: "/v1/messages/", handle: notFound, errorBody: anthropic.Error})
	for _, r := range []route{
		{method: http.MethodPost, pattern: "/tokenize", handle: s.tokenize},
		{method: http.MethodPost, pattern: "/detokenize", handle: s.detokenize},
		{method: http.MethodGet, pattern: "/tokenizer_info", handle: s.tokenizerInfo},
		{method: http.MethodGet, pattern: "/props", handle: s.properties},
		{method: http.MethodGet, pattern: "/v1/models", handle: s.list(openai.Models)},
		{method: http.MethodGet, pattern: "/v1/models/{id...}", handle: s.describeModel},
		{method: http.MethodGet, pattern: "/metrics", handle: s.metrics.serve},
		{method: http.MethodGet, pattern: "/health", handle: s.health, keyless: true},
		{pattern: "/", handle: notFound},
	} {
		r.errorBody = openai.Error
		s.add(r)
	}
}

// A route is a path and what answers it.
type route struct {
	method  string // empty for any
	pattern string
	// handle answers a request, or returns the error to answer it with.
	handle    func(*exchange) error
	errorBody wire.ErrorBody
	// takesImages allows a larger body.
	takesImages bool
	// keyless routes answer without the API key.
	keyless bool
	// frequent routes are called many times beside one reply, so they are logged only when they fail.
	frequent bool
}

// An exchange is one request and its response.
type exchange struct {
	ctx      context.Context // ends when the client leaves or stops reading
	request  *http.Request
	response http.ResponseWriter
	writer   *wire.Writer // of response

	errorBody wire.ErrorBody

	key   wire.Client
	body  []byte // of a POST
	notes []any  // for the log
}

// add registers a route behind the checks that all share, and logs and counts its requests.
func (s *Server) add(r route) {
	s.routes.HandleFunc(r.pattern, func(response http.ResponseWriter, request *http.Request) {
		start := time.Now()
		if request.ContentLength != 0 {
			// This holds for a body that is refused unread too, which net/http drains. It is best effort:
			// a caller's middleware may hide deadlines.
			_ = http.NewResponseController(response).SetReadDeadline(start.Add(s.options.ClientTimeout))
		}
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		writer := wire.NewWriter(response, s.options.ClientTimeout, cancel)
		x := &exchange{ctx: ctx, request: request, response: response, writer: writer, errorBody: r.errorBody}

		err := s.answer(x, r)
		if err != nil {
			writer.Fail(err, x.errorBody)
		}
		s.metrics.countRequest(r.pattern, writer.Status())
		floods := r.method == http.MethodGet || r.frequent // as probes and scrapes would
		if !floods || err != nil {
			took := time.Since(start).Round(time.Millisecond)
			line := []any{"route", r.pattern, "status", writer.Status(), "took", took}
			s.options.Logger.Info("request", append(line, x.notes...)...)
		}
	})
}

func (s *Server) answer(x *exchange, r route) (err error) {
	if s.shareAcrossOrigins(x) {
		return nil
	}
	x.key, err = s.authorize(x.request, r.keyless)
	if err != nil {
		return err
	}
	if !r.accepts(x.request.Method) {
		x.response.Header().Set("Allow", r.method)
		return &wire.Error{Status: http.StatusMethodNotAllowed, Message: "this route takes " + r.method}
	}
	if r.method != http.MethodPost {
		return r.handle(x)
	}
	leave, err := s.queue.admit()
	if err != nil {
		return err
	}
	defer leave()
	x.body, err = wire.ReadBody(x.response, x.request, r.takesImages)
	if err != nil {
		return err
	}
	return r.handle(x)
}

func (r route) accepts(method string) bool {
	return r.method == "" || method == r.method || method == http.MethodHead && r.method == http.MethodGet
}

// withModel calls use while the model of a name is in memory.
func (s *Server) withModel(x *exchange, name string, use func(*servedModel) error) error {
	found, err := s.findModel(name)
	if err != nil {
		return err
	}
	served, release, err := found.acquire(x.ctx, nil)
	if err != nil {
		return err
	}
	defer release()
	return use(served)
}

// health says whether a request could be answered now, were there room for it. One of several models is
// simply loaded again if its file changes.
func (s *Server) health(x *exchange) error {
	c, err := s.readyCatalog()
	if err != nil {
		return err
	}
	if c.given {
		if err := c.entries[0].stay.served.model.Health(); err != nil {
			// The cause may name a path, and this route needs no key.
			x.notes = []any{"error", err}
			return wire.Unavailable("model_unusable", "the model's file has changed; restart the server")
		}
	}
	return x.writer.Send(map[string]string{"status": "ok"})
}

// list returns a handler that answers with a protocol's wording of the models.
func (s *Server) list(word func([]wire.Model) any) func(*exchange) error {
	return func(x *exchange) error {
		models, err := s.listModels()
		if err != nil {
			return err
		}
		return x.writer.Send(word(models))
	}
}

func (s *Server) describeModel(x *exchange) error {
	found, err := s.findModel(x.request.PathValue("id"))
	if err != nil {
		return err
	}
	return x.writer.Send(openai.Model(found.describe()))
}

func notFound(*exchange) error {
	return &wire.Error{
		Status:  http.StatusNotFound,
		Code:    "unknown_url",
		Message: "there is no such route; OpenAI clients need a base URL that ends in /v1",
	}
}
