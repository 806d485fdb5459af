package schema

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"

	"prism/internal/jsonvalue"
)

// node is a schema, or any value within one. Members keep their order, which is the order in which a model
// writes properties.
type node = jsonvalue.Value

// numberSyntax keeps exact arithmetic on a schema's numbers cheap.
var numberSyntax = regexp.MustCompile(`^-?\d{1,400}(\.\d{1,400})?([eE][+-]?[0-3]?\d{1,2})?$`)

func (c *Compiler) decode(source []byte) (*node, error) {
	root, err := c.parser.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("reading the schema: %w", err)
	}
	return root, checkNumbers(root)
}

func checkNumbers(n *node) error {
	if n.Kind() == jsonvalue.Number && !numberSyntax.MatchString(n.Text()) {
		return fmt.Errorf("the number at %s is out of range", n.Path())
	}
	for _, child := range n.Children() {
		if err := checkNumbers(child); err != nil {
			return err
		}
	}
	return nil
}

// keyword returns a keyword's value, or nil if it is missing or malformed.
func keyword(schema *node, name string) *node {
	value := schema.Get(name)
	if value == nil || !wellFormed(value) {
		return nil
	}
	return value
}

// typeOf returns the one type that a value has, or none if it is missing. 1.0 is an integer.
func typeOf(n *node) types {
	switch {
	case n.Kind() != jsonvalue.Number:
		return typeNames[n.Kind().String()]
	case numberOf(n).IsInt():
		return typeInteger
	}
	return typeFraction
}

func numberOf(n *node) *big.Rat {
	number, _ := new(big.Rat).SetString(n.Text()) // decode has checked it
	return number
}

// decimal writes a number that came from a decimal.
func decimal(x *big.Rat) string {
	places, _ := x.FloatPrec()
	return x.FloatString(places)
}

// identity is the same for equal values, however they are written.
func (c *Compiler) identity(n *node) string {
	if c.identified[n] == "" {
		c.identified[n] = identity(n)
		c.spend(len(c.identified[n]) / 16)
	}
	return c.identified[n]
}

func identity(n *node) string {
	switch n.Kind() {
	case jsonvalue.String:
		return strconv.Quote(n.Text())
	case jsonvalue.Number:
		return numberOf(n).RatString()
	case jsonvalue.Array, jsonvalue.Object:
		members := make([]string, len(n.Children()))
		for i, child := range n.Children() {
			members[i] = strconv.Quote(child.Key()) + identity(child)
		}
		slices.Sort(members) // an element keeps its place through its key
		return fmt.Sprint(n.Kind(), members)
	}
	return n.Text()
}
