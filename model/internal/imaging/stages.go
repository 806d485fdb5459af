// Package imaging encodes images without holding up the replies in progress, and keeps the results. It knows
// no session.
package imaging

import (
	"cmp"
	"context"
	"time"

	"prism"
	"prism/model/internal/forward"
	"prism/model/internal/schedule"
)

// An encoder keeps the threads for as long as it waited for them, within these limits. So it shares them
// evenly with the replies in progress, however long their steps are.
const (
	minEncodingSlice = 20 * time.Millisecond
	maxEncodingSlice = 250 * time.Millisecond
)

// RunStages runs an encoding in slices of time, between the steps of other calls. It offers progress the
// share that is done, and never waits for that to be taken.
func RunStages(
	ctx context.Context,
	scheduler *schedule.Scheduler[*forward.Segment],
	encoding *forward.Encoding,
	progress chan<- float64,
) error {
	var asked time.Time
	var failed error
	runSlice := func(runner *prism.Runner) {
		end := time.Now().Add(min(max(time.Since(asked), minEncodingSlice), maxEncodingSlice))
		for more := true; more; {
			failed = encoding.Advance(runner)
			more = failed == nil && !encoding.Done() && time.Now().Before(end)
		}
	}
	job := &schedule.Job[*forward.Segment]{Work: &forward.Segment{Task: runSlice}, Left: 1, Max: 1}
	defer scheduler.Leave(job)
	defer context.AfterFunc(ctx, scheduler.Wake)()
	for !encoding.Done() {
		select {
		case progress <- encoding.Share():
		default: // the caller has yet to take the last one
		}
		asked = time.Now()
		if err := cmp.Or(scheduler.Run(ctx, job), failed); err != nil {
			return err
		}
	}
	return nil
}
