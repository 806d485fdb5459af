// Package schema turns a JSON Schema into a grammar. Every text of the grammar
// satisfies the schema; the reverse need not hold.
//
// The unit of work is a goal: all that is asked of one value. Each distinct goal becomes one rule, so a
// schema that refers to itself becomes a rule that does. A goal with a choice or a denial is split into
// simpler ones, until only keywords about one value are left.
package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

const (
	// maxSteps bounds a Compiler's work. A step makes about one grammar node.
	maxSteps = 1 << 20
	// maxDepth bounds the nesting of a schema's JSON, and a chain of $ref and allOf.
	maxDepth = 256
)

// Mode is what a Compiler does with a keyword that it cannot enforce.
type Mode int

// The modes, from the tightest.
const (
	Strict Mode = iota // it is an error
	Loose              // it is left out
	Basic              // so are all keywords that can take much work or contradict the others
)

// Compiler compiles schemas under one budget. After an error it is spent: its methods
// go on returning values that mean nothing, so that only loops need to check.
type Compiler struct {
	mode     Mode
	parser   jsonvalue.Parser // one for all schemas, so that no two nodes share an id
	source   []byte
	root     *node
	steps    int
	kept     int // the steps of the grammars that have been returned
	refusals int
	err      error
	negation *node // the first keyword of this part that needs a denial

	rules   map[goalKey]*grammar.Expr
	pending []func() // fill in the rules; a queue, since schemas recurse

	own    map[string]*node // by their source
	isOwn  map[*node]bool
	linked map[string]*node // what own schemas refer to

	// The rest saves doing anything twice.
	settled    grammar.Settled
	flattened  map[*node]goal
	identified map[*node]string
	outlines   map[*node]outline
	patterns   map[patternKey]compiledPattern
	characters map[string]*characters
	classes    map[string]*grammar.Expr // by their ranges
	strings    map[stringKey]*grammar.Expr
	unquoted   map[string]*spelling // by their ends
}

// NewCompiler returns a Compiler with its whole budget.
func NewCompiler(mode Mode) *Compiler {
	return &Compiler{
		mode:       mode,
		parser:     jsonvalue.Parser{MaxDepth: maxDepth, MaxValues: maxSteps, UniqueKeys: mode == Strict},
		rules:      map[goalKey]*grammar.Expr{},
		own:        map[string]*node{},
		isOwn:      map[*node]bool{},
		linked:     map[string]*node{},
		settled:    grammar.Settled{},
		flattened:  map[*node]goal{},
		identified: map[*node]string{},
		outlines:   map[*node]outline{},
		patterns:   map[patternKey]compiledPattern{},
		characters: map[string]*characters{},
		classes:    map[string]*grammar.Expr{},
		strings:    map[stringKey]*grammar.Expr{},
		unquoted:   map[string]*spelling{},
	}
}

// Renewed returns a Compiler to go on with after an error. It has the budget that was left before.
func (c *Compiler) Renewed() *Compiler {
	next := NewCompiler(c.mode)
	next.steps = c.kept
	next.kept = c.kept
	return next
}

// Spent reports whether the Compiler has had an error that ends its use.
func (c *Compiler) Spent() bool { return c.err != nil }

// IsEmpty reports whether no text matches a grammar that Compile has returned.
func (c *Compiler) IsEmpty(rule *grammar.Expr) bool { return c.settled.IsEmpty(rule) }

// Part names the part of a schema that is to be compiled.
type Part struct {
	Source  []byte
	Pointer string // a JSON pointer
	// Unquoted asks for a string to be written as it is, and for End after the value.
	Unquoted bool
	End      string
}

// Compile returns the grammar of a part of a schema.
func (c *Compiler) Compile(part Part) (*grammar.Expr, error) {
	if c.err != nil {
		return nil, c.err
	}
	if c.root == nil || !bytes.Equal(part.Source, c.source) {
		root, err := c.decode(part.Source)
		if err != nil {
			return nil, err
		}
		c.source = bytes.Clone(part.Source)
		c.root = root
	}
	schema, err := c.root.Find(part.Pointer)
	if err != nil {
		return nil, fmt.Errorf("%q %w", part.Pointer, err)
	}
	c.negation = nil
	g := c.flatten(schema)
	if part.Unquoted {
		g.spelling = c.unquotedSpelling(part.End)
	}
	rule := c.rule(g)
	for len(c.pending) > 0 && c.err == nil {
		define := c.pending[0]
		c.pending = c.pending[1:]
		define()
	}
	if c.err == nil && c.negation != nil && c.IsEmpty(rule) {
		// Some ways to fail are left out, so it may be that a value exists.
		c.refuse(c.negation, "leaves no value that the grammar can write")
	}
	if c.err != nil {
		return nil, c.err
	}
	c.kept = c.steps
	return rule, nil
}

// spend counts work and reports whether to go on.
func (c *Compiler) spend(steps int) bool {
	c.steps += steps
	if c.steps > maxSteps && c.err == nil {
		c.err = fmt.Errorf("the schema expands to more than %d terms", maxSteps)
	}
	return c.err == nil
}

// value returns the rule for values that satisfy all the schemas.
func (c *Compiler) value(schemas ...*node) *grammar.Expr {
	return c.rule(c.flatten(schemas...))
}

// rule returns the rule of a goal. A new one is empty until its turn in pending.
func (c *Compiler) rule(g goal) *grammar.Expr {
	if !c.spend(g.size()) {
		return grammar.Choice()
	}
	key := g.key()
	rule := c.rules[key]
	if rule == nil {
		rule = grammar.Choice()
		c.rules[key] = rule
		c.pending = append(c.pending, func() { c.define(rule, g) })
	}
	return rule
}

func (c *Compiler) define(rule *grammar.Expr, g goal) {
	allowed := c.allowedTypes(g)
	if allowed == typeObject && len(g.choices)+len(g.denials) > 0 && c.lacksRequired(g.all) {
		return // before it is split any further
	}
	if allowed == 0 {
		return
	}
	if len(g.choices) > 0 {
		c.distribute(rule, g)
		return
	}
	values, listed := c.listedValues(g.all)
	// A schema that only lists properties is meant to give an object.
	if implied := c.authored(g.all).impliedTypes(); allowed == typeAny && implied != 0 && !listed {
		allowed = implied
	}
	if len(g.denials) > 0 {
		g.denials = c.undecided(g, allowed)
	}
	if g.shaped != nil {
		// A way to fail may have brought another list since the value was chosen.
		isShaped := func(value *node) bool { return c.identity(value) == c.identity(g.shaped) }
		if !slices.ContainsFunc(values, isShaped) {
			return
		}
		listed = false
	}
	switch {
	case len(g.denials) > 0 && listed && allowed.has(typeContainer):
		// How an array or object can fail depends on what it holds, so its shape comes first.
		rule.Add(c.rule(g.and(only(allowed &^ typeContainer))))
		for _, value := range values {
			if typeOf(value).has(allowed & typeContainer) {
				rule.Add(c.shaped(g, value))
			}
		}
	case len(g.denials) > 0:
		c.deny(rule, g, allowed)
	case listed:
		rule.Add(c.literals(g, allowed, values))
	default:
		c.addTypes(rule, g, allowed)
	}
}

// addTypes makes one alternative of each type.
func (c *Compiler) addTypes(rule *grammar.Expr, g goal, allowed types) {
	if allowed.has(typeNull | typeBoolean) {
		rule.Add(g.ended(c.words(g, allowed)))
	}
	if allowed.has(typeNumber) {
		rule.Add(g.ended(c.number(g, allowed)))
	}
	if allowed.has(typeString) {
		rule.Add(c.string(g))
	}
	if allowed.has(typeArray) {
		rule.Add(g.ended(c.array(g.all)))
	}
	if allowed.has(typeObject) {
		rule.Add(g.ended(c.object(g.all)))
	}
}

// distribute makes one alternative of each branch of a goal's first choice.
func (c *Compiler) distribute(rule *grammar.Expr, g goal) {
	choice := g.choices[0]
	g.choices = g.choices[1:]
	mayOverlap := false
	if choice.Key() == "oneOf" && c.mode != Basic {
		apart, separated := c.separate(choice, g)
		g = g.and(apart)
		mayOverlap = !separated
	}
	if mayOverlap {
		c.negation = cmp.Or(c.negation, choice)
	}
	branches := choice.Children()
	for i := 0; i < len(branches) && c.err == nil; i++ {
		taken := g.and(c.flatten(branches[i]))
		if mayOverlap {
			taken = taken.and(goal{denials: slices.Concat(branches[:i], branches[i+1:])})
		}
		rule.Add(c.rule(taken))
	}
}
