// Package server serves a model through OpenAI's HTTP API.
//
// It admits requests, translates them for package chat and streams the replies. Requests that run at the same
// time share the model's forward steps and its prefix cache.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"prism/chat"
	"prism/model"
	"prism/tokenize"
)

// The values of the Options that are left zero.
const (
	DefaultParallel      = 4
	DefaultQueue         = 32
	DefaultKeepAlive     = 10 * time.Second
	DefaultClientTimeout = 30 * time.Second
	DefaultDrain         = 2 * time.Minute
)

// Options configures a Server. The zero value serves this machine only.
type Options struct {
	// Name is the model's id in replies. Requests may name any model.
	Name string
	// APIKey, if set, must be sent as a bearer token to every route but /health. Without one, only requests
	// from this machine to a loopback address or to localhost are served.
	APIKey string
	// APIKeys are more keys, each as good as APIKey. What one key's requests have cached, no other's can use.
	APIKeys []string
	// SingleUser says that the clients of a key trust each other, so that prompts are reused to the token.
	SingleUser bool

	// Parallel is how many replies are generated at once.
	Parallel int
	// Queue is how many more requests may wait. Negative means none.
	Queue int
	// Session configures the session of each request, its context size for one.
	Session model.SessionOptions
	// Defaults apply where a request says nothing. Its tools, grammar and log-probabilities are not used.
	Defaults chat.Options

	// KeepAlive is how often a stream with nothing to say sends a comment.
	KeepAlive time.Duration
	// ClientTimeout is how long a client may take to send its request, or to accept a piece of the reply.
	ClientTimeout time.Duration
	// Drain is how long Serve waits for requests in progress once its context ends.
	Drain time.Duration

	// Logger gets a line for each request, without its text or its key. Nil logs nothing.
	Logger *slog.Logger
}

// ErrKeyNeeded is wrapped by the error of Listen for an address that other machines can reach.
var ErrKeyNeeded = errors.New("listening beyond this machine needs an API key")

// Server is an http.Handler for one model.
type Server struct {
	options   Options
	assistant *chat.Assistant
	tokenizer *tokenize.Tokenizer
	loaded    atomic.Bool
	started   time.Time
	routes    *http.ServeMux
	metrics   *metrics

	admitted chan struct{} // holds one element for each request that is being read, waiting or running
	running  chan struct{}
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

// SetModel gives a server from NewLoading its model, once.
func (s *Server) SetModel(m *model.Model, sessions model.SessionOptions) error {
	assistant, err := chat.New(m, sessions)
	if err != nil {
		return err
	}
	s.assistant = assistant
	s.tokenizer = m.Tokenizer()
	s.loaded.Store(true)
	return nil
}

// NewLoading returns a server that answers 503 until SetModel is called.
func NewLoading(o Options) (*Server, error) {
	o.APIKeys = slices.DeleteFunc(append([]string{o.APIKey}, o.APIKeys...), func(key string) bool { return key == "" })
	if o.Parallel < 0 {
		return nil, fmt.Errorf("the number of parallel requests is %d, and must be at least 1", o.Parallel)
	}
	if err := o.Defaults.Validate(); err != nil {
		return nil, err
	}
	o.Name = cmp.Or(o.Name, "prism")
	o.Parallel, o.Queue = cmp.Or(o.Parallel, DefaultParallel), max(cmp.Or(o.Queue, DefaultQueue), 0)
	o.KeepAlive, o.ClientTimeout = cmp.Or(o.KeepAlive, DefaultKeepAlive), cmp.Or(o.ClientTimeout, DefaultClientTimeout)
	o.Drain, o.Logger = cmp.Or(o.Drain, DefaultDrain), cmp.Or(o.Logger, slog.New(slog.DiscardHandler))

	s := &Server{
		options: o, started: time.Now(), routes: http.NewServeMux(),
		admitted: make(chan struct{}, o.Parallel+o.Queue), running: make(chan struct{}, o.Parallel),
	}
	s.metrics = newMetrics(s)
	s.route("POST", "/v1/chat/completions", s.admit(s.chatCompletions))
	s.route("POST", "/v1/completions", s.admit(s.completions))
	s.route("POST", "/tokenize", s.admit(s.tokenize))
	s.route("POST", "/detokenize", s.admit(s.detokenize))
	s.route("GET", "/v1/models", s.models)
	s.route("GET", "/v1/models/{id...}", s.model)
	s.route("GET", "/metrics", s.metrics.serve)
	s.route("GET", healthPath, health)
	s.route("", "/", notFound)
	return s, nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Listen opens a TCP address such as "127.0.0.1:8080". It refuses one that other machines can reach unless
// there is an API key.
func Listen(ctx context.Context, address, apiKey string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if apiKey == "" && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s: %w", address, ErrKeyNeeded)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

// Serve answers requests until ctx ends. Then it closes the listener and waits for those in progress.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: s.options.ClientTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelError),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.options.Logger.Info("draining", "requests", len(s.admitted))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.options.Drain)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return errors.Join(fmt.Errorf("requests were still running after %v and were cut off", s.options.Drain), server.Close())
	}
	return nil
}

// A handler answers a request, or returns the error to answer it with.
type handler func(*exchange) error

// route registers h behind the access checks, and logs and counts its requests.
func (s *Server) route(method, path string, h handler) {
	s.routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		x := newExchange(w, r, s.options.ClientTimeout)
		defer x.cancel()
		err := s.authorize(r)
		if err == nil {
			err = x.expectMethod(method)
		}
		if err == nil && !s.loaded.Load() {
			err = &apiError{status: http.StatusServiceUnavailable, code: "model_loading", message: "the model is loading"}
		}
		if err == nil {
			err = h(x)
		}
		if err != nil {
			x.fail(err)
		}
		s.metrics.countRequest(path, x.status)
		if method != "GET" || err != nil {
			s.options.Logger.Info("request", append([]any{"route", path, "status", x.status, "took", time.Since(start).Round(time.Millisecond)}, x.notes...)...)
		}
	})
}

// admit bounds the requests whose bodies are in memory, and so the queue.
func (s *Server) admit(h handler) handler {
	return func(x *exchange) error {
		select {
		case s.admitted <- struct{}{}:
			defer func() { <-s.admitted }()
			return h(x)
		default:
			return &apiError{status: http.StatusServiceUnavailable, code: "queue_full", message: "the server is busy and its queue is full"}
		}
	}
}
