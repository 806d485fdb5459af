package grammar

import (
	"errors"
	"fmt"
)

// maxSlots bounds a compiled grammar, at 16 bytes a slot.
const maxSlots = 1 << 22

// ErrEmpty reports a grammar that no finite text matches.
var ErrEmpty = errors.New("no text can match it")

type opcode uint8

const (
	opBytes opcode = iota // arg indexes program.sets
	opToken               // arg is a token id
	opRule                // arg indexes program.rules
	opEnd                 // the alternative is complete
)

// slot is one term of an alternative, with the number of times it occurs.
type slot struct {
	op       opcode
	arg      int32
	min, max int32
}

// program is a grammar in flat form. Slot 0 calls the root.
type program struct {
	slots []slot
	sets  []byteSet
	rules [][]int32 // the first slot of each of a rule's alternatives
}

// compiler numbers a graph's nodes. A node's number is also its rule's.
type compiler struct {
	program
	nodes    []*Expr
	number   map[*Expr]int32
	users    [][]int32
	finite   []bool // some text matches the node
	nullable []bool // the empty text does
	setOf    map[byteSet]int32
	called   []bool
	pending  []int32
}

// compile drops what no finite text matches, so that every prefix the program
// accepts can be completed.
func compile(root *Expr) (*program, error) {
	c := &compiler{number: map[*Expr]int32{}, setOf: map[byteSet]int32{}}
	c.collect(root)
	c.finite = c.derive(func(leaf *Expr) bool { return leaf.kind == kindToken || leaf.bytes != byteSet{} })
	c.nullable = c.derive(func(*Expr) bool { return false })
	if !c.finite[0] {
		return nil, ErrEmpty
	}
	c.rules = make([][]int32, len(c.nodes))
	c.called = make([]bool, len(c.nodes))
	c.emitAlternative(root)
	for ; len(c.pending) > 0; c.pending = c.pending[1:] {
		rule := c.pending[0]
		for _, alternative := range partsOf(c.nodes[rule], kindChoice) {
			if c.finite[c.number[alternative]] {
				c.rules[rule] = append(c.rules[rule], int32(len(c.slots)))
				c.emitAlternative(alternative)
			}
			if len(c.slots) > maxSlots {
				return nil, fmt.Errorf("it has more than %d terms", maxSlots)
			}
		}
	}
	return &program{c.slots, c.sets, c.rules}, nil
}

// partsOf views any node as one of the given kind.
func partsOf(e *Expr, k kind) []*Expr {
	if e.kind == k {
		return e.parts
	}
	return []*Expr{e}
}

func (c *compiler) collect(root *Expr) {
	c.nodes, c.users, c.number[root] = []*Expr{root}, [][]int32{nil}, 0
	for user := 0; user < len(c.nodes); user++ {
		for _, part := range c.nodes[user].parts {
			n, seen := c.number[part]
			if !seen {
				n = int32(len(c.nodes))
				c.number[part] = n
				c.nodes, c.users = append(c.nodes, part), append(c.users, nil)
			}
			c.users[n] = append(c.users[n], int32(user))
		}
	}
}

// derive finds the nodes that match some text made of usable leaves only.
func (c *compiler) derive(usable func(leaf *Expr) bool) []bool {
	missing := make([]int, len(c.nodes))
	var found []int32
	for n, e := range c.nodes {
		switch {
		case e.kind == kindSequence:
			missing[n] = len(e.parts)
		case e.kind == kindRepeat:
			missing[n] = min(int(e.min), 1)
		case e.kind == kindChoice || !usable(e):
			missing[n] = 1
		}
		if missing[n] == 0 {
			found = append(found, int32(n))
		}
	}
	derived := make([]bool, len(c.nodes))
	for i := 0; i < len(found); i++ {
		derived[found[i]] = true
		for _, user := range c.users[found[i]] {
			if missing[user]--; missing[user] == 0 {
				found = append(found, user)
			}
		}
	}
	return derived
}

func (c *compiler) emitAlternative(alternative *Expr) {
	for _, term := range partsOf(alternative, kindSequence) {
		s := slot{min: 1, max: 1}
		if term.kind == kindRepeat {
			s.min, s.max, term = term.min, term.max, term.parts[0]
		}
		n := c.number[term]
		if !c.finite[n] {
			continue // it is repeated zero times
		}
		if c.nullable[n] {
			s.min = 0 // so that the recogniser may ignore empty matches
		}
		s.op, s.arg = c.operand(term, n)
		c.slots = append(c.slots, s)
	}
	c.slots = append(c.slots, slot{op: opEnd})
}

func (c *compiler) operand(term *Expr, n int32) (opcode, int32) {
	switch term.kind {
	case kindToken:
		return opToken, term.token
	case kindBytes:
		set, seen := c.setOf[term.bytes]
		if !seen {
			set = int32(len(c.sets))
			c.setOf[term.bytes], c.sets = set, append(c.sets, term.bytes)
		}
		return opBytes, set
	default:
		if !c.called[n] {
			c.called[n], c.pending = true, append(c.pending, n)
		}
		return opRule, n
	}
}
