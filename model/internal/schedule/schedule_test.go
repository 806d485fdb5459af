package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const stepTime = 20 * time.Millisecond

// A fakeWorker takes stepTime for each step and notes who had how many rows, as in "a1 b32". Work is a name,
// and names in upper case cannot share a step with those in lower case.
type fakeWorker struct {
	steps   []string
	aborted chan struct{}
}

func (w *fakeWorker) CanShare(a, b string) bool { return (a < "a") == (b < "a") }
func (w *fakeWorker) Reset()                    { w.aborted = make(chan struct{}, 1) }

func (w *fakeWorker) Abort() {
	select {
	case w.aborted <- struct{}{}:
	default:
	}
}

func (w *fakeWorker) Run(jobs []*Job[string]) {
	var shares []string
	for _, job := range jobs {
		shares = append(shares, fmt.Sprint(job.Work, job.Granted))
	}
	slices.Sort(shares)
	select {
	case <-time.After(stepTime):
	case <-w.aborted:
		shares = append(shares, "aborted")
	}
	w.steps = append(w.steps, strings.Join(shares, " "))
}

// A rig is a scheduler and its callers, on a fake clock.
type rig struct {
	*Scheduler[string]
	t       *testing.T
	worker  fakeWorker
	callers sync.WaitGroup
}

// run returns the steps that were taken for the callers that setUp starts, and how long they took.
func run(t *testing.T, setUp func(r *rig)) (steps []string, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.Scheduler = New(&r.worker)
		began := time.Now()
		setUp(r)
		r.callers.Wait()
		steps = r.worker.steps
		took = time.Since(began)
	})
	return steps, took
}

// start returns once the caller is blocked, so that callers arrive in order.
func (r *rig) start(job *Job[string], caller func()) {
	r.callers.Go(func() {
		defer r.Leave(job)
		caller()
	})
	synctest.Wait()
}

// decode takes steps of one row, with a pause after each.
func (r *rig) decode(name string, steps int, pause time.Duration) *Job[string] {
	job := &Job[string]{Work: name, Left: 1, Max: 256}
	r.start(job, func() {
		for range steps {
			assert.NoError(r.t, r.Run(r.t.Context(), job))
			time.Sleep(pause)
		}
	})
	return job
}

func (r *rig) prefill(name string, rows int) {
	job := &Job[string]{Work: name, Left: rows, Max: 256, Bulk: true}
	r.start(job, func() {
		for job.Left > 0 {
			assert.NoError(r.t, r.Run(r.t.Context(), job))
			job.Left -= job.Granted
		}
	})
}

func TestALoneCallerNeverWaitsAndTakesEqualSteps(t *testing.T) {
	steps, took := run(t, func(r *rig) { r.prefill("a", 600) })
	assert.Equal(t, []string{"a200", "a200", "a200"}, steps)
	assert.Equal(t, 3*stepTime, took)
}

func TestCallersWhoSampleBetweenStepsStayTogether(t *testing.T) {
	steps, _ := run(t, func(r *rig) {
		r.decode("a", 4, time.Millisecond)
		r.decode("b", 3, 2*time.Millisecond)
		r.decode("c", 3, 0)
	})
	assert.Equal(t, []string{"a1", "a1 b1 c1", "a1 b1 c1", "a1 b1 c1"}, steps)
}

func TestPromptsShareAnAllowanceBesideOthers(t *testing.T) {
	steps, _ := run(t, func(r *rig) {
		r.decode("a", 3, 0)
		r.prefill("b", 32)
		r.prefill("c", 128)
	})
	assert.Equal(t, []string{"a1", "a1 b16 c16", "a1 b16 c16", "c96"}, steps)
}

func TestASlowCallerIsAwaitedOnlyOnce(t *testing.T) {
	const steps = 20
	_, took := run(t, func(r *rig) {
		r.decode("a", steps, 0)
		r.decode("slow", 4, 3*stepTime)
	})
	assert.Equal(t, steps*stepTime+stepTime/4, took)
}

func TestAStalledCallerIsNotAtWork(t *testing.T) {
	steps, _ := run(t, func(r *rig) {
		r.decode("stalled", 1, time.Hour)
		r.prefill("b", 288)
		last := r.decode("c", 0, 0)
		assert.Greater(t, r.Company(last), 1)
		time.Sleep(time.Minute)
		assert.Equal(t, 1, r.Company(last))
	})
	assert.Equal(t, []string{"stalled1", "b32", "b256"}, steps)
}

func TestUnlikeWorkTakesTurns(t *testing.T) {
	steps, _ := run(t, func(r *rig) {
		for _, name := range []string{"a", "X", "b", "Y"} {
			r.decode(name, 2, 0)
		}
	})
	assert.Equal(t, []string{"a1", "X1 Y1", "a1 b1", "X1 Y1", "b1"}, steps)
}

func TestCancellation(t *testing.T) {
	// cancelled submits one row, and gives up after a delay.
	cancelled := func(r *rig, name string, delay time.Duration, want error) {
		ctx, cancel := context.WithTimeout(r.t.Context(), delay)
		r.t.Cleanup(cancel)
		context.AfterFunc(ctx, r.Wake)
		job := &Job[string]{Work: name, Left: 1, Max: 1}
		r.start(job, func() { assert.Equal(r.t, want, r.Run(ctx, job)) })
	}
	steps, _ := run(t, func(r *rig) { cancelled(r, "alone", stepTime/2, nil) })
	assert.Equal(t, []string{"alone1 aborted"}, steps)

	steps, _ = run(t, func(r *rig) {
		r.decode("a", 2, 0)
		cancelled(r, "queued", stepTime/2, context.DeadlineExceeded)
		cancelled(r, "sharing", 3*stepTime/2, nil)
	})
	assert.Equal(t, []string{"a1", "a1 sharing1"}, steps, "a shared step goes on for the others")
}

func TestCallersWhoDraftUnequallyStayTogether(t *testing.T) {
	steps, _ := run(t, func(r *rig) {
		r.decode("x", 1, 0) // so that the others find a step in progress, and start together
		for name, guesses := range map[string]int{"a": 0, "b": 1, "c": 2} {
			job := &Job[string]{Left: 1, Max: 256}
			r.start(job, func() {
				for i := range guesses + 1 {
					job.Preliminary = i < guesses
					job.Work = name
					if job.Preliminary {
						job.Work = strings.ToUpper(name)
					}
					assert.NoError(t, r.Run(t.Context(), job))
				}
				assert.Equal(t, 3, job.StepRows)
				assert.Equal(t, stepTime, job.Took)
			})
		}
	})
	assert.Equal(t, []string{"x1", "B1 C1", "C1", "a1 b1 c1"}, steps)
}
