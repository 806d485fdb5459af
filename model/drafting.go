package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"prism/gguf"
	"prism/internal/arch"
	"prism/model/internal/draft"
	"prism/model/internal/forward"
	"prism/model/internal/state"
	"prism/sample"
)

const (
	// typicalReply is how many more tokens a reply is expected to have, for weighing a drafter's outlay.
	typicalReply = 64
	// typicalHead is about the share of a large vocabulary that drafts of English text or code choose from.
	typicalHead = 0.25
)

// drafters is what a model drafts with, besides its history and the MTP block, which is part of its weights.
type drafters struct {
	file     *gguf.File  // that of Options.Draft, or nil
	small    *draftModel // or nil
	mtpFault error       // why there is no MTP block in use, or nil
	policy   *draft.Policy

	mtpFingerprint  uint32
	bareFingerprint [sha256.Size]byte // if the model's file has a block
}

// A draftModel runs on the threads and the scheduler of the model that it drafts for.
type draftModel struct {
	weights    *forward.Weights
	stack      *forward.Stack
	stateBytes int64
	states     *state.Pool
	pass       *forward.Pass
}

// bindDrafters checks the drafters against the model without loading them. closeDraftFile must follow, even
// after an error.
func (m *Model) bindDrafters() error {
	if path := m.options.Draft; path != "" {
		if err := m.bindDraftFile(path); err != nil {
			return fmt.Errorf("cannot draft with %s: %w", path, err)
		}
	}
	switch config := &m.weights.Config; {
	case m.weights.HasMTP(): // from a side file
	case config.Blocks == config.Layers:
		m.drafters.mtpFault = errors.New("the file has none")
	case m.options.NoMTP:
		m.drafters.mtpFault = errors.New("it is turned off")
	default:
		// The block changes no result, so one of a kind that prism does not know is no reason to refuse the
		// file.
		m.drafters.mtpFault = m.weights.BindMTP(m.file)
	}
	return nil
}

func (m *Model) bindDraftFile(path string) error {
	file, err := gguf.Open(path)
	if err != nil {
		return err
	}
	m.drafters.file = file
	if arch.IsMTPSideFile(file) {
		if err := m.weights.BindMTP(file); err != nil {
			return fmt.Errorf("its MTP block is for another model: %w", err)
		}
		return nil
	}
	weights, err := forward.Bind(file)
	if err != nil {
		return err
	}
	if purposeOf(&weights.Config) != ForText || purposeOf(&m.weights.Config) != ForText {
		return errors.New("both models must be ones that generate text")
	}
	if err := draft.CompareVocabularies(m.file.Metadata, file.Metadata); err != nil {
		return err
	}
	stack, err := weights.Stack(0, weights.Config.Layers, defaultCacheType(weights, false))
	m.drafters.small = &draftModel{weights: weights, stack: stack}
	return err
}

func (m *Model) closeDraftFile() {
	if m.drafters.file != nil {
		_ = m.drafters.file.Close() // it was only read
	}
}

// drafterBytes returns the memory of the MTP block and of the small model's weights.
func (m *Model) drafterBytes() (block, small int64, err error) {
	block, err = m.weights.MTPBytes(m.options.ISA, m.options.Exact)
	if err == nil && m.drafters.small != nil {
		small, err = m.drafters.small.weights.Bytes(m.options.ISA, false)
	}
	return block, small, err
}

// planDrafters adds the drafters to the weights and the work space.
func (m *Model) planDrafters() error {
	blockBytes, smallBytes, err := m.drafterBytes()
	if err != nil {
		return err
	}
	info := &m.info
	info.DraftBytes = blockBytes + smallBytes
	info.WeightBytes += info.DraftBytes
	small := m.drafters.small
	if small == nil {
		return nil
	}
	info.WorkBytes += defaultBatch * int64(forward.RowBytes(&small.weights.Config))
	// Two full contexts serve a request and leave something cached. With less, long requests go undrafted.
	const freeShare = 8
	layout := &small.stack.Layout
	wanted := 2 * layout.SequenceBytes(min(info.Context, small.weights.Config.Context))
	small.stateBytes = max(min(wanted, (info.MemoryBytes-m.fixedBytes())/freeShare), layout.SequenceBytes(1))
	info.WorkBytes += small.stateBytes
	return nil
}

// crowdedByMTP reports whether the file's own block takes memory that a short context needs.
func (m *Model) crowdedByMTP() bool {
	if !m.weights.HasMTP() || m.options.Draft != "" {
		return false
	}
	needed := m.stack.Layout.SequenceBytes(min(minDefaultContext, m.info.Context))
	return m.fixedBytes()+needed > m.info.MemoryBytes
}

func (m *Model) loadDrafters(ctx context.Context) error {
	packer := m.packer()
	if err := m.weights.LoadMTP(ctx, packer); err != nil || m.drafters.small == nil {
		return err
	}
	packer.Exact = false // a guess need not be
	if err := m.drafters.small.weights.Load(ctx, packer); err != nil {
		return fmt.Errorf("%s: %w", m.options.Draft, err)
	}
	return nil
}

// startDrafters follows loading. The policy lists the block before the small model.
func (m *Model) startDrafters(w *worker) {
	m.drafters.mtpFingerprint = m.weights.MTPFingerprint()
	if m.info.Blocks > m.info.Layers {
		m.drafters.bareFingerprint = m.weights.BareFingerprint()
	}
	blockBytes, smallBytes, _ := m.drafterBytes() // loaded weights know their size
	modelBytes := float64(m.info.DecodeBytes)
	var profiles []draft.Profile
	if m.weights.HasMTP() {
		blockBytes -= m.weights.MTPIdleBytes(m.options.ISA, m.options.Exact)
		headBytes := int64(m.weights.HeadBytes())
		profiles = append(profiles, draft.Profile{
			WeightShare: float64(blockBytes+headBytes/2) / modelBytes,
			HeadShare:   float64(headBytes) / modelBytes,
			Vocabulary:  m.info.Vocabulary,
		})
	}
	if small := m.drafters.small; small != nil {
		smallBytes -= small.weights.IdleBytes(m.options.ISA, m.options.Exact)
		profiles = append(profiles, draft.Profile{
			WeightShare: float64(smallBytes) / modelBytes,
			HeadShare:   float64(small.weights.HeadBytes()) / modelBytes,
			Vocabulary:  small.weights.Config.Vocabulary,
		})
		small.states = state.NewPool(small.stateBytes, min(small.stateBytes, m.info.CacheBytes))
		small.pass = small.weights.NewPass(w.Runner)
		w.passes[small.weights] = small.pass
	}
	m.drafters.policy = draft.NewPolicy(m.info.Vocabulary, profiles...)
}

func (s *draftModel) close() {
	if s != nil {
		s.states.Close()
		s.pass.Close()
	}
}

// drafting is a session's means to guess its next tokens.
type drafting struct {
	*draft.Guesser
	mtp   *draft.MTP   // or nil
	small *draft.Model // or nil
	round draft.Round

	// twin chooses among a drafter's logits. As a copy of the session's sampler it has the same penalties,
	// grammar and coming random numbers, so it mostly chooses what that will.
	twin      *sample.Sampler
	twinState sample.State

	pretence func() bool // says whether to take the next drafted token as right; see DraftForTiming
}

// startDrafting follows the making of the session's state.
func (s *Session) startDrafting() {
	m := s.model
	d := &s.drafting
	var drafters []draft.Drafter
	if s.stack.Layout.MTP {
		d.mtp = draft.NewMTP(s.stack, s.state)
		drafters = append(drafters, d.mtp)
	}
	if small := m.drafters.small; small != nil && s.stack.From == 0 && s.hasHead() {
		layout := &small.stack.Layout
		scope := s.options.Scope
		sequence := small.states.NewSequence(state.Options{
			Layout: layout,
			Key:    state.Key{Scope: scope.Name, AtCutPoints: scope.AtCutPoints},
			Shares: !s.options.NoReuse,
			Replay: small.stack.Replay(m.threads.NewRunner()),
		})
		context := layout.TokensWithin(small.stateBytes, small.weights.Config.Context)
		d.small = draft.NewModel(small.stack, sequence, context)
		drafters = append(drafters, d.small)
	}
	d.Guesser = m.drafters.policy.NewGuesser(drafters...)
}

// closeState frees the session's state and its drafter's.
func (s *Session) closeState() {
	s.state.Close()
	if s.drafting.small != nil {
		s.drafting.small.Close()
	}
}

// propose returns the tokens to compute after the latest one.
func (g *generation) propose() ([]int32, error) {
	if g.options.NoSpeculation {
		return nil, nil
	}
	length := g.history.Len()
	generated := g.usage.GeneratedTokens
	g.drafting.round = draft.Round{
		Caller:      g.transaction,
		History:     g.history,
		Limit:       min(g.options.BatchSize-1, g.room-length-1),
		Company:     g.model.scheduler.Company(&g.job),
		Outlook:     min(generated+typicalReply, g.limit-length),
		SnapshotsAt: g.snapshotsAt,
	}
	tokens := g.drafting.Propose(g.ctx, &g.drafting.round)
	return tokens, g.interrupted()
}

// StepDrafter implements [draft.Caller].
func (t *transaction) StepDrafter(segment forward.Segment, rows int) (time.Duration, error) {
	t.job.Max = defaultBatch
	t.job.Bulk = rows > state.MaxDecodeRows
	t.job.Preliminary = !t.job.Bulk
	err := t.submit(segment, rows)
	return t.job.Took, err
}

// BeginGuessing implements [draft.Caller].
func (t *transaction) BeginGuessing() {
	d := &t.drafting
	if d.twin == nil {
		d.twin = sample.New(t.model.vocabulary)
	}
	t.sampler.Snapshot(&d.twinState)
	d.twin.Restore(&d.twinState)
}

// Guess implements [draft.Caller].
func (t *transaction) Guess(logits []float32) (int32, error) { return t.drafting.twin.Sample(logits) }

// MTPLogits returns the logits with which the model's MTP block guesses the token after next, if next were to
// follow the session's tokens. It is for checking a block: a wrong one changes no reply, and only drafts
// badly.
func (s *Session) MTPLogits(ctx context.Context, next int32) (logits []float32, err error) {
	err = s.transact(ctx, func(t *transaction) error {
		length := t.history.Len()
		switch {
		case t.model.drafters.mtpFault != nil:
			return invalid("the model runs without an MTP block: %v", t.model.drafters.mtpFault)
		case t.drafting.mtp == nil:
			return invalid("a session that runs only some of the layers has no MTP block")
		case length == 0:
			return invalid("there is no token to continue from")
		}
		if err := cmp.Or(t.checkTokens([]int32{next}), t.checkRoom(length+1)); err != nil {
			return err
		}
		t.room = length + 1
		if err := t.finishHistory(); err != nil {
			return err
		}
		round := &draft.Round{Caller: t, History: t.history.Prefix(length).WithTokens(next)}
		mtp := t.drafting.mtp
		defer mtp.End()
		if _, err := mtp.Begin(t.ctx, round, 0); err != nil {
			return err
		}
		logits, _, err = mtp.Predict(round, round.History, t.model.info.Vocabulary)
		logits = slices.Clone(logits)
		return err
	})
	if err != nil {
		return nil, err
	}
	return logits, nil
}

// DraftForTiming makes each later step draft n tokens with the small model or else the MTP block, and take
// each of them as right with the given chance. A benchmark can thus time drafting whatever the weights. The
// session's replies mean nothing afterwards.
func (s *Session) DraftForTiming(n int, chance float64) error {
	return s.use(func() error {
		switch {
		case n < 1 || n > draft.MaxTokens:
			return invalid("a draft has 1 to %d tokens, not %d", draft.MaxTokens, n)
		case s.drafting.small == nil && s.drafting.mtp == nil:
			return invalid(
				"the model has neither a draft model nor an MTP block: %v",
				s.model.drafters.mtpFault,
			)
		}
		random := rand.New(rand.NewPCG(1, 1))
		s.drafting.Fix(n, typicalHead)
		s.drafting.pretence = func() bool { return random.Float64() < chance }
		return nil
	})
}

// pretend returns the sampled token, unless DraftForTiming calls for the drafted one.
func (d *drafting) pretend(sampled int32) int32 {
	if drafted, ok := d.Expected(); ok && d.pretence != nil && d.pretence() {
		return drafted
	}
	return sampled
}
