package grammar

import (
	"iter"
	"slices"
)

// group is a rule, or several that can each call all the others before any input is read.
// A group's number is higher than that of any other that its rules can begin with.
type group struct {
	rules []int32
	// leftRecursive says that something is left to match after one of those calls, as in
	// sum ::= sum "+" term. Otherwise the rules are only names for one another.
	leftRecursive bool
}

// innerCall is a slot with which a left-recursive rule can begin, and which calls into the rule's own group.
type innerCall struct{ rule, slot int32 }

// firstSlots yields the slots with which a rule's text can begin.
func (p *program) firstSlots(rule int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, start := range p.rules[rule].alternatives {
			for at := start; p.slots[at].op != opEnd; at++ {
				if !yield(at) {
					return
				}
				if p.slots[at].min > 0 {
					break
				}
			}
		}
	}
}

func (p *program) callsInto(at, group int32) bool {
	return p.slots[at].op == opRule && p.rules[p.slots[at].arg].group == group
}

// grouper finds the groups as strongly connected components, by Tarjan's algorithm.
type grouper struct {
	*program
	open     []int32 // the rules that have been reached and have no group yet
	position []int   // of each rule in open, from 1; 0 if it has not been reached
}

const noGroup = -1

func (p *program) findGroups() {
	g := grouper{program: p, position: make([]int, len(p.rules))}
	for rule := range p.rules {
		if g.position[rule] == 0 {
			g.visit(int32(rule))
		}
	}
}

// visit returns the lowest position of an open rule that the given one can begin with.
func (g *grouper) visit(rule int32) (lowest int) {
	g.open = append(g.open, rule)
	g.position[rule] = len(g.open)
	lowest = len(g.open)
	for first := range g.firstSlots(rule) {
		switch term := g.slots[first]; {
		case term.op != opRule:
		case g.position[term.arg] == 0:
			lowest = min(lowest, g.visit(term.arg))
		case g.rules[term.arg].group == noGroup:
			lowest = min(lowest, g.position[term.arg])
		}
	}
	if lowest == g.position[rule] {
		g.addGroup(slices.Clone(g.open[lowest-1:]))
		g.open = g.open[:lowest-1]
	}
	return lowest
}

func (p *program) addGroup(rules []int32) {
	number := int32(len(p.groups))
	for _, rule := range rules {
		p.rules[rule].group = number
	}
	var inner []innerCall
	for _, rule := range rules {
		for first := range p.firstSlots(rule) {
			if p.callsInto(first, number) {
				inner = append(inner, innerCall{rule: rule, slot: first})
			}
		}
	}
	leftRecursive := slices.ContainsFunc(inner, func(c innerCall) bool {
		return p.slots[c.slot].max != 1 || p.slots[c.slot+1].op != opEnd
	})
	p.groups = append(p.groups, group{rules: rules, leftRecursive: leftRecursive})
	if !leftRecursive {
		return
	}
	for _, rule := range rules {
		p.rules[rule].resume = int32(len(p.slots))
		p.slots = append(p.slots, slot{op: opResume, arg: rule})
	}
	for _, c := range inner {
		callee := p.slots[c.slot].arg
		p.innerCalls[callee] = append(p.innerCalls[callee], c)
	}
}
