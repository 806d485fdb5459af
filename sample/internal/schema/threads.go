package schema

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
)

// threads is where a program can be after some text. Equal ones are one object.
type threads struct {
	id           int
	waiting      []uint32 // the instructions that take a character
	matchesAtEnd bool     // the text matches if it ends here
	matched      bool     // it matches whatever follows
}

func (c *Compiler) startOf(p *program) *threads { return c.follow(p, []uint32{uint32(p.Start)}, true) }

// follow returns the threads that some instructions lead to without taking a character.
func (c *Compiler) follow(p *program, from []uint32, atStart bool) *threads {
	const beginnings = syntax.EmptyBeginText | syntax.EmptyBeginLine
	type thread struct {
		at    uint32
		ended bool // past a $
	}
	var live threads
	seen := map[thread]bool{}
	var stack []thread
	for _, at := range from {
		stack = append(stack, thread{at: at})
	}
	for len(stack) > 0 {
		t := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if seen[t] {
			continue
		}
		seen[t] = true
		inst := &p.Inst[t.at]
		next := thread{at: inst.Out, ended: t.ended}
		switch inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, next, thread{at: inst.Arg, ended: t.ended})
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, next)
		case syntax.InstEmptyWidth:
			isEnd := syntax.EmptyOp(inst.Arg)&beginnings == 0
			if isEnd || atStart {
				stack = append(stack, thread{at: inst.Out, ended: t.ended || isEnd})
			}
		case syntax.InstMatch:
			live.matchesAtEnd = true
			live.matched = live.matched || !t.ended
		case syntax.InstFail:
		default:
			if !t.ended && p.takes[t.at] != nil { // an empty class takes nothing
				live.waiting = append(live.waiting, t.at)
			}
		}
	}
	c.spend(1 + len(seen)/4)
	return p.intern(live)
}

func (p *program) intern(live threads) *threads {
	key := []byte{0}
	switch {
	case live.matched:
		live.waiting = nil
		key[0] = 2
	case live.matchesAtEnd:
		key[0] = 1
	}
	slices.Sort(live.waiting)
	for _, at := range live.waiting {
		key = binary.AppendUvarint(key, uint64(at))
	}
	if p.interned[string(key)] == nil {
		live.id = len(p.interned)
		p.interned[string(key)] = &live
	}
	return p.interned[string(key)]
}

// followed is follow after a character, remembered.
func (c *Compiler) followed(p *program, from ...uint32) *threads {
	key := make([]byte, 0, 32)
	for _, at := range from {
		key = binary.AppendUvarint(key, uint64(at))
	}
	live := p.reached[string(key)]
	if live == nil {
		live = c.follow(p, from, false)
		p.reached[string(key)] = live
	}
	return live
}

// advance returns where a lane may go on a character of a class. It is nowhere if the lane would fail
// although it is needed, or if it depends on the dialect whether an instruction takes the character.
func (c *Compiler) advance(l lane, live *threads, a *alphabet, class int) (options []*threads) {
	if live.matched {
		return []*threads{live}
	}
	c.spend(len(live.waiting) / 32)
	var next []uint32
	for _, at := range live.waiting {
		switch a.verdict(l.takes[at], class) {
		case taken:
			next = append(next, l.Inst[at].Out)
		case disputed:
			if !l.needed {
				return nil
			}
		case refused:
		}
	}
	if !l.needed {
		return []*threads{c.followed(l.program, next...)}
	}
	for _, at := range next {
		option := c.followed(l.program, at)
		if option.matched {
			return []*threads{option}
		}
		options = append(options, option)
	}
	return options
}
