// Package schedule decides which callers share a step, and how many rows each gets. It knows row counts and
// nothing of tensors.
package schedule

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// sharedBulkRows bounds the bulk rows of a step while others are at work, and so the pause that they see.
	sharedBulkRows = 32
	// A step waits for the jobs of the step before to come back, for a quarter of that step's time but within
	// these limits.
	minPatience = 2 * time.Millisecond
	maxPatience = 50 * time.Millisecond
)

// Job is one caller's place in the scheduler. The caller submits the same Job for step after step.
type Job[W any] struct {
	Work W
	// Left is how many rows the work still needs, and Max how many one step may take.
	Left, Max int
	// Bulk work, such as a long prompt, takes smaller steps while others are at work.
	Bulk bool
	// Preliminary work prepares the caller's next step. It goes first, so that those who are ready for that
	// step wait for it and all take the step together.
	Preliminary bool
	// Granted is how many rows the running step takes. The scheduler sets it.
	Granted int
	// Took and StepRows are the time and all the rows of the job's last step. The scheduler sets them.
	Took     time.Duration
	StepRows int

	ctx  context.Context
	pace pace
}

// A pace is what the scheduler knows of a caller's habits.
type pace struct {
	due  time.Time // when it should be back from its last step
	late bool      // it came back late last time, so nobody waits for it
}

// Worker runs steps, one at a time.
type Worker[W any] interface {
	// CanShare reports whether two pieces of work fit in one step.
	CanShare(a, b W) bool
	// Reset precedes each Run, and forgets any earlier Abort.
	Reset()
	// Run computes the granted rows of each job.
	Run(jobs []*Job[W])
	// Abort ends the running step early. Any goroutine may call it.
	Abort()
}

// Scheduler merges jobs into steps. It has no goroutine: the caller that completes a batch runs the step for
// all, so a lone caller never waits or hands over.
type Scheduler[W any] struct {
	worker Worker[W]

	mu       sync.Mutex // guards the rest, and every job's ctx and pace
	changed  sync.Cond
	alarm    *time.Timer
	queue    []*Job[W] // in order of arrival
	batch    []*Job[W] // in the running step, if there is one
	previous []*Job[W] // were in the last step, and have not left
	awaited  []*Job[W] // those of previous that are likely to be back by due
	due      time.Time
}

// New returns a scheduler whose steps the worker runs.
func New[W any](worker Worker[W]) *Scheduler[W] {
	s := &Scheduler[W]{worker: worker}
	s.changed.L = &s.mu
	s.alarm = time.AfterFunc(time.Hour, s.Wake)
	s.alarm.Stop()
	return s
}

// Run returns when a step has taken at least one of the job's rows, or with ctx's error if that ends before
// the step begins. The caller must see to it that [Scheduler.Wake] is called when ctx ends.
func (s *Scheduler[W]) Run(ctx context.Context, job *Job[W]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	job.ctx = ctx
	job.pace.late = !job.pace.due.IsZero() && time.Now().After(job.pace.due)
	s.awaited = without(s.awaited, job)
	s.queue = append(s.queue, job)
	for slices.Contains(s.queue, job) {
		switch {
		case ctx.Err() != nil:
			s.queue = without(s.queue, job)
			s.changed.Broadcast()
			return ctx.Err()
		case len(s.batch) > 0:
			s.changed.Wait()
		case len(s.awaited) > 0 && time.Now().Before(s.due):
			s.alarm.Reset(time.Until(s.due))
			s.changed.Wait()
		case !s.canShare(job, s.firstInLine()):
			s.leaveToFirstInLine()
		default:
			s.runBatch()
		}
	}
	for slices.Contains(s.batch, job) {
		s.changed.Wait()
	}
	return nil
}

// Leave says that the job will not be back soon, so that no step waits for it or makes room for it.
func (s *Scheduler[W]) Leave(job *Job[W]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	job.ctx = nil
	job.pace = pace{}
	s.previous = without(s.previous, job)
	s.awaited = without(s.awaited, job)
	s.changed.Broadcast()
}

// Company returns the number of jobs at work, this one included. One that has missed a step and is not back
// yet, as when its caller has stopped reading, is not at work.
func (s *Scheduler[W]) Company(job *Job[W]) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.company(job)
}

func (s *Scheduler[W]) company(job *Job[W]) int {
	count := 1
	for _, jobs := range [][]*Job[W]{s.queue, s.batch} {
		for _, other := range jobs {
			if other != job && !slices.Contains(s.previous, other) {
				count++
			}
		}
	}
	if slices.Contains(s.previous, job) {
		count--
	}
	return count + len(s.previous)
}

func (s *Scheduler[W]) firstInLine() *Job[W] {
	preliminary := slices.IndexFunc(s.queue, func(job *Job[W]) bool { return job.Preliminary })
	return s.queue[max(preliminary, 0)]
}

// Wake makes waiting callers look again, and aborts a step whose only caller no longer wants it.
func (s *Scheduler[W]) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.batch) == 1 && s.batch[0].ctx.Err() != nil {
		s.worker.Abort()
	}
	s.changed.Broadcast()
}

func (s *Scheduler[W]) canShare(a, b *Job[W]) bool {
	return a == b || s.worker.CanShare(a.Work, b.Work)
}

// leaveToFirstInLine sleeps through a step that the caller cannot join.
func (s *Scheduler[W]) leaveToFirstInLine() {
	// The first in line may still be waiting for somebody. Waking it only once keeps two callers who cannot
	// join it from waking each other for ever.
	if !s.due.IsZero() {
		s.awaited = s.awaited[:0]
		s.due = time.Time{}
		s.changed.Broadcast()
	}
	s.changed.Wait()
}

// runBatch runs a step, without the lock, for the first in line and all who can join it.
func (s *Scheduler[W]) runBatch() {
	first := s.firstInLine()
	for _, job := range s.queue {
		if s.canShare(job, first) {
			s.batch = append(s.batch, job)
		}
	}
	for _, job := range s.batch {
		s.queue = without(s.queue, job)
	}
	s.grantRows()
	s.worker.Reset() // under the lock, so that it cannot undo an Abort of this step
	began := time.Now()
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		s.endBatch(time.Since(began))
	}()
	s.worker.Run(s.batch)
}

// grantRows lets small jobs have their few rows, and splits the step's allowance among the bulk ones.
func (s *Scheduler[W]) grantRows() {
	bulkJobs := 0
	for _, job := range s.batch {
		if job.Bulk {
			bulkJobs++
		}
	}
	for _, job := range s.batch {
		limit := job.Max
		if job.Bulk && s.company(job) > 1 {
			limit = min(limit, max(sharedBulkRows/bulkJobs, 1))
		}
		// Steps of equal size are faster than full ones followed by a remnant.
		steps := divideUp(job.Left, limit)
		job.Granted = divideUp(job.Left, steps)
	}
}

// endBatch notes whom the next step should wait for. If it began at once, those who are now sampling would
// miss it, and the callers would settle into two groups that take turns.
func (s *Scheduler[W]) endBatch(took time.Duration) {
	patience := min(max(took/4, minPatience), maxPatience)
	s.due = time.Now().Add(patience)
	shared := len(s.batch)+len(s.queue) > 1
	s.awaited = emptied(s.awaited)
	rows := 0
	for _, job := range s.batch {
		rows += job.Granted
	}
	for _, job := range s.batch {
		job.Took = took
		job.StepRows = rows
		job.pace.due = s.due
		if shared && !job.pace.late { // one slow reader must not hold up the rest
			s.awaited = append(s.awaited, job)
		}
	}
	s.previous = append(emptied(s.previous), s.batch...)
	s.batch = emptied(s.batch)
	s.changed.Broadcast()
}

func without[W any](jobs []*Job[W], job *Job[W]) []*Job[W] {
	return slices.DeleteFunc(jobs, func(other *Job[W]) bool { return other == job })
}

// emptied keeps the slice's memory, but not its jobs alive.
func emptied[W any](jobs []*Job[W]) []*Job[W] {
	clear(jobs)
	return jobs[:0]
}

func divideUp(n, size int) int { return (n + size - 1) / size }
