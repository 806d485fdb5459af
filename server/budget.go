package server

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"prism"
	"prism/model"
)

const (
	// minSharedContext is the context that no model goes below to make room for others. They take turns
	// instead.
	minSharedContext = 32768
	// The weights may take one part in weightMargin more than their header suggests.
	weightMargin = 128
)

// A demand is the memory that a model asks for.
type demand struct {
	entry     *entry
	fixed     int64 // before it holds any state
	min, full int64 // with the shortest context, and with all that it could use
}

// planMemory gives each model its share of the budget, and so its context. Shares never change, so that a
// model's context is known before it loads and does not depend on its company.
func (c *catalog) planMemory() error {
	var demands []demand
	for _, e := range c.entries {
		info := &e.description.Info
		if info.DefaultContext == 0 {
			needed := info.WeightBytes + info.WorkBytes + stateBytes(info, 1)
			return &model.MemoryError{
				What:      e.Name,
				Needed:    needed,
				Available: info.MemoryBytes,
				Total:     needed,
			}
		}
		// Together they take no more than the largest would if it were served alone.
		c.budget = max(c.budget, info.WeightBytes+info.WorkBytes+info.StateBytes)
		demands = append(demands, c.demandOf(e))
	}
	c.budget = cmp.Or(c.options.Load.MemoryBytes, c.budget)
	divide(c.budget, demands)
	for _, d := range demands {
		if err := c.settleContext(d); err != nil {
			return err
		}
	}
	return nil
}

func stateBytes(info *model.Info, tokens int) int64 {
	return info.SessionBytes + int64(tokens+prism.PageTokens)*info.TokenBytes
}

func (c *catalog) demandOf(e *entry) demand {
	info := &e.description.Info
	fixed := info.WeightBytes + info.WeightBytes/weightMargin + info.WorkBytes
	if file, err := os.Stat(e.Projector); err == nil {
		fixed += 2 * file.Size() // as much again for encoding
	}
	asked := c.options.Session.Context
	shortest := stateBytes(info, min(cmp.Or(asked, minSharedContext), info.Context))
	longest := stateBytes(info, min(cmp.Or(asked, info.Context), info.Context))
	full := longest
	if info.Purpose == model.ForText { // each running reply, and as much again for the prefix cache
		full *= 2 * int64(c.options.Parallel)
	}
	given := c.options.Load.StateBytes
	return demand{
		entry: e,
		fixed: fixed,
		min:   fixed + cmp.Or(given, shortest),
		full:  fixed + cmp.Or(given, full),
	}
}

// divide gives each model its minimum, and an even part of whatever all the minimums leave.
func divide(budget int64, demands []demand) {
	spare := budget
	for _, d := range demands {
		spare -= d.min
	}
	spare = max(spare, 0)
	// What a modest model does not want goes to those after it.
	slices.SortStableFunc(demands, func(a, b demand) int { return cmp.Compare(a.full-a.min, b.full-b.min) })
	for i, d := range demands {
		extra := min(d.full-d.min, spare/int64(len(demands)-i))
		spare -= extra
		d.entry.share = min(d.min+extra, budget)
	}
}

// settleContext describes a model as it will be within its share.
func (c *catalog) settleContext(d demand) error {
	e := d.entry
	info := &e.description.Info
	options := c.options.Load
	options.MemoryBytes = e.share - info.WeightBytes/weightMargin
	if e.share >= d.min { // so there is room for any projector beside a full context
		options.MemoryBytes = e.share - d.fixed + info.WeightBytes + info.WorkBytes
	}
	planned, err := model.Inspect(e.Path, options)
	if err != nil {
		return err
	}
	wanted := min(cmp.Or(c.options.Session.Context, max(planned.DefaultContext, 1)), planned.Context)
	if wanted > planned.DefaultContext {
		needed := d.fixed + stateBytes(info, wanted)
		what := fmt.Sprintf("%s with a context of %d tokens", e.Name, wanted)
		return &model.MemoryError{What: what, Needed: needed, Available: e.share, Total: needed}
	}
	e.description.Info = planned
	e.description.Context = wanted
	if planned.Purpose != model.ForText {
		e.description.Context, err = textLimit(planned, c.options.Session)
	}
	return err
}
