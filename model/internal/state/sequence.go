package state

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"prism"
)

// finalRows is how many of the latest final hidden rows are kept: one for each length that the replay log
// can return to.
const finalRows = LogTokens + 1

// Key says who may share state: only sequences with equal keys do.
type Key struct {
	Identity Identity
	Scope    string
	// AtCutPoints restricts sharing as [History.Match] describes.
	AtCutPoints bool
}

// Options configures a [Sequence].
type Options struct {
	Layout *Layout
	Key    Key
	// Alias, if not zero, is another fingerprint that saved files may have for the same model.
	Alias [sha256.Size]byte
	// Shares lets the sequence use the prefix cache and other sequences' state, and them use its own.
	Shares bool
	Replay Replay // needed if the layout is hybrid
}

// Sequence is the state computed from the first [Sequence.Len] positions of a history.
//
// It serves one call at a time, between [Sequence.Acquire] and [Sequence.Release]. Each step of the call is
// [Sequence.Prepare], [Sequence.Begin], the forward pass, and then [Sequence.Commit] or [Sequence.Abandon].
type Sequence struct {
	Options
	pool *Pool

	length   int
	pages    []*block
	pageData [][]byte // the same, as the kernels take them
	log      replayLog

	// final is a ring of the rows that left the last layer, from position finalFrom on. Logits come from it.
	final     []float32
	finalFrom int

	target int    // the length after the step in progress
	spans  []Span // of that step

	backup backup
	call   call
}

// NewSequence returns an empty sequence, which must be closed.
func (p *Pool) NewSequence(options Options) *Sequence {
	options.Shares = options.Shares && p.cacheLimit > 0
	return &Sequence{Options: options, pool: p}
}

// Len returns the number of positions that have been computed.
func (s *Sequence) Len() int {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.length
}

// FinalRow returns the row that left the last layer at the last position, or nil if it is not kept.
func (s *Sequence) FinalRow() []float32 {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.finalRow(s.length - 1)
}

// Seek turns to a new history of some length, which has its first common positions in common with the old.
// Afterwards either positions remain to be computed or the last final row is at hand. The next Prepare looks
// for state that reaches further.
func (s *Sequence) Seek(length, common int) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	keep := s.reach(common)
	if keep > 0 && keep == length && s.finalRow(keep-1) == nil {
		keep = s.reach(keep - 1)
	}
	s.cut(keep)
	s.call.goal = Goal{}
	s.call.search = true
}

// Cut forgets the positions from n on. A hybrid sequence that cannot go back that far forgets them all.
func (s *Sequence) Cut(n int) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.cut(s.reach(n))
}

// SetIdentity says that the sequence is computed differently from now on, and forgets what it has computed.
func (s *Sequence) SetIdentity(id Identity) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.Key.Identity = id
	s.cut(0)
}

// Close releases all of the sequence's memory. No call may be in progress.
func (s *Sequence) Close() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.cut(0)
	s.final = nil
	s.backup.final = nil
	delete(s.pool.sequences, s)
	s.pool.wake()
}

// reach returns the longest length up to n that cut can return to.
func (s *Sequence) reach(n int) int {
	if n < s.log.baseAt {
		return 0
	}
	return min(n, s.length)
}

// cut forgets any step in progress, and all but the first n positions, n being a result of reach.
func (s *Sequence) cut(n int) {
	s.dropSpans()
	if n < s.length {
		s.setCurrent(nil)
	}
	if n < s.log.recentAt {
		s.setRecent(nil, 0)
	}
	if n == 0 {
		s.setBase(nil, 0)
		s.setInputs(nil)
	}
	keep := s.Layout.pages(n)
	s.pool.release(bySequence, s.pages[keep:]...)
	s.pages = s.pages[:keep]
	s.pageData = s.pageData[:keep]
	s.length = n
	s.finalFrom = min(s.finalFrom, n)
}

// finalRow returns nil for a row that is not kept.
func (s *Sequence) finalRow(position int) []float32 {
	if position < s.finalFrom || position >= s.length {
		return nil
	}
	width := s.Layout.Width
	if s.final == nil {
		s.final = make([]float32, finalRows*width)
	}
	return s.final[position%finalRows*width:][:width]
}

// appendPage takes over the caller's hold on a page.
func (s *Sequence) appendPage(page *block) {
	s.pages = append(s.pages, page)
	s.pageData = append(s.pageData, page.data)
}

// holds lists the sequence's blocks, each as often as it holds it.
func (s *Sequence) holds() []*block {
	others := []*block{
		s.log.current,
		s.log.recent,
		s.log.base,
		s.log.inputs,
		s.backup.base.recurrent,
		s.backup.inputs,
	}
	all := slices.Concat(s.pages, s.backup.base.pages, others)
	return slices.DeleteFunc(all, func(b *block) bool { return b == nil })
}

// Plan tells the forward pass where a step's rows go.
type Plan struct {
	Position int       // of the first row
	Pages    [][]byte  // from position 0 to the last row
	Spans    []Span    // cover the rows in order, if the layout is hybrid
	Previous []float32 // the final row of the position before the first, if it is kept
}

// Begin readies the sequence for a step of some rows, within what Prepare allowed.
func (s *Sequence) Begin(rows int) (Plan, error) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.target = s.length + rows
	err := s.planPages()
	if err == nil && s.Layout.Hybrid() {
		err = s.planSpans()
	}
	if err != nil {
		s.cut(s.length)
		return Plan{}, err
	}
	return Plan{
		Position: s.length,
		Pages:    s.pageData,
		Spans:    s.spans,
		Previous: s.finalRow(s.length - 1),
	}, nil
}

// planPages makes the pages up to the target fit to be written.
func (s *Sequence) planPages() error {
	if s.Layout.PageBytes == 0 {
		return nil
	}
	if err := s.ownLastPage(); err != nil {
		return err
	}
	for i := s.Layout.firstWritten(s.length); i < s.Layout.pages(s.target); i++ {
		if i == len(s.pages) {
			page, err := s.take(s.Layout.PageBytes)
			if err != nil {
				return err
			}
			s.appendPage(page)
		}
		s.pages[i].filled = s.Layout.filled(i, s.target)
	}
	return nil
}

// ownLastPage copies a last page in which another holder may need what follows the sequence's end.
func (s *Sequence) ownLastPage() error {
	last := s.Layout.firstWritten(s.length)
	used := s.length - last*prism.PageTokens
	if used == 0 || s.pages[last].filled == used || s.pages[last].exclusive() {
		return nil
	}
	private, err := s.take(s.Layout.PageBytes)
	if err != nil {
		return err
	}
	copy(private.data, s.pageData[last])
	s.pool.release(bySequence, s.pages[last])
	s.pages[last] = private
	s.pageData[last] = private.data
	return nil
}

// Commit accepts a step. final holds as many of its last rows as left the last layer.
func (s *Sequence) Commit(final prism.Rows) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	first := s.target - final.Count()
	if first > s.length { // the ring can have no gap
		s.finalFrom = first
	}
	s.length = s.target
	s.finalFrom = max(s.finalFrom, s.length-finalRows)
	for position := max(first, s.finalFrom); position < s.length; position++ {
		copy(s.finalRow(position), final.Row(position-first))
	}
	s.acceptSpans(final)
	// The next step needs what this one has let go of, so no newcomer should start on the strength of it.
	s.reserve(min(s.bytesNeeded(), s.available()))
	s.pool.wakeFor(awaitingReader)
}

// Abandon returns to where the sequence was before Begin.
func (s *Sequence) Abandon() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.cut(s.length)
}

// Stretch pretends that a sequence of one whole page has reached the length that it was prepared for, by
// repeating that page. A step then costs what it would at that depth. The identity loses its revision, so
// that the state is never taken for a real one.
func (s *Sequence) Stretch() error {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.Key.Identity.Arithmetic.Revision = 0
	s.target = s.call.goal.Length
	if err := cmp.Or(s.catchUp(), s.planPages()); err != nil {
		s.cut(0)
		return err
	}
	for _, page := range s.pages[min(1, len(s.pages)):] {
		copy(page.data, s.pageData[0])
	}
	lastRow := s.finalRow(s.length - 1)
	s.length = s.target
	s.finalFrom = s.length - 1
	copy(s.finalRow(s.finalFrom), lastRow)
	s.setBase(s.log.current, s.length)
	return nil
}
