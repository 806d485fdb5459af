package model

import (
	"cmp"
	"fmt"
	"log/slog"

	"prism/model/internal/state"
)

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
