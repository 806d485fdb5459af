package state

import (
	"context"
	"io"

	"prism"
)

// A file is read if that saves computing a page, and one position for every readRatio in the file. Reading
// is far quicker than that, but all of a file must be read for its checksum.
const readRatio = 32

// recall follows the first Prepare for a goal. If a file has much more of the goal's state than memory had,
// it reads that, and reports that the sequence must be prepared again. It takes the pool's lock as needed.
func (d *Disk) recall(ctx context.Context, s *Sequence, goal Goal) (changed bool) {
	files := d.list(s.Key, s.Layout)
	var best *stored
	inMemory := s.Len()
	usable := inMemory
	for _, e := range files {
		n := e.usable(goal.History)
		if n > usable && n-inMemory >= max(prism.PageTokens, e.length/readRatio) {
			best = e
			usable = n
		}
	}
	// As in memory, a stranger's prompt that matches only in part leaves no trace.
	if best != nil && (!s.Key.AtCutPoints || best.leadsTo(s.Key, goal.History)) {
		d.touch(best)
	}
	d.touchOpening(files, s.Key, goal.History)
	if best == nil {
		return false
	}

	// An empty sequence sets aside enough for all that is read.
	s.Cut(0)
	if _, err := s.prepare(ctx, goal); err == nil && s.Len() == 0 {
		if err := d.read(ctx, s, best, usable); err != nil && ctx.Err() == nil {
			d.discard(best.name, err)
		}
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.call.search = true // If the file has failed, what memory had is still there.
	s.pool.wakeFor(awaitingReader)
	return true
}

// read gives a sequence the first n positions of a file.
func (d *Disk) read(ctx context.Context, s *Sequence, e *stored, n int) error {
	f, err := openPrefixFile(d.path(e.name))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	saved, err := s.OpenSaved(contextReader{ctx: ctx, reader: f.rest}, f.left)
	if err != nil {
		return err
	}
	h, err := saved.ReadHistory()
	if err != nil {
		return err
	}
	if saved.Stale || h.Len() != e.length || h.Match(e.history, false) != e.length {
		return damaged("its state is not that of its summary")
	}
	return saved.readStateUpTo(n, e.final != nil)
}

// A contextReader reads only until its context ends.
type contextReader struct {
	ctx    context.Context
	reader io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.reader.Read(p)
}
