package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"prism/model"
	"prism/server/internal/wire"
)

// Source is one of several models that a server loads when a request names it.
type Source struct {
	// Name is the model's id in lists and replies. Requests may write it in any case, and add ":latest".
	Name string
	// Aliases are more names that it answers to, unless another model has them too.
	Aliases []string
	// Path is its GGUF file.
	Path string
	// Projector, if not empty, is the GGUF file with which it sees images.
	Projector string
}

// A catalog is the models that requests can name. leases.go decides which of them are in memory.
type catalog struct {
	options *Options
	entries []*entry
	// given says that the only entry is the caller's open model, which stays and answers to any name.
	given  bool
	budget int64 // for the shares of all the models that are in memory

	mu        sync.Mutex // guards the rest, and each entry's stay
	waiting   []*waiter  // in order of arrival
	closed    bool
	unloading sync.WaitGroup
}

// An entry is a model in a catalog.
type entry struct {
	Source
	catalog     *catalog
	description wire.Model // while it is not loaded
	share       int64      // of the budget
	stay        *stay      // nil while it takes no memory
}

// NewSeveral returns a server for models that it loads on first use, within one memory budget, and unloads
// when they are idle. It must be closed.
func NewSeveral(sources []Source, o Options) (*Server, error) {
	s, err := NewLoading(o)
	if err != nil {
		return nil, err
	}
	if err := s.SetSources(sources); err != nil {
		return nil, err
	}
	return s, nil
}

// SetSources gives a server from NewLoading its models, as NewSeveral does. It reads only their headers.
func (s *Server) SetSources(sources []Source) error {
	switch {
	case len(sources) == 0:
		return errors.New("there is no model to serve")
	case len(s.options.Session.Adapters) > 0:
		return errors.New("adapters belong to one open model, and cannot serve several")
	}
	c := &catalog{options: &s.options}
	for _, source := range sources {
		if err := c.add(source); err != nil {
			return err
		}
	}
	if err := c.planMemory(); err != nil {
		return err
	}
	return s.setCatalog(c)
}

func (s *Server) setCatalog(c *catalog) error {
	if !s.catalog.CompareAndSwap(nil, c) {
		return errors.New("the server already has a model")
	}
	return nil
}

func (c *catalog) add(source Source) error {
	if source.Name == "" {
		return fmt.Errorf("%s: the model has no name", source.Path)
	}
	if len(c.matching(func(e *entry) bool { return sameName(e.Name, source.Name) })) > 0 {
		return fmt.Errorf("two models are named %q", source.Name)
	}
	info, err := model.Inspect(source.Path, c.options.Load)
	if err != nil {
		return err
	}
	file, err := os.Stat(source.Path)
	if err != nil {
		return err
	}
	if !info.CouldSee() {
		source.Projector = "" // It lies beside this model by chance.
	}
	description := wire.Model{
		Name:       source.Name,
		Info:       info,
		SeesImages: source.Projector != "",
		Modified:   file.ModTime(),
	}
	c.entries = append(c.entries, &entry{Source: source, catalog: c, description: description})
	return nil
}

// Close unloads the models that the server has loaded, and ends the requests that use them. It leaves a model
// from New or SetModel open. The error is always nil.
func (s *Server) Close() error {
	if c := s.catalog.Load(); c != nil && !c.given {
		c.close()
	}
	return nil
}

func (s *Server) readyCatalog() (*catalog, error) {
	c := s.catalog.Load()
	if c == nil {
		return nil, wire.Unavailable("model_loading", "the model is still being downloaded or loaded")
	}
	return c, nil
}

// findModel returns the model that answers to a name, without loading it. No name means the only model that
// writes text.
func (s *Server) findModel(name string) (*entry, error) { return s.findModelFor(model.ForText, name) }

// findModelFor is like findModel for another purpose.
func (s *Server) findModelFor(purpose model.Purpose, name string) (*entry, error) {
	c, err := s.readyCatalog()
	if err != nil {
		return nil, err
	}
	if c.given {
		return c.entries[0], nil
	}
	isName := func(other string) bool { return sameName(other, name) }
	for _, matches := range []func(*entry) bool{
		func(e *entry) bool { return name == "" && e.description.Info.Purpose == purpose },
		func(e *entry) bool { return isName(e.Name) },
		func(e *entry) bool { return name != "" && slices.ContainsFunc(e.Aliases, isName) },
	} {
		if found := c.matching(matches); len(found) == 1 {
			return found[0], nil
		}
	}
	return nil, c.unknown(name)
}

func (c *catalog) matching(matches func(*entry) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(c.entries), func(e *entry) bool { return !matches(e) })
}

// sameName ignores the tag that Ollama's clients add to a name that has none.
func sameName(a, b string) bool {
	return strings.EqualFold(strings.TrimSuffix(a, ":latest"), strings.TrimSuffix(b, ":latest"))
}

func (c *catalog) unknown(name string) error {
	var names []string
	for _, e := range c.entries {
		names = append(names, e.Name)
	}
	fault := fmt.Sprintf("model %.200q not found", name)
	if name == "" {
		fault = "the request must name a model"
	}
	return &wire.Error{
		Status:  http.StatusNotFound,
		Code:    "model_not_found",
		Message: fault + "; this server has " + strings.Join(names, ", "),
	}
}

// listModels describes the models that requests can name, without loading any.
func (s *Server) listModels() ([]wire.Model, error) {
	c, err := s.readyCatalog()
	if err != nil {
		return nil, err
	}
	var models []wire.Model
	for _, e := range c.entries {
		models = append(models, e.describe())
	}
	return models, nil
}

func (e *entry) describe() wire.Model {
	e.catalog.mu.Lock()
	defer e.catalog.mu.Unlock()
	if e.stay == nil || e.stay.served == nil || e.stay.ending {
		return e.description
	}
	description := e.stay.served.describe()
	description.Expires = e.stay.expires
	return description
}

// open loads the model within its share of the memory.
func (e *entry) open(ctx context.Context) (*servedModel, error) {
	o := e.catalog.options
	began := time.Now()
	options := o.Load
	options.MemoryBytes = e.share
	m, err := model.Open(ctx, e.Path, options)
	if err != nil {
		return nil, err
	}
	if e.Projector != "" {
		if err := m.SetProjector(e.Projector, o.Vision); err != nil {
			o.Logger.Warn("serving without images", "model", e.Name, "error", err)
		}
	}
	sessions := o.Session
	sessions.Context = cmp.Or(sessions.Context, e.description.Context) // as it was listed
	served, err := newServedModel(e.Name, m, sessions)
	if err != nil {
		_ = m.Close()
		return nil, err
	}
	served.description.Modified = e.description.Modified
	o.Logger.Info("loaded", "model", e.Name, "took", time.Since(began).Round(time.Millisecond))
	return served, nil
}
