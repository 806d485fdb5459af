package grammar

import (
	"errors"
	"fmt"
)

// maxSlots bounds a compiled grammar, at 20 bytes a slot.
const maxSlots = 1 << 22

// ErrEmpty reports a grammar that no finite text matches.
var ErrEmpty = errors.New("no text can match it")

type opcode uint8

const (
	opBytes  opcode = iota // one byte; arg indexes program.sets
	opToken                // one token; arg is its id
	opRule                 // a call; arg indexes program.rules
	opEnd                  // the alternative is complete
	opAccept               // the whole text is complete
	opResume               // the left-recursive rule arg is complete
)

// slot is one term of an alternative, with the number of times it occurs.
type slot struct {
	op       opcode
	arg      int32
	min, max int32
	cost     int32 // see Spending
}

// Every program begins with these.
const (
	acceptSlot = iota
	rootSlot   // the first of the alternative that is the whole text
)

// program is a grammar in flat form.
type program struct {
	slots      []slot
	sets       []byteSet
	rules      []rule
	groups     []group
	innerCalls map[int32][]innerCall // by the left-recursive rule that they call
}

type rule struct {
	alternatives []int32 // the first slot of each
	group        int32
	resume       int32 // its opResume slot, if it is left-recursive
}

// compiler flattens a graph of expressions, whose nodes it numbers from the root, 0.
type compiler struct {
	*program
	nodes    []*Expr
	number   map[*Expr]int32
	users    [][]int32 // the nodes that a node is a part of
	finite   []bool    // some text matches the node
	nullable []bool    // the empty text does
	settled  Settled   // nodes whose parts need no look

	setOf  map[byteSet]int32
	ruleOf map[*Expr]int32
	bodies []*Expr // of the rules
}

// compile drops what no finite text matches, so that every prefix the program
// accepts can be completed.
func compile(root *Expr) (*program, error) {
	c := &compiler{
		program: &program{slots: []slot{{op: opAccept}}, innerCalls: map[int32][]innerCall{}},
		number:  map[*Expr]int32{},
		setOf:   map[byteSet]int32{},
		ruleOf:  map[*Expr]int32{},
	}
	c.collect(root)
	c.finite = c.derive(isUsable)
	c.nullable = c.derive(func(*Expr) bool { return false })
	if !c.finite[0] {
		return nil, ErrEmpty
	}
	c.emitAlternative(root)
	for len(c.rules) < len(c.bodies) { // emitting a rule may call for more
		if err := c.emitRule(c.bodies[len(c.rules)]); err != nil {
			return nil, err
		}
	}
	c.findGroups()
	return c.program, nil
}

// Settled says of each node that it has seen whether some text matches it, so that grammars which share
// nodes are examined in linear time altogether. Those nodes must get no more parts.
type Settled map[*Expr]bool

// IsEmpty reports whether no finite text matches a grammar.
func (s Settled) IsEmpty(root *Expr) bool {
	c := &compiler{number: map[*Expr]int32{}, settled: s}
	c.collect(root)
	for n, finite := range c.derive(isUsable) {
		s[c.nodes[n]] = finite
	}
	return !s[root]
}

func isUsable(leaf *Expr) bool { return leaf.kind == kindToken || leaf.bytes != byteSet{} }

// partsOf views any node as one of the given kind.
func partsOf(e *Expr, k kind) []*Expr {
	if e.kind == k {
		return e.parts
	}
	return []*Expr{e}
}

// collect numbers the nodes, breadth first.
func (c *compiler) collect(root *Expr) {
	c.addNode(root)
	for user := int32(0); int(user) < len(c.nodes); user++ { // the list grows meanwhile
		if _, known := c.settled[c.nodes[user]]; known {
			continue
		}
		for _, part := range c.nodes[user].parts {
			n, seen := c.number[part]
			if !seen {
				n = c.addNode(part)
			}
			c.users[n] = append(c.users[n], user)
		}
	}
}

func (c *compiler) addNode(e *Expr) int32 {
	n := int32(len(c.nodes))
	c.number[e] = n
	c.nodes = append(c.nodes, e)
	c.users = append(c.users, nil)
	return n
}

// derive finds the nodes that match some text made of usable leaves only.
func (c *compiler) derive(usable func(leaf *Expr) bool) []bool {
	missing := make([]int, len(c.nodes)) // how many more of its parts a node needs
	var found []int32
	for n, e := range c.nodes {
		finite, known := c.settled[e]
		switch {
		case known && finite:
		case known:
			missing[n] = 1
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
			missing[user]--
			if missing[user] == 0 {
				found = append(found, user)
			}
		}
	}
	return derived
}

func (c *compiler) emitRule(body *Expr) error {
	r := rule{group: noGroup}
	for _, alternative := range partsOf(body, kindChoice) {
		if c.finite[c.number[alternative]] {
			r.alternatives = append(r.alternatives, int32(len(c.slots)))
			c.emitAlternative(alternative)
		}
		if len(c.slots) > maxSlots {
			return fmt.Errorf("it has more than %d terms", maxSlots)
		}
	}
	c.rules = append(c.rules, r)
	return nil
}

func (c *compiler) emitAlternative(alternative *Expr) {
	for _, term := range partsOf(alternative, kindSequence) {
		s := slot{min: 1, max: 1}
		if term.kind == kindRepeat {
			s = slot{min: term.min, max: term.max, cost: term.cost}
			term = term.parts[0]
		}
		n := c.number[term]
		if s.max == 0 || !c.finite[n] {
			continue // it is repeated zero times
		}
		if c.nullable[n] {
			s.min = 0 // so that the recogniser may ignore empty matches
		}
		s.op, s.arg = c.operand(term)
		c.slots = append(c.slots, s)
	}
	c.slots = append(c.slots, slot{op: opEnd})
}

func (c *compiler) operand(term *Expr) (opcode, int32) {
	switch term.kind {
	case kindToken:
		return opToken, term.token
	case kindBytes:
		return opBytes, indexIn(&c.sets, c.setOf, term.bytes)
	default:
		return opRule, indexIn(&c.bodies, c.ruleOf, term)
	}
}

// indexIn returns the position of a value in a list, to which it is added if it is new.
func indexIn[T comparable](list *[]T, positions map[T]int32, value T) int32 {
	position, seen := positions[value]
	if !seen {
		position = int32(len(*list))
		positions[value] = position
		*list = append(*list, value)
	}
	return position
}
