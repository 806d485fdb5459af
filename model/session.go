package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"prism/model/internal/forward"
	"prism/model/internal/schedule"
	"prism/model/internal/state"
	"prism/sample"
)

// HiddenRow stands in [Session.Tokens] for a position that was fed as a hidden row, or is part of an image.
const HiddenRow int32 = -1

// SessionOptions configures a [Session]. The zero value is right for a program that has one user.
type SessionOptions struct {
	// Context is the most tokens that the session holds, [Info.DefaultContext] by default. It is cut to the
	// context that the model was trained on. Memory is taken as tokens arrive.
	Context int
	// BatchSize is the most tokens that one step computes, by default 256, or 512 with experts. It changes a
	// result only with Chunkwise.
	BatchSize int
	// Adapters apply in order.
	Adapters []ScaledAdapter
	// Chunkwise prefills recurrent layers 64 tokens at a time. Results then depend, by rounding, on where
	// steps begin.
	Chunkwise bool
	// Scope says with whom the session shares state. By default that is every session, to the token.
	Scope Scope
	// NoReuse shares state with nobody, in either direction. The session still continues from its own.
	NoReuse bool
	// NoSpeculation makes every decode step compute one token. The tokens are the same either way.
	NoSpeculation bool
	// Layers, if set, runs only part of the model. Tokens can enter only a range that begins at layer 0, and
	// only one that ends with the last layer has logits; see [Session.Evaluate].
	Layers *LayerRange
}

// Scope keeps users from learning each other's prompts by how much of their own is reused. Sessions share
// state only if their scopes are equal.
type Scope struct {
	Name string
	// AtCutPoints is for a scope that strangers share. An earlier sequence, the session's own included, is
	// then reused only up to one of its cut points, by a prompt that matches all of it up to there. Those are
	// its [Request.CutPoints] and [Request.Boundaries], and the end of each prompt and of each whole reply.
	AtCutPoints bool
}

// LayerRange is the layers from From up to, but not including, To.
type LayerRange struct{ From, To int }

// Session is one sequence of tokens and the state computed from it. It is cheap to make and must be closed.
//
// Every call either takes full effect or none. A session serves one call at a time, and refuses others with
// [ErrBusy]; only Len, Tokens, Context and Close may be called meanwhile.
type Session struct {
	model   *Model
	options SessionOptions
	stack   *forward.Stack

	// These belong to the call in progress.
	history  state.History
	state    *state.Sequence
	adapters []forward.ScaledAdapter
	sampler  *sample.Sampler
	drafting drafting
	segment  forward.Segment
	job      schedule.Job[*forward.Segment]
	buffer   []float32
	logits   []float32 // in buffer: those that follow the history, or nil

	mu           sync.Mutex // guards the rest
	busy, closed bool
	committed    []int32
	cancel       context.CancelCauseFunc // of the call in progress
}

// NewSession returns an empty session.
func (m *Model) NewSession(options SessionOptions) (*Session, error) {
	if m.open.Err() != nil {
		return nil, errModelClosed
	}
	if m.info.IsEncoder() {
		return nil, m.info.Require(ForText)
	}
	if options.Context < 0 || options.BatchSize < 0 {
		return nil, invalid("the context is %d and the batch size %d; neither may be negative",
			options.Context, options.BatchSize)
	}
	options.Context = min(cmp.Or(options.Context, m.info.DefaultContext), m.info.Context)
	options.BatchSize = m.batchSize(options.BatchSize)
	stack, err := m.stackOf(options.Layers)
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("a context of %d tokens", options.Context)
	if err := m.checkContext(what, &stack.Layout, options.Context); err != nil {
		return nil, err
	}
	adapters, err := m.activeAdapters(options.Adapters)
	if err != nil {
		return nil, err
	}
	s := &Session{
		model:    m,
		options:  options,
		stack:    stack,
		adapters: adapters,
		sampler:  sample.New(m.vocabulary),
	}
	s.state = s.newState()
	s.job.Work = &s.segment
	s.startDrafting()
	return s, nil
}

func (m *Model) stackOf(layers *LayerRange) (*forward.Stack, error) {
	if layers == nil {
		return m.stack, nil
	}
	if layers.From < 0 || layers.From > layers.To || layers.To > m.info.Layers {
		return nil, invalid("layers %d to %d are not among the model's %d",
			layers.From, layers.To, m.info.Layers)
	}
	return m.weights.Stack(layers.From, layers.To, m.options.KV)
}

func (s *Session) newState() *state.Sequence {
	m := s.model
	chunkwise := s.options.Chunkwise && s.stack.Layout.Hybrid()
	id := state.Identity{
		Model:      m.fingerprint,
		Adapters:   forward.AdaptersFingerprint(s.adapters),
		From:       uint16(s.stack.From),
		To:         uint16(s.stack.To),
		Arithmetic: state.NewArithmetic(m.options.ISA, m.options.KV, m.options.Exact, chunkwise),
	}
	if s.stack.Layout.MTP {
		id.Arithmetic.MTP = m.drafters.mtpFingerprint
	}
	scope := s.options.Scope
	return m.states.NewSequence(state.Options{
		Layout: &s.stack.Layout,
		Key:    state.Key{Identity: id, Scope: scope.Name, AtCutPoints: scope.AtCutPoints},
		Alias:  m.drafters.bareFingerprint,
		Shares: !s.options.NoReuse,
		Replay: s.stack.Replay(m.threads.NewRunner()),
	})
}

func (s *Session) identity() state.Identity { return s.state.Key.Identity }

// Context returns the most tokens that the session can hold; see also [Model.FitContext].
func (s *Session) Context() int { return s.model.FitContext(s.options.Context) }

// Len returns the number of tokens in the session. A call in progress does not count until it commits.
func (s *Session) Len() int { return len(s.committedTokens()) }

// Tokens returns a copy of the tokens that Len counts.
func (s *Session) Tokens() []int32 {
	tokens := slices.Clone(s.committedTokens())
	for i, token := range tokens {
		if state.IsRow(token) {
			tokens[i] = HiddenRow
		}
	}
	return tokens
}

func (s *Session) committedTokens() []int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.committed
}

// Rewind leaves the session as if it had been fed only its first n tokens. Going back over the last 8 tokens
// that it computed reads no weight matrix but the output head. Further back, a hybrid model resumes from the
// nearest snapshot in the prefix cache, and the next call that needs the rest computes it.
func (s *Session) Rewind(n int) error {
	return s.use(func() error {
		if n < 0 || n > s.history.Len() {
			return invalid("cannot rewind a session of %d tokens to %d", s.history.Len(), n)
		}
		if ahead := s.history.ImagesFrom(n); len(ahead) > 0 && ahead[0].Start < n {
			image := ahead[0]
			return invalid("cannot rewind to %d, within the image from %d to %d", n, image.Start, image.End())
		}
		s.seek(s.history.Prefix(n), n)
		return nil
	})
}

// Reset empties the session. What it added to the prefix cache stays there.
func (s *Session) Reset() error { return s.Rewind(0) }

// Close frees the session's state. A call in progress ends with [ErrClosed] and frees it then. The error is
// always nil.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.cancel != nil {
		s.cancel(errSessionClosed)
	}
	if !s.busy {
		s.closeState()
	}
	return nil
}

// use runs a call that has the session to itself and keeps the model alive.
func (s *Session) use(call func() error) error {
	if err := s.model.lifetime.enter(); err != nil {
		return err
	}
	defer s.model.lifetime.leave()
	if err := s.acquire(); err != nil {
		return err
	}
	defer s.release()
	s.state.Acquire()
	defer s.state.Release()
	return call()
}

func (s *Session) acquire() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return errSessionClosed
	case s.busy:
		return ErrBusy
	}
	s.busy = true
	return nil
}

func (s *Session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy = false
	s.committed = s.history.Tokens
	s.cancel = nil
	if s.closed {
		s.closeState()
	}
}

// seek makes next the history. Its first common positions are those of the old one.
func (s *Session) seek(next state.History, common int) {
	if common != s.history.Len() || common != next.Len() {
		s.logits = nil
	}
	s.history = next
	s.state.Seek(next.Len(), common)
	if s.drafting.small != nil {
		s.drafting.small.Keep(common)
	}
}

// addCuts notes cut points in the history, if the scope has any use for them.
func (s *Session) addCuts(lengths ...int) {
	if s.options.Scope.AtCutPoints {
		s.history = s.history.WithCuts(lengths...)
	}
}

func (m *Model) checkTokens(tokens []int32) error {
	for _, token := range tokens {
		if token < 0 || int(token) >= m.info.Vocabulary {
			return invalid("token %d is outside the vocabulary of %d", token, m.info.Vocabulary)
		}
	}
	return nil
}

func (s *Session) checkTokens(tokens []int32) error {
	if len(tokens) > 0 && s.stack.From > 0 {
		return invalid("tokens cannot enter at layer %d", s.stack.From)
	}
	return s.model.checkTokens(tokens)
}

func (s *Session) checkRoom(length int) error {
	if context := s.Context(); length > context {
		return &ContextError{Needed: length, Context: context}
	}
	return nil
}

func (s *Session) hasHead() bool { return s.stack.To == s.model.info.Layers }

func (s *Session) requireHead() error {
	if !s.hasHead() {
		return invalid("a session that stops at layer %d has no logits", s.stack.To)
	}
	return nil
}
