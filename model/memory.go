package model

import (
	"cmp"
	"fmt"
	"log/slog"

	"prism"
	"prism/model/internal/forward"
	"prism/model/internal/state"
)

const (
	defaultBatch = 256
	// Each expert sees only a few of a step's tokens, and reading its weights has to repay them.
	defaultExpertBatch = 512
	maxScratchBytes    = 512 << 20
	// vocabularyBytes allows, for each token, for the header's copy of it, the tokenizer, and logits.
	vocabularyBytes = 256

	defaultCacheBytes = 8 << 30
	// minDefaultContext may take all of the free memory, on a machine that the weights nearly fill.
	minDefaultContext = 4096
)

// MemoryUsage is the memory that a model's sessions use at one moment, in bytes.
type MemoryUsage struct {
	State    int64 // held by sessions and checkpoints
	Reserved int64 // set aside for requests in progress
	Cache    int64 // held by the prefix cache, which may share it with sessions
}

// MemoryUsage reports how much of [Info.StateBytes] is in use.
func (m *Model) MemoryUsage() MemoryUsage {
	usage := m.states.Usage()
	return MemoryUsage{State: usage.Pinned, Reserved: usage.Reserved, Cache: usage.Cached}
}

// planMemory divides the memory that the weights leave.
func (m *Model) planMemory() error {
	weightBytes, err := m.weights.Bytes(m.options.ISA, m.options.Exact)
	if err != nil {
		return err
	}
	info := &m.info
	layout := &m.stack.Layout
	// The kernels take as much again as the pass, for their copies of a step's rows.
	scratchBytes := 2 * int64(m.batchSize(0)) * int64(forward.RowBytes(&info.Config))
	if info.IsEncoder() { // each thread may have a step of its own
		scratchBytes *= int64(info.Threads + 1)
	}
	info.WeightBytes = weightBytes
	info.DecodeBytes = weightBytes - m.weights.IdleBytes(m.options.ISA, m.options.Exact)
	info.WorkBytes = scratchBytes + vocabularyBytes*int64(info.Vocabulary)
	if err := m.planDrafters(); err != nil {
		return err
	}
	info.TokenBytes = int64(layout.PageBytes / prism.PageTokens)
	info.SessionBytes = layout.SequenceBytes(0)
	info.StateBytes = cmp.Or(m.options.StateBytes, m.defaultStateBytes())
	info.DefaultContext = layout.TokensWithin(info.StateBytes, info.Context)
	oneContext := layout.SequenceBytes(info.DefaultContext)
	cacheBytes := cmp.Or(m.options.CacheBytes, max(defaultCacheBytes, oneContext))
	info.CacheBytes = min(max(cacheBytes, 0), info.StateBytes)
	return nil
}

func (m *Model) defaultStateBytes() int64 {
	free := max(m.info.MemoryBytes-m.fixedBytes(), 0)
	if m.options.MemoryBytes != 0 {
		return free
	}
	// Nobody has said that all of it is ours, so some is left to other programs.
	return min(max(free/4*3, m.stack.Layout.SequenceBytes(minDefaultContext)), free)
}

// fixedBytes is what the model takes before it holds any state.
func (m *Model) fixedBytes() int64 { return m.info.WeightBytes + m.info.WorkBytes }

func (m *Model) batchSize(wanted int) int {
	fitting := max(maxScratchBytes/forward.RowBytes(&m.info.Config), 1)
	if m.info.Experts.Count > 0 {
		return min(cmp.Or(wanted, defaultExpertBatch), fitting)
	}
	return min(cmp.Or(wanted, defaultBatch), fitting)
}

// checkFit refuses a model that leaves no room for the shortest session.
func (m *Model) checkFit() error {
	needed := m.fixedBytes() + m.stack.Layout.SequenceBytes(1)
	if needed > m.info.MemoryBytes {
		return &MemoryError{What: "the model", Needed: needed, Available: m.info.MemoryBytes, Total: needed}
	}
	return m.checkContext("a session", &m.stack.Layout, 1)
}

// checkContext refuses a session that could not fill its context even with the pool to itself.
func (m *Model) checkContext(what string, layout *state.Layout, tokens int) error {
	needed := layout.SequenceBytes(tokens)
	if needed <= m.info.StateBytes {
		return nil
	}
	err := &MemoryError{What: what, Needed: needed, Available: m.info.StateBytes}
	if m.options.StateBytes == 0 {
		err.Total = m.fixedBytes() + needed
	}
	return err
}

// DefaultPromptCacheBytes is the default of [PromptCache.Bytes].
const DefaultPromptCacheBytes = 10e9

// PromptCache keeps the prefix cache on disk as well, so that what a model has read outlasts it. Prefixes are
// written in the background and by [Model.Close], and read when a prompt needs them, under the same rules of
// [Scope] as in memory. Any number of models and processes may share a folder.
type PromptCache struct {
	// Folder is made if need be. Its files hold prompts and replies, and only their owner can read them.
	Folder string
	// Bytes bounds all the prefixes in the folder. The least recently used go first.
	Bytes int64
	// Logger is told of a damaged file or a failed write, which cost only time. Nil logs nothing.
	Logger *slog.Logger
}

// Prepare makes the folder, if there is to be one, and says what would keep it from being used. [Open] does
// so too.
func (c PromptCache) Prepare() error {
	switch {
	case c.Bytes < 0:
		return invalid("the size of the prompt cache is negative")
	case c.Folder == "":
		return nil
	}
	if err := state.PrepareFolder(c.Folder); err != nil {
		return fmt.Errorf("the folder of the prompt cache: %w", err)
	}
	return nil
}

func (m *Model) openPromptCache() {
	c := m.options.PromptCache
	if c.Folder == "" {
		return
	}
	m.disk = m.states.OpenDisk(state.DiskOptions{
		Folder: c.Folder,
		Limit:  cmp.Or(c.Bytes, DefaultPromptCacheBytes),
		Runner: m.threads.NewRunner(),
		Logger: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)),
	})
}
