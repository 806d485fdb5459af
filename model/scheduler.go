package model

import (
	"slices"
	"sync"
	"time"
)

const (
	// sharedPrefillRows bounds the prefill in a step while other sessions are at work, and so the pause they see.
	sharedPrefillRows = 32
	// A step waits this long at least and at most for the sessions of the step before to come back.
	leastPatience = 2 * time.Millisecond
	mostPatience  = 50 * time.Millisecond
)

// A scheduler merges the segments that sessions submit into steps. It has no goroutine: the session that completes
// a batch runs the step for all, so a lone session never waits or hands over.
type scheduler struct {
	step step // belongs to whoever runs the batch

	mu      sync.Mutex
	changed sync.Cond
	alarm   *time.Timer
	calls   int        // sessions with a call in progress
	queue   []*segment // in order of arrival
	batch   []*segment // in the running step, if there is one
	awaited []*segment // were in the last step and are likely to return by due
	due     time.Time
}

// An appointment is what the scheduler knows of a session's habits.
type appointment struct {
	due   time.Time
	tardy bool // it came back late last time, so nobody waits for it
}

func (c *scheduler) start(m *Model) {
	c.step = step{Runner: m.pool.NewRunner(), Config: &m.info.Config, model: m}
	c.step.encodedRow = make([]byte, m.weights.embedding.tensor.RowBytes())
	c.changed.L = &c.mu
	c.alarm = time.AfterFunc(time.Hour, c.wake)
	c.alarm.Stop()
}

// run returns when a step has taken at least one of the segment's rows, or has failed to.
func (c *scheduler) run(g *segment) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g.tardy = !g.due.IsZero() && time.Now().After(g.due)
	c.awaited = without(c.awaited, g)
	c.queue = append(c.queue, g)
	for slices.Contains(c.queue, g) {
		switch {
		case g.ctx.Err() != nil:
			c.queue = without(c.queue, g)
			c.changed.Broadcast()
			return g.ctx.Err()
		case len(c.batch) > 0:
			c.changed.Wait()
		case len(c.awaited) > 0 && time.Now().Before(c.due):
			c.alarm.Reset(time.Until(c.due))
			c.changed.Wait()
		case !g.canJoin(c.queue[0]):
			c.wakeFirstInLine()
		default:
			c.lead()
		}
	}
	for slices.Contains(c.batch, g) {
		c.changed.Wait()
	}
	return g.err
}

// wakeFirstInLine leaves the next step to a session that is in it. All who cannot join it sleep until it is over.
func (c *scheduler) wakeFirstInLine() {
	if !c.due.IsZero() {
		c.awaited, c.due = c.awaited[:0], time.Time{}
		c.changed.Broadcast()
	}
	c.changed.Wait()
}

func without(segments []*segment, g *segment) []*segment {
	return slices.DeleteFunc(segments, func(other *segment) bool { return other == g })
}

func (g *segment) canJoin(other *segment) bool {
	return g == other || g.layout.LayerRange == other.layout.LayerRange && (g.state == nil) == (other.state == nil) &&
		g.observe == nil && other.observe == nil
}

// lead runs a step for the first in line and all who can join it, without the lock.
func (c *scheduler) lead() {
	first := c.queue[0]
	c.queue = slices.DeleteFunc(c.queue, func(g *segment) bool {
		if g.canJoin(first) {
			c.batch = append(c.batch, g)
		}
		return g.canJoin(first)
	})
	c.shareRows()
	c.step.Reset()
	c.mu.Unlock()
	defer c.dismiss(time.Now())
	c.step.run(c.batch)
}

// shareRows lets decoding sessions have their few rows and splits the step's allowance among the prefilling ones.
func (c *scheduler) shareRows() {
	prefills := 0
	for _, g := range c.batch {
		if g.remaining() > decodeRows {
			prefills++
		}
	}
	for _, g := range c.batch {
		remaining, limit := g.remaining(), g.batch
		if c.calls > 1 && remaining > decodeRows && g.state != nil {
			limit = min(limit, max(sharedPrefillRows/prefills, 1))
		}
		g.rows = divideUp(remaining, divideUp(remaining, limit))
	}
}

func divideUp(n, size int) int { return (n + size - 1) / size }

// dismiss retakes the lock and ends the step. If the next one began at once, those who are now sampling would miss
// it, and the sessions would settle into two groups that take turns.
func (c *scheduler) dismiss(began time.Time) {
	c.mu.Lock()
	now := time.Now()
	c.due = now.Add(min(max(now.Sub(began)/4, leastPatience), mostPatience))
	clear(c.awaited)
	c.awaited = c.awaited[:0]
	for _, g := range c.batch {
		if g.due = c.due; !g.tardy && len(c.batch)+len(c.queue) > 1 {
			c.awaited = append(c.awaited, g)
		}
	}
	clear(c.batch)
	c.batch = c.batch[:0]
	c.changed.Broadcast()
}

// wake makes waiting sessions look again, and aborts a step whose only session no longer wants it.
func (c *scheduler) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.batch) == 1 && c.batch[0].ctx.Err() != nil {
		c.step.Abort()
	}
	c.changed.Broadcast()
}

// addCalls changes the number of calls in progress and returns it.
func (c *scheduler) addCalls(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls += n
	return c.calls
}
