package model

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"prism/sample"
)

const (
	defaultBatch     = 256
	mostScratchBytes = 512 << 20
)

// SessionOptions configures a [Session]. The zero value is right for most uses.
type SessionOptions struct {
	// Context is the most tokens that the session holds, [Info.DefaultContext] by default. It is cut to the context
	// that the model was trained on. Memory is taken as tokens arrive.
	Context int
	// BatchSize is the most tokens that one step computes, 256 by default. It changes a result only with Chunkwise.
	BatchSize int
	// Adapters apply in order.
	Adapters []ScaledAdapter
	// Chunkwise prefills recurrent layers 64 tokens at a time. Results then depend, by rounding, on where steps begin.
	Chunkwise bool
	// NoReuse keeps the session out of the model's prefix cache, in both directions. It still continues from its own state.
	NoReuse bool
	// Scope says with whom the session shares state. By default that is every session, to the token.
	Scope Scope
	// NoSpeculation makes every decode step compute one token. The tokens are the same either way.
	NoSpeculation bool
	// Layers, if set, runs only part of the model. Tokens can enter only a range that begins at layer 0, and only one
	// that ends with the last layer has logits; see [Session.Evaluate].
	Layers *LayerRange
}

// Session is one sequence of tokens and the state computed from it. It is cheap to make and must be closed.
//
// Every call either takes full effect or none. A session serves one call at a time, and refuses others with
// [ErrBusy]; only Len, Tokens, Context and Close may be called meanwhile.
type Session struct {
	model   *Model
	options SessionOptions
	layout  *layout

	// These belong to the call in progress.
	history  history
	state    state
	adapters []ScaledAdapter
	identity identity
	sampler  *sample.Sampler
	drafter  drafter
	segment  segment
	buffer   []float32
	logits   []float32 // in buffer: those that follow the state, or nil

	mu           sync.Mutex
	busy, closed bool
	committed    []int32
	cancel       context.CancelCauseFunc // of the call in progress
}

// NewSession returns an empty session.
func (m *Model) NewSession(options SessionOptions) (*Session, error) {
	if m.open.Err() != nil {
		return nil, errModelClosed
	}
	if options.Context < 0 || options.BatchSize < 0 {
		return nil, invalid("the context is %d and the batch size %d; neither may be negative", options.Context, options.BatchSize)
	}
	l := m.layout
	if r := options.Layers; r != nil {
		if r.From < 0 || r.From > r.To || r.To > m.info.Layers {
			return nil, invalid("layers %d to %d are not among the model's %d", r.From, r.To, m.info.Layers)
		}
		l = newLayout(&m.info.Config, m.options.KV, *r)
	}
	options.Context = min(cmp.Or(options.Context, m.info.DefaultContext), m.info.Context)
	if needed := l.sessionBytes(options.Context); needed > m.info.StateBytes {
		return nil, &MemoryError{What: "that context", Needed: needed, Available: m.info.StateBytes}
	}
	options.BatchSize = m.batchSize(options.BatchSize)
	s := &Session{model: m, options: options, layout: l, sampler: sample.New(m.vocabulary)}
	s.state = state{model: m, layout: l, runner: m.pool.NewRunner(), trail: trail{chunkwise: options.Chunkwise && l.hybrid()}}
	s.identity = identity{Model: m.fingerprint, Arithmetic: arithmetic{
		ISA: isaNumbers[m.options.ISA.String()], KV: cacheNumbers[m.options.KV], Exact: m.options.Exact, Chunkwise: s.state.chunkwise,
		From: uint16(l.From), To: uint16(l.To),
	}}
	var err error
	if s.adapters, s.identity.Adapters, err = m.checkAdapters(options.Adapters); err != nil {
		return nil, err
	}
	return s, nil
}

func (m *Model) batchSize(wanted int) int {
	return min(cmp.Or(wanted, defaultBatch), max(mostScratchBytes/m.info.scratchRowBytes(), 1))
}

// Context returns the most tokens that the session can hold.
func (s *Session) Context() int { return s.options.Context }

// Len returns the number of tokens in the session. A call in progress does not count until it commits.
func (s *Session) Len() int { return len(s.committedTokens()) }

// Tokens returns a copy of the tokens that Len counts.
func (s *Session) Tokens() []int32 {
	tokens := slices.Clone(s.committedTokens())
	for i, token := range tokens {
		tokens[i] = max(token, HiddenRow)
	}
	return tokens
}

func (s *Session) committedTokens() []int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.committed
}

// Rewind leaves the session as if it had been fed only its first n tokens. Going back over the last 8 tokens that it
// computed reads no weight matrix but the output head. Further back, a hybrid model resumes from the nearest snapshot
// in the prefix cache, and the next call that needs the rest computes it.
func (s *Session) Rewind(n int) error {
	return s.use(func() error {
		if n < 0 || n > s.history.len() {
			return invalid("cannot rewind a session of %d tokens to %d", s.history.len(), n)
		}
		s.seek(s.history.prefix(n), n)
		return nil
	})
}

// Reset empties the session. What it added to the prefix cache stays there.
func (s *Session) Reset() error { return s.Rewind(0) }

// Close frees the session's state. A call in progress ends with [ErrClosed] and frees it then. The error is always nil.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.cancel != nil {
		s.cancel(errSessionClosed)
	}
	if !s.busy {
		s.state.close()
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
	s.model.store.cancel(&s.state.reserved)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy, s.committed, s.cancel = false, s.history.tokens, nil
	if s.closed {
		s.state.close()
	}
}

// seek makes next the history, and the state the longest prefix of it that is known. The first common positions of
// the old history are also next's. Afterwards either positions remain to be computed or the last final row is at hand.
func (s *Session) seek(next history, common int) {
	keep := s.state.reach(common)
	if keep > 0 && keep == next.len() && s.state.finalRow(keep-1) == nil {
		keep = s.state.reach(keep - 1)
	}
	s.history = next
	if s.reuses() {
		if found := s.model.prefixes.find(s.cacheKey(), next.tokens, keep); found != nil {
			defer found.release(&s.model.store, bySession)
			s.adopt(next, found)
			return
		}
	}
	s.cut(keep)
}

func (s *Session) cut(length int) {
	if length != s.state.length {
		s.logits = nil
	}
	s.state.cut(length)
}

func (s *Session) adopt(h history, from *snapshot) {
	s.history, s.logits = h, nil
	s.state.adopt(from)
}

func (s *Session) reuses() bool { return !s.options.NoReuse && s.model.prefixes.budget > 0 }

// share offers the state to the prefix cache. Failing to is no reason to fail a call.
func (s *Session) share(marked bool) {
	if !s.reuses() {
		return
	}
	if frozen, err := s.state.snapshot(); err == nil {
		s.shareSnapshot(frozen, marked)
	}
}

// shareSnapshot also releases the snapshot.
func (s *Session) shareSnapshot(frozen *snapshot, marked bool) {
	defer frozen.release(&s.model.store, bySession)
	if s.reuses() && frozen.length > 0 && len(s.history.rows) == 0 {
		s.model.prefixes.add(s.cacheKey(), s.layout, s.history, frozen, marked)
	}
}

func (m *Model) checkTokens(tokens []int32) error {
	size := m.info.Vocabulary
	if i := slices.IndexFunc(tokens, func(token int32) bool { return token < 0 || int(token) >= size }); i >= 0 {
		return invalid("token %d is outside the vocabulary of %d", tokens[i], size)
	}
	return nil
}

func (s *Session) checkTokens(tokens []int32) error {
	if len(tokens) > 0 && s.layout.From > 0 {
		return invalid("tokens cannot enter at layer %d", s.layout.From)
	}
	return s.model.checkTokens(tokens)
}

func (s *Session) checkRoom(length int) error {
	if length > s.options.Context {
		return &ContextError{Needed: length, Context: s.options.Context}
	}
	return nil
}

func (s *Session) hasHead() bool { return s.layout.To == s.model.info.Layers }

func (s *Session) requireHead() error {
	if !s.hasHead() {
		return invalid("a session that stops at layer %d has no logits", s.layout.To)
	}
	return nil
}

// Scope keeps users from learning each other's prompts by what is reused. Sessions share state only if their
// scopes are equal.
type Scope struct {
	Name string
	// AtCutPoints reuses an earlier sequence only up to one of its cut points that the prompt matches whole.
	AtCutPoints bool
}

// A cacheKey says who may use a prefix.
type cacheKey struct {
	identity
	Scope
}

func (s *Session) cacheKey() cacheKey { return cacheKey{s.identity, s.options.Scope} }
