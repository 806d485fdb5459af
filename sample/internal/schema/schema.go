// Package schema turns a JSON Schema into a grammar. Every text of the grammar
// satisfies the schema; the reverse need not hold.
//
// The unit of work is a conjunction: all the schemas that apply to one value. Each distinct conjunction
// becomes one rule, so a schema that refers to itself becomes a rule that does.
package schema

import (
	"bytes"
	"cmp"
	"encoding/binary"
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

// Compiler compiles schemas under one budget. After an error it is spent: its methods
// go on returning values that mean nothing, so that only loops need to check.
type Compiler struct {
	parser jsonvalue.Parser // one for all schemas, so that no two nodes share an id
	source []byte
	root   *node
	steps  int
	err    error

	rules   map[string]*grammar.Expr // by the ids of a conjunction
	pending []func()                 // fill in the rules; a queue, since schemas recurse
	classes map[string]*grammar.Expr // by their ranges
	strings map[string]*grammar.Expr // by their keywords
}

// NewCompiler returns a Compiler with its whole budget.
func NewCompiler() *Compiler {
	return &Compiler{
		parser:  jsonvalue.Parser{MaxDepth: maxDepth, MaxValues: maxSteps, UniqueKeys: true},
		rules:   map[string]*grammar.Expr{},
		classes: map[string]*grammar.Expr{},
		strings: map[string]*grammar.Expr{},
	}
}

// Compile returns the grammar of the part of a schema that a JSON pointer names.
func (c *Compiler) Compile(source []byte, pointer string) (*grammar.Expr, error) {
	if c.err == nil && (c.root == nil || !bytes.Equal(source, c.source)) {
		c.source = bytes.Clone(source)
		c.root, c.err = c.decode(source)
	}
	if c.err != nil {
		return nil, c.err
	}
	part, err := c.root.Find(pointer)
	if err != nil {
		return nil, fmt.Errorf("%q %w", pointer, err)
	}
	rule := c.value(part)
	for len(c.pending) > 0 && c.err == nil {
		define := c.pending[0]
		c.pending = c.pending[1:]
		define()
	}
	return rule, c.err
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

// rule returns the rule of a conjunction. A new one is empty until its turn in pending.
func (c *Compiler) rule(all conjunction) *grammar.Expr {
	all = all.distinct()
	var key []byte
	byID := func(a, b *node) int { return cmp.Compare(a.ID(), b.ID()) }
	for _, n := range slices.SortedFunc(slices.Values(all), byID) {
		key = binary.AppendUvarint(key, uint64(n.ID()))
		c.spend(1 + len(n.Children()))
	}
	rule := c.rules[string(key)]
	if rule == nil {
		rule = grammar.Choice()
		c.rules[string(key)] = rule
		c.pending = append(c.pending, func() { c.define(rule, all) })
	}
	return rule
}

func (c *Compiler) define(rule *grammar.Expr, all conjunction) {
	if i := slices.IndexFunc(all, isChoice); i >= 0 {
		c.distribute(rule, all[i], slices.Concat(all[:i], all[i+1:]))
		return
	}
	allowed := typeAny
	for _, schema := range all {
		allowed &= c.declaredTypes(schema)
	}
	if values, listed := c.listedValues(all); listed {
		rule.Add(c.literals(all, allowed, values))
		return
	}
	// A schema that only lists properties is meant to give an object.
	if implied := all.impliedTypes(); allowed == typeAny && implied != 0 {
		allowed = implied
	}
	if allowed.has(typeNull) {
		rule.Add(null)
	}
	if allowed.has(typeBoolean) {
		rule.Add(boolean)
	}
	if allowed.has(typeNumber) {
		rule.Add(c.number(all, allowed.has(typeFraction)))
	}
	if allowed.has(typeString) {
		rule.Add(c.string(all))
	}
	if allowed.has(typeArray) {
		rule.Add(c.array(all))
	}
	if allowed.has(typeObject) {
		rule.Add(c.object(all))
	}
}

// distribute makes one alternative of each branch of a choice.
func (c *Compiler) distribute(rule *grammar.Expr, choice *node, rest conjunction) {
	if choice.Key() == "oneOf" {
		rest = append(rest, c.separate(choice, rest)...)
	}
	for _, branch := range choice.Children() {
		if c.err == nil {
			rule.Add(c.rule(slices.Concat(rest, c.flatten(branch))))
		}
	}
}

// ownSchema returns a schema that the compiler itself adds to a conjunction.
func (c *Compiler) ownSchema(source string) *node {
	schema, err := c.decode([]byte(source))
	c.err = cmp.Or(c.err, err)
	return schema
}
