package model

import (
	"cmp"
	"errors"
	"slices"

	"prism"
	"prism/model/internal/forward"
	"prism/model/internal/schedule"
	"prism/model/internal/state"
)

// A step goes through the internal packages in order: state finds what is computed already and sets memory
// aside, schedule decides who shares the step, and forward computes it.

// worker lets the scheduler run the forward pass. It aborts and resets that through its runner.
type worker struct {
	*prism.Runner
	passes   map[*forward.Weights]*forward.Pass // of the model and of any that drafts for it
	segments []*forward.Segment
}

func (w *worker) CanShare(a, b *forward.Segment) bool { return a.CanShare(b) }

func (w *worker) Run(jobs []*schedule.Job[*forward.Segment]) {
	if task := jobs[0].Work.Task; task != nil {
		task(w.Runner)
		return
	}
	w.segments = w.segments[:0]
	for _, job := range jobs {
		job.Work.Rows = job.Granted
		w.segments = append(w.segments, job.Work)
	}
	w.passes[w.segments[0].Stack.Weights].Run(w.segments)
	clear(w.segments)
}

// prepare precedes every step towards h, and may wait for other calls. It returns how many positions are
// computed by then, and the length that the step must not go past.
func (t *transaction) prepare(h state.History) (done, end int, err error) {
	end, err = t.state.Prepare(t.ctx, state.Goal{
		History:     h,
		Length:      max(t.room, h.Len()),
		SnapshotsAt: t.snapshotsAt,
		MaxRows:     t.options.BatchSize,
	})
	if short, ok := errors.AsType[*state.ShortError](err); ok {
		err = &MemoryError{What: "the request's state", Needed: short.Needed, Available: short.Available}
	}
	return t.state.Len(), end, cmp.Or(t.interrupted(), err)
}

// towards returns a segment that advances the state towards the end of input, and leaves it able to go back.
func (t *transaction) towards(input state.History, logits []float32) forward.Segment {
	return forward.Segment{
		State:    t.state,
		Input:    input,
		Image:    t.image.Rows,
		ReadFrom: input.Len() - state.RecentTokens - 1,
		Logits:   logits,
	}
}

// step computes at least one of the next rows of a segment, in a pass that other sessions may share.
func (t *transaction) step(segment forward.Segment, rows int) error {
	segment.Stack = t.stack
	segment.Adapters = t.adapters
	t.job.Preliminary = false
	if segment.State == nil { // the head takes its rows at once
		t.job.Max = rows
		t.job.Bulk = false
	} else {
		t.job.Max = t.options.BatchSize
		t.job.Bulk = rows > state.MaxDecodeRows
	}
	return t.submit(segment, rows)
}

// submit runs the session's job, whose other fields are set, on a segment.
func (t *transaction) submit(segment forward.Segment, rows int) error {
	t.segment = segment
	defer func() { t.segment.Image = nil }() // or an idle session would keep it alive
	t.job.Left = rows
	err := t.model.scheduler.Run(t.ctx, &t.job)
	return cmp.Or(t.interrupted(), err, t.segment.Err)
}

// computeHistory computes the rest of the history and, if the session has a head, the logits that follow it.
// It returns how many positions needed no computing.
func (t *transaction) computeHistory(progress func(done, total int)) (reused int, err error) {
	total := t.history.Len()
	reused = total
	reported := false
	for {
		done, end, err := t.prepare(t.history)
		if err != nil {
			return 0, err
		}
		reused = min(reused, done)
		if done == total {
			break
		}
		// The state may shrink while the caller is told, so that is followed by another prepare.
		if progress != nil && !reported {
			t.outside(func() { progress(done, total) })
			reported = true
			continue
		}
		rows, err := t.admitImages(done, min(end, total)-done)
		if err != nil {
			return 0, err
		}
		if rows == 0 {
			continue
		}
		reported = false
		if err := t.stepInHistory(rows); err != nil {
			return 0, err
		}
		if t.state.Len() == total {
			break
		}
	}
	if t.logits == nil && t.hasHead() && total > 0 {
		logits := t.logitRows(1)
		if err := t.head(logits, t.state.FinalRow(), nil); err != nil {
			return 0, err
		}
		t.logits = logits
	}
	return reused, nil
}

// stepInHistory computes up to some rows of the history, and its logits if that reaches its end.
func (t *transaction) stepInHistory(rows int) error {
	var logits []float32
	if t.hasHead() {
		logits = t.logitRows(1)
	}
	err := t.step(t.towards(t.history, logits), rows)
	if err == nil && t.state.Len() == t.history.Len() {
		t.logits = logits
	}
	return err
}

// head turns final hidden rows into logits.
func (t *transaction) head(logits, final []float32, observe forward.Observer) error {
	width := t.model.info.Width
	rows := prism.NewRows(final, len(final)/width, width)
	return t.step(forward.Segment{Final: rows, Logits: logits, Observe: observe}, rows.Count())
}

// logitRows returns room for the logits of n positions, in place of those that the session held.
func (s *Session) logitRows(n int) []float32 {
	size := n * s.model.info.Vocabulary
	s.logits = nil
	s.buffer = slices.Grow(s.buffer[:0], size)
	return s.buffer[:size]
}
