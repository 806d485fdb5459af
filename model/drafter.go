package model

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"prism/gguf"
	"prism/internal/arch"
	"prism/model/internal/draft"
	"prism/model/internal/forward"
	"prism/model/internal/state"
	"prism/tokenize"
)

// This file finds, checks and loads what drafts for a model. drafting.go puts it to use.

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
	if err := compareVocabularies(m.file.Metadata, file.Metadata); err != nil {
		return err
	}
	stack, err := weights.Stack(0, weights.Config.Layers, defaultCacheType(weights, false))
	m.drafters.small = &draftModel{weights: weights, stack: stack}
	return err
}

// compareVocabularies requires every ordinary token to have the same id in both. Special ones and padding may
// differ, as they do within a family of models: that costs a wrong guess at worst.
func compareVocabularies(own, drafter gguf.Metadata) error {
	ownTokens, ownErr := ordinaryTokens(own)
	drafterTokens, drafterErr := ordinaryTokens(drafter)
	if err := errors.Join(ownErr, drafterErr); err != nil {
		return err
	}
	describe := func(tokens []string, id int) string {
		if id >= len(tokens) || tokens[id] == "" {
			return "no text"
		}
		return fmt.Sprintf("%.40q", tokens[id])
	}
	for id := range max(len(ownTokens), len(drafterTokens)) {
		if id < min(len(ownTokens), len(drafterTokens)) && ownTokens[id] == drafterTokens[id] {
			continue
		}
		if ours, theirs := describe(ownTokens, id), describe(drafterTokens, id); ours != theirs {
			return fmt.Errorf("its vocabulary differs: token %d is %s there and %s in the model; "+
				"choose a small model of the same family", id, theirs, ours)
		}
	}
	return nil
}

// ordinaryTokens returns the spelling of each token, which is empty for special ones and padding.
func ordinaryTokens(metadata gguf.Metadata) ([]string, error) {
	keys := &arch.Keys{Metadata: metadata, Prefix: "tokenizer.ggml."}
	spellings := arch.Required[[]string](keys, "tokens")
	kinds := arch.Optional[[]int32](keys, "token_type", nil)
	ordinary := make([]string, len(spellings))
	for id, spelling := range spellings {
		if id >= len(kinds) || tokenize.Kind(kinds[id]) == tokenize.Normal {
			ordinary[id] = spelling
		}
	}
	return ordinary, keys.Err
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
