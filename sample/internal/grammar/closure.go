package grammar

import "container/heap"

// closure follows a set of stacks through every move that reads no input, until each stack has a byte, a
// token or the end of the text on top. Its fields are scratch for one round.
type closure struct {
	*program
	store *store

	round   uint64
	agenda  []*stacks // to be followed
	waiting []frame   // the tops that have been found
	calls   callQueue
	returns []*stacks
}

// call is a rule that may begin here, with the stacks to return to at its end.
type call struct {
	group, rule int32
	returnTo    *stacks
}

// of returns the closure of a set. If the store runs out of work, the result means nothing.
func (c *closure) of(set *stacks) *stacks {
	c.round++
	c.waiting = c.waiting[:0]
	c.calls = c.calls[:0]
	c.agenda = append(c.agenda[:0], set)

	// First the rules that are under way go on, or end and return.
	for i := 0; i < len(c.agenda) && !c.store.exhausted(); i++ {
		c.follow(c.agenda[i])
	}
	// Then new ones begin. Callers come before their callees in the queue, so each rule is entered once,
	// for all its callers together.
	for len(c.calls) > 0 && !c.store.exhausted() {
		c.enter(c.calls[0].group)
	}
	if c.store.exhausted() {
		return set
	}
	return c.store.merge(c.waiting)
}

func (c *closure) follow(set *stacks) {
	if set.visited == c.round {
		return
	}
	set.visited = c.round
	c.store.work += len(set.tops)
	for _, top := range set.tops {
		switch term := c.slots[top.slot]; term.op {
		case opAccept:
			c.waiting = append(c.waiting, top)
		case opResume:
			c.resume(top)
		default:
			c.await(top)
			if top.count >= term.min {
				c.agenda = append(c.agenda, c.store.push(frame{slot: top.slot + 1, below: top.below}))
			}
		}
	}
}

// await makes top wait for one more match of its slot.
func (c *closure) await(top frame) {
	term := c.slots[top.slot]
	if term.op == opToken && term.arg == noToken {
		return // a budget, which is only passed over
	}
	if term.cost > 0 {
		top.below = c.store.spend(top.below, term.cost)
		if top.below == nil {
			return
		}
	}
	if term.op != opRule {
		c.waiting = append(c.waiting, top)
		return
	}
	c.calls.add(call{group: c.rules[term.arg].group, rule: term.arg, returnTo: c.store.afterMatch(top)})
}

// enter takes a group's calls off the queue and begins its rules.
func (c *closure) enter(group int32) {
	g := &c.groups[group]
	c.returns = c.returns[:0]
	for len(c.calls) > 0 && c.calls[0].group == group {
		next := c.calls.take()
		if g.leftRecursive { // see resume
			next.returnTo = c.marked(next.rule, next.returnTo)
		}
		c.returns = append(c.returns, next.returnTo)
	}
	callers := c.store.union(c.returns)
	for _, rule := range g.rules {
		below := callers
		if g.leftRecursive {
			below = c.marked(rule, callers)
		}
		// An empty match needs no following: whoever calls a rule that has one may skip it.
		for first := range c.firstSlots(rule) {
			c.store.work++
			if !c.callsInto(first, group) { // the group's other rules are being entered anyway
				c.await(frame{slot: first, below: below})
			}
		}
	}
}

// resume goes on after a left-recursive rule has ended. Such a rule could be called any number of times
// before the first byte, so the calls within its group are not put on the stack: they are made up here, one
// at each end. Below top are the callers from outside, each marked with the rule that it asked for.
func (c *closure) resume(top frame) {
	callers := top.below
	for _, caller := range callers.tops {
		if caller.slot == top.slot {
			c.agenda = append(c.agenda, caller.below)
		}
	}
	innerCalls := c.innerCalls[c.slots[top.slot].arg]
	for _, inner := range innerCalls {
		caller := frame{slot: inner.slot, below: c.marked(inner.rule, callers)}
		c.agenda = append(c.agenda, c.store.afterMatch(caller))
	}
	c.store.work += len(callers.tops) + len(innerCalls)
}

// marked puts the opResume slot of a left-recursive rule on top of a set.
func (c *closure) marked(rule int32, below *stacks) *stacks {
	return c.store.push(frame{slot: c.rules[rule].resume, below: below})
}

// callQueue is a heap with the highest group first.
type callQueue []call

func (q callQueue) Len() int           { return len(q) }
func (q callQueue) Less(i, j int) bool { return q[i].group > q[j].group }
func (q callQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }

// Push and Pop carry no call, which as an interface value would be allocated. Use add and take.
func (q *callQueue) Push(any) {}

func (q *callQueue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}

func (q *callQueue) add(c call) {
	*q = append(*q, c)
	heap.Fix(q, len(*q)-1)
}

func (q *callQueue) take() call {
	first := (*q)[0]
	heap.Pop(q)
	return first
}
