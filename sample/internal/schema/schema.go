// Package schema turns a JSON Schema into a grammar. Every text of the grammar
// satisfies the schema; the reverse need not hold.
package schema

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"prism/sample/internal/grammar"
)

// maxSteps bounds a Compiler's work. A step makes about one grammar node.
const maxSteps = 1 << 20

// Compiler compiles schemas under one budget. After an error it is spent.
type Compiler struct {
	source []byte
	root   *node
	nodes  int
	steps  int
	err    error

	rules   map[string]*grammar.Expr // by the ids of a conjunction
	pending []func()                 // fill in the rules; a queue, since schemas recurse
	classes map[string]*grammar.Expr // by their ranges
	strings map[string]*grammar.Expr // by their keywords
}

// Compile returns the grammar of the part of a schema that a JSON pointer names.
func (c *Compiler) Compile(source []byte, pointer string) (*grammar.Expr, error) {
	if c.rules == nil {
		c.rules, c.classes, c.strings = map[string]*grammar.Expr{}, map[string]*grammar.Expr{}, map[string]*grammar.Expr{}
	}
	if c.err == nil && (c.root == nil || !bytes.Equal(source, c.source)) {
		c.source = bytes.Clone(source)
		c.root, c.err = c.decode(source)
	}
	if c.err != nil {
		return nil, c.err
	}
	part, err := c.root.find(pointer)
	if err != nil {
		return nil, fmt.Errorf("%q %w", pointer, err)
	}
	rule := c.value(part)
	for ; len(c.pending) > 0 && c.err == nil; c.pending = c.pending[1:] {
		c.pending[0]()
	}
	return rule, c.err
}

// spend counts work and reports whether to go on.
func (c *Compiler) spend(steps int) bool {
	if c.steps += steps; c.steps > maxSteps && c.err == nil {
		c.err = fmt.Errorf("the schema expands to more than %d terms", maxSteps)
	}
	return c.err == nil
}

// value returns the rule for values that satisfy all the schemas.
func (c *Compiler) value(schemas ...*node) *grammar.Expr {
	return c.rule(c.flatten(schemas...))
}

// flatten adds what the schemas include by $ref and allOf. It also adds the
// arrays of their anyOf and oneOf, which stand for a choice still to be made.
func (c *Compiler) flatten(schemas ...*node) (all conjunction) {
	finished := map[*node]bool{}
	var visit func(schema, via *node, depth int)
	visit = func(schema, via *node, depth int) {
		done, seen := finished[schema]
		if seen && !done || depth > maxDepth {
			c.refuse(via, "leads round in a circle, or through too many schemas")
		}
		if seen || !c.spend(1+len(schema.children)) {
			return
		}
		if c.check(schema); c.err != nil {
			return
		}
		finished[schema] = false
		all = append(all, schema)
		if ref := schema.get("$ref"); ref != nil && c.spend(len(ref.text)/16) {
			if target, err := c.root.resolve(ref.text); err != nil {
				c.refuse(ref, err.Error())
			} else {
				visit(target, ref, depth+1)
			}
		}
		for _, part := range schema.get("allOf").list() {
			visit(part, part.parent, depth+1)
		}
		own := conjunction{schema}
		all = append(append(all, own.values("anyOf")...), own.values("oneOf")...)
		finished[schema] = true
	}
	for _, schema := range schemas {
		visit(schema, nil, 0)
	}
	return all
}

func isChoice(n *node) bool { return n.kind == typeArray }

func (c *Compiler) rule(all conjunction) *grammar.Expr {
	seen := map[*node]bool{}
	all = slices.DeleteFunc(all, func(n *node) bool {
		repeated := seen[n]
		seen[n] = true
		return repeated
	})
	var key []byte
	for _, n := range slices.SortedFunc(slices.Values(all), func(a, b *node) int { return cmp.Compare(a.id, b.id) }) {
		key = binary.AppendUvarint(key, uint64(n.id))
		c.spend(1 + len(n.children))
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
	if bound := all.bound(); allowed == typeAny && bound != 0 {
		allowed = bound
	}
	if allowed&typeNull != 0 {
		rule.Add(null)
	}
	if allowed&typeBoolean != 0 {
		rule.Add(boolean)
	}
	if allowed&typeNumber != 0 {
		rule.Add(c.number(all, allowed&typeFraction != 0))
	}
	if allowed&typeString != 0 {
		rule.Add(c.string(all))
	}
	if allowed&typeArray != 0 {
		rule.Add(c.array(all))
	}
	if allowed&typeObject != 0 {
		rule.Add(c.object(all))
	}
}

// distribute makes one alternative of each branch of a choice.
func (c *Compiler) distribute(rule *grammar.Expr, choice *node, rest conjunction) {
	if choice.key == "oneOf" {
		rest = append(rest, c.separate(choice, rest)...)
	}
	for _, branch := range choice.children {
		if c.err == nil {
			rule.Add(c.rule(slices.Concat(rest, c.flatten(branch))))
		}
	}
}

// helper returns a schema that the compiler itself adds to a conjunction.
func (c *Compiler) helper(source string) *node {
	schema, err := c.decode([]byte(source))
	c.err = cmp.Or(c.err, err)
	return schema
}
