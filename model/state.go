package model

import (
	"slices"

	"prism"
)

// finalRows is how many of the latest final hidden rows are kept: one for each length that the log can return to.
const finalRows = logTokens + 1

// A state is what a session has computed from the first length positions of its history.
type state struct {
	model  *Model
	layout *layout
	runner *prism.Runner // for replays, which are never aborted

	length   int
	pages    []*block
	pageData [][]byte
	trail

	// final is a ring of the rows that left the last layer, from position finalFrom on. Logits come from these.
	final     []float32
	finalFrom int

	backup   backup // of the transaction in progress
	reserved int64
	target   int         // the length after the step in progress
	marked   []*snapshot // taken at marks, for the session to collect
}

// A snapshot is a state at one length, frozen. It shares its blocks.
type snapshot struct {
	length    int
	pages     []*block
	recurrent *block
	final     []float32 // the last position's row, if it was computed
}

func (s *snapshot) retain(store *store, by holder) *snapshot {
	store.retain(by, s.pages...)
	store.retain(by, s.recurrent)
	return s
}

func (s *snapshot) release(store *store, by holder) {
	store.release(by, s.pages...)
	store.release(by, s.recurrent)
}

// snapshot freezes the state. The caller must release the result.
func (s *state) snapshot() (*snapshot, error) {
	if s.recurrent == nil && s.length > s.anchorAt { // catching up takes a block
		if err := s.reserveBytes(int64(s.layout.recurrentBytes)); err != nil {
			return nil, err
		}
	}
	if err := s.catchUp(); err != nil {
		return nil, err
	}
	return s.snapshotAt(s.length, s.recurrent), nil
}

func (s *state) snapshotAt(length int, recurrent *block) *snapshot {
	frozen := &snapshot{length, slices.Clone(s.pages[:s.layout.pages(length)]), recurrent, slices.Clone(s.finalRow(length - 1))}
	return frozen.retain(&s.model.store, bySession)
}

// adopt replaces the state with a snapshot, which stays the caller's.
func (s *state) adopt(from *snapshot) {
	s.cut(0)
	from.retain(&s.model.store, bySession)
	s.length, s.finalFrom, s.recurrent = from.length, from.length, from.recurrent
	s.moveAnchor(from.recurrent, from.length)
	for _, page := range from.pages {
		s.pages, s.pageData = append(s.pages, page), append(s.pageData, page.data)
	}
	if from.final != nil {
		s.finalFrom--
		copy(s.finalRow(s.finalFrom), from.final)
	}
}

// reach returns the longest length up to n that cut can return to.
func (s *state) reach(n int) int {
	if n < s.anchorAt {
		return 0
	}
	return min(n, s.length)
}

// cut forgets all but the first n positions, n being a result of reach.
func (s *state) cut(n int) {
	s.dropLegs()
	if n < s.length {
		s.setRecurrent(nil)
	}
	if n == 0 {
		s.moveAnchor(nil, 0)
	}
	keep := s.layout.pages(n)
	s.model.store.release(bySession, s.pages[keep:]...)
	s.pages, s.pageData = s.pages[:keep], s.pageData[:keep]
	s.length, s.finalFrom = n, min(s.finalFrom, n)
}

// close releases all memory. The state is then empty, and still usable.
func (s *state) close() {
	s.cut(0)
	s.model.store.release(bySession, s.log)
	s.log, s.final, s.backup.final = nil, nil, nil
}

// finalRow returns nil for a row that is not kept.
func (s *state) finalRow(position int) []float32 {
	if position < s.finalFrom || position >= s.length {
		return nil
	}
	width := s.model.info.Width
	if s.final == nil {
		s.final = make([]float32, finalRows*width)
	}
	return s.final[position%finalRows*width:][:width]
}

// reserve sets memory aside for growing to a length, with a number of snapshots on the way.
func (s *state) reserve(length, snapshots int) error {
	l := s.layout
	bytes := l.workingBytes() + int64(snapshots)*int64(l.recurrentBytes) + int64(l.pages(length)-len(s.pages))*int64(l.pageBytes)
	if !s.model.store.exclusive(s.log) {
		bytes += int64(l.logBytes)
	}
	return s.reserveBytes(bytes)
}

// reserveBytes raises the reservation to at least that many.
func (s *state) reserveBytes(bytes int64) error {
	return s.model.store.reserve(&s.reserved, max(bytes-s.reserved, 0))
}

func (s *state) take(size int) (*block, error) { return s.model.store.take(&s.reserved, size) }

// prepare readies the state for a step of some rows, which must end with advance or abandon.
func (s *state) prepare(rows int, marks []int) error {
	s.target = s.length + rows
	err := s.preparePages()
	if err == nil && s.layout.hybrid() {
		err = s.prepareLegs(marks)
	}
	if err != nil {
		s.abandon()
	}
	return err
}

func (s *state) preparePages() error {
	if s.layout.pageBytes == 0 {
		return nil
	}
	first, offset := s.length/prism.PageTokens, s.length%prism.PageTokens
	if offset > 0 && s.pages[first].filled != offset && !s.model.store.exclusive(s.pages[first]) {
		private, err := s.take(s.layout.pageBytes)
		if err != nil {
			return err
		}
		copy(private.data, s.pageData[first])
		s.model.store.release(bySession, s.pages[first])
		s.pages[first], s.pageData[first] = private, private.data
	}
	for i := first; i < s.layout.pages(s.target); i++ {
		if i == len(s.pages) {
			page, err := s.take(s.layout.pageBytes)
			if err != nil {
				return err
			}
			s.pages, s.pageData = append(s.pages, page), append(s.pageData, page.data)
		}
		s.pages[i].filled = min(s.target-i*prism.PageTokens, prism.PageTokens)
	}
	return nil
}

// advance accepts a step, whose last rows left the last layer as final.
func (s *state) advance(final prism.Rows) {
	first := s.target - final.Count()
	if first > s.length {
		s.finalFrom = first
	}
	s.length, s.finalFrom = s.target, max(s.finalFrom, s.target-finalRows)
	for position := max(first, s.finalFrom); position < s.length; position++ {
		copy(s.finalRow(position), final.Row(position-first))
	}
	s.acceptLegs()
}

// abandon returns to where the state was before prepare.
func (s *state) abandon() { s.cut(s.length) }
