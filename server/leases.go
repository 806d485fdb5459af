package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"prism/server/internal/wire"
)

var errClosing = wire.Unavailable("shutting_down", "the server is shutting down")

// A stay is one time in memory of a model, from the start of its loading to the end of its unloading. The
// catalog's lock guards it.
type stay struct {
	stopLoading context.CancelFunc
	ready       chan struct{} // closed once served or err is set
	served      *servedModel
	err         error

	leases int // one for each request that uses the model or awaits its loading
	used   time.Time
	// keep is how long it stays without a lease. Negative is until its room is needed.
	keep    time.Duration
	timer   *time.Timer
	expires time.Time
	broken  bool // it goes with its last lease, so that the next request tries afresh
	ending  bool
}

// A waiter is a request that has no lease yet.
type waiter struct {
	entry   *entry
	granted chan *stay // closed instead if the server closes
}

// acquire loads the model if need be, and keeps it in memory until release is called. keep, if not nil, takes
// the place of Options.KeepLoaded until the model is unloaded, and 0 then means no time at all.
func (e *entry) acquire(ctx context.Context, keep *time.Duration) (_ *servedModel, release func(), _ error) {
	c := e.catalog
	if c.given {
		return e.stay.served, func() {}, nil
	}
	st, err := c.lease(ctx, e)
	if err != nil {
		return nil, nil, err
	}
	if keep != nil {
		c.change(func() { st.keep = *keep })
	}
	select {
	case <-st.ready:
		err = st.err
	case <-ctx.Done():
		err = ctx.Err() // The loading goes on, since a client that gave up waiting often tries again.
	}
	if err != nil {
		c.release(e, st, false)
		return nil, nil, err
	}
	return st.served, sync.OnceFunc(func() { c.release(e, st, st.served.model.Health() != nil) }), nil
}

// lease waits until the model is in memory or on its way there.
func (c *catalog) lease(ctx context.Context, e *entry) (*stay, error) {
	w := &waiter{entry: e, granted: make(chan *stay, 1)}
	c.change(func() { c.waiting = append(c.waiting, w) })
	var st *stay
	select {
	case st = <-w.granted:
	case <-ctx.Done():
		withdrawn := false
		c.change(func() {
			withdrawn = slices.Contains(c.waiting, w)
			c.waiting = slices.DeleteFunc(c.waiting, func(other *waiter) bool { return other == w })
		})
		if withdrawn {
			return nil, ctx.Err()
		}
		st = <-w.granted // at the same moment
	}
	if st == nil {
		return nil, errClosing
	}
	return st, nil
}

func (c *catalog) release(e *entry, st *stay, broken bool) {
	c.change(func() {
		st.leases--
		st.used = time.Now()
		st.broken = st.broken || broken
		c.planEnd(e, st)
	})
}

// change runs apply under the lock, and then serves the waiters whom that has helped. All that follows in
// this file expects the lock.
func (c *catalog) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
	if c.closed {
		for _, w := range c.waiting {
			close(w.granted)
		}
		c.waiting = nil
	}
	// Models load in the order in which they were asked for. Those whose room the next one needs take no new
	// requests, or a busy one would keep it waiting for ever.
	var leaving []*entry
	for _, w := range slices.Clone(c.waiting) {
		e := w.entry
		if e.stay == nil && leaving == nil {
			leaving = c.makeRoom(e.share)
			if leaving == nil {
				c.load(e)
			}
		}
		if e.stay != nil && !e.stay.ending && !e.stay.broken && !slices.Contains(leaving, e) {
			c.grant(e)
		}
	}
}

// grant gives a lease to all who wait for a model, so that one loading serves them all.
func (c *catalog) grant(e *entry) {
	c.waiting = slices.DeleteFunc(c.waiting, func(w *waiter) bool {
		if w.entry == e {
			e.stay.leases++
			e.stay.stopTimer()
			w.granted <- e.stay
		}
		return w.entry == e
	})
}

// makeRoom returns the models that must go before some memory is free, and unloads the idle among them.
func (c *catalog) makeRoom(bytes int64) (leaving []*entry) {
	present := c.matching(func(e *entry) bool { return e.stay != nil })
	free := c.budget
	for _, e := range present {
		free -= e.share
	}
	slices.SortFunc(present, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.stay.worth(), b.stay.worth()), a.stay.used.Compare(b.stay.used))
	})
	for _, e := range present {
		if free >= bytes {
			break
		}
		leaving = append(leaving, e)
		free += e.share
	}
	// A small model need not go if a large one has to anyway.
	leaving = slices.DeleteFunc(leaving, func(e *entry) bool {
		spared := free-e.share >= bytes
		if spared {
			free -= e.share
		}
		return spared
	})
	for _, e := range leaving {
		if e.stay.leases == 0 {
			c.unload(e)
		}
	}
	return leaving
}

// worth orders stays by how much is lost in ending them.
func (st *stay) worth() int {
	switch {
	case st.ending:
		return 0
	case st.leases == 0:
		return 1
	}
	return 2
}

func (c *catalog) load(e *entry) {
	ctx, stop := context.WithCancel(context.Background())
	st := &stay{stopLoading: stop, ready: make(chan struct{}), used: time.Now(), keep: c.options.KeepLoaded}
	e.stay = st
	go func() {
		served, err := e.open(ctx)
		if err != nil && ctx.Err() == nil {
			c.options.Logger.Error("loading failed", "model", e.Name, "error", err)
		}
		c.change(func() {
			st.served = served
			if err != nil {
				message := fmt.Sprintf("%s could not be loaded: %v", e.Name, err)
				st.err = &wire.Error{
					Status:  http.StatusInternalServerError,
					Code:    "model_unusable",
					Message: message,
				}
				st.broken = true
				c.planEnd(e, st)
			}
			close(st.ready)
		})
	}()
}

// planEnd unloads a model that has no lease, now or when its time is up.
func (c *catalog) planEnd(e *entry, st *stay) {
	switch {
	case st.leases > 0 || st.ending:
	case st.broken || st.keep == 0:
		c.unload(e)
	case st.keep > 0:
		expires := time.Now().Add(st.keep)
		st.expires = expires
		st.timer = time.AfterFunc(st.keep, func() {
			c.change(func() {
				if st.expires.Equal(expires) { // or the timer was stopped too late
					c.unload(e)
				}
			})
		})
	}
}

func (st *stay) stopTimer() {
	if st.timer != nil {
		st.timer.Stop()
	}
	st.expires = time.Time{}
}

// unload frees a model in the background. Its share counts until that is done.
func (c *catalog) unload(e *entry) {
	st := e.stay
	if st == nil || st.ending {
		return
	}
	st.ending = true
	st.stopTimer()
	st.stopLoading()
	c.unloading.Go(func() {
		<-st.ready
		if st.served != nil {
			_ = st.served.model.Close()
			c.options.Logger.Info("unloaded", "model", e.Name)
		}
		c.change(func() { e.stay = nil })
	})
}

// close takes the lock itself.
func (c *catalog) close() {
	c.change(func() {
		c.closed = true
		for _, e := range c.entries {
			c.unload(e)
		}
	})
	c.unloading.Wait()
}
