package schema

import (
	"fmt"
	"slices"

	"prism/sample/internal/grammar"
)

// A quota is a contains keyword: how many of an array's items may satisfy a schema.
type quota struct {
	schema *node
	counts
}

// quotas returns those that ask anything. Without contains, minContains and maxContains mean nothing.
func (all conjunction) quotas() (quotas []quota) {
	for _, schema := range all {
		q := quota{schema: keyword(schema, "contains"), counts: conjunction{schema}.counts("Contains")}
		if keyword(schema, "minContains") == nil {
			q.min = 1
		}
		if q.schema != nil && (q.min > 0 || q.max != noLimit) {
			quotas = append(quotas, q)
		}
	}
	return quotas
}

// A tally writes the grammar of an array with quotas. It has a rule for each length so far, together with
// how many items have counted towards each quota.
type tally struct {
	*Compiler
	all    conjunction
	size   counts
	quotas []quota
	// settled is the length from which lengths need not be told apart.
	settled int
	rules   map[string]*grammar.Expr
}

// tallied matches the rest of an array that has quotas.
func (c *Compiler) tallied(all conjunction, size counts, quotas []quota) *grammar.Expr {
	t := tally{Compiler: c, all: all, size: size, quotas: quotas, rules: map[string]*grammar.Expr{}}
	t.settled = size.max
	if size.max == noLimit {
		t.settled = max(all.fixedItems(), size.min, 1) // The first item differs too: it has no comma.
	}
	return t.after(0, make([]int, len(quotas)))
}

// after returns the rule for the rest of an array. A new one is empty until its turn in pending.
func (t *tally) after(length int, counted []int) *grammar.Expr {
	length = min(length, t.settled)
	key := fmt.Sprint(length, counted)
	if t.rules[key] == nil {
		rest := grammar.Choice()
		t.rules[key] = rest
		t.pending = append(t.pending, func() {
			if t.size.admit(length) && t.met(counted) {
				rest.Add(closing(length, "]"))
			}
			if length < t.size.max {
				t.addItems(rest, length, t.flatten(t.all.itemSchemas(length)...), counted, 0)
			}
		})
	}
	return t.rules[key]
}

func (t *tally) met(counted []int) bool {
	for i, q := range t.quotas {
		if !q.admit(counted[i]) {
			return false
		}
	}
	return true
}

// addItems adds an alternative for each way in which the next item can stand to the quotas from index on.
func (t *tally) addItems(rest *grammar.Expr, length int, item goal, counted []int, index int) {
	if !t.spend(8 + len(counted)) {
		return
	}
	if index == len(t.quotas) {
		rest.Add(grammar.Sequence(separator(length), t.rule(item), t.after(length+1, counted)))
		return
	}
	q := t.quotas[index]
	hasMax := q.max != noLimit
	if counted[index] < q.max && (hasMax || counted[index] < q.min) {
		more := slices.Clone(counted)
		more[index]++
		t.addItems(rest, length, item.and(t.flatten(q.schema)), more, index+1)
	}
	// Only under a maximum does it matter that an item which is not counted really fails the schema.
	if hasMax {
		item = item.and(goal{denials: []*node{q.schema}})
	}
	t.addItems(rest, length, item, counted, index+1)
}

// waysOfQuota returns the goals of having too few and too many items that count.
func (c *Compiler) waysOfQuota(q quota) (ways []goal) {
	if q.min > 0 {
		const tooFew = `{"contains":%s,"minContains":0,"maxContains":%d}`
		ways = append(ways, c.ownGoal(tooFew, c.link(q.schema), q.min-1))
	}
	if q.max != noLimit {
		ways = append(ways, c.ownGoal(`{"contains":%s,"minContains":%d}`, c.link(q.schema), q.max+1))
	}
	return ways
}
