package state

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"prism"
)

// BenchmarkRecall reads 20,032 tokens of state of the 27B's sizes into a fresh pool.
func BenchmarkRecall(b *testing.B) {
	const tokens, poolBytes = 313 * prism.PageTokens, 2 << 30
	layout := &Layout{
		PageBytes:       34560 * prism.PageTokens,
		Width:           5120,
		RecurrentLayers: 48,
		StateLen:        48*128*128 + 3*10240,
		InputWidth:      1,
	}
	threads, err := prism.OpenPool(prism.PoolOptions{Threads: 1})
	require.NoError(b, err)
	defer threads.Close()
	options := DiskOptions{
		Folder: b.TempDir(),
		Limit:  poolBytes,
		Runner: threads.NewRunner(),
		Logger: slog.Default(),
	}
	h := History{Tokens: randomTokens(1, tokens+1)}
	use := func(work func(*Sequence)) {
		p := NewPool(poolBytes, poolBytes)
		defer p.Close()
		defer p.OpenDisk(options).Close()
		s := p.NewSequence(Options{Layout: layout, Shares: true})
		defer s.Close()
		s.Acquire()
		defer s.Release()
		s.Seek(h.Len(), 0)
		_, err := s.Prepare(b.Context(), Goal{History: h, Length: h.Len()})
		require.NoError(b, err)
		work(s)
	}
	use(func(s *Sequence) {
		_, err := s.Begin(tokens)
		require.NoError(b, err)
		s.Commit(prism.NewRows(make([]float32, layout.Width), 1, layout.Width))
		s.Share(h, true)
	})
	b.SetBytes(layout.SnapshotBytes(tokens))
	for b.Loop() {
		use(func(s *Sequence) { require.Equal(b, tokens, s.Len()) })
	}
}
