package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxDepth = 256

// numberSyntax keeps exact arithmetic on a schema's numbers cheap.
var numberSyntax = regexp.MustCompile(`^-?\d{1,400}(\.\d{1,400})?([eE][+-]?[0-3]?\d{1,2})?$`)

// node is a JSON value that knows its place, and keeps its members in order:
// the order of properties is the order in which a model writes them.
type node struct {
	id       int
	parent   *node
	key      string // in the parent
	kind     types  // one bit
	text     string // of a string, or the literal of another scalar
	children []*node
	byKey    map[string]*node
}

func (c *Compiler) decode(data []byte) (*node, error) {
	// Unmarshal has the better syntax errors, and finds trailing text.
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	root := c.newNode(nil, "")
	return root, c.decodeInto(root, decoder, 0)
}

func (c *Compiler) newNode(parent *node, key string) *node {
	c.nodes++
	return &node{id: c.nodes, parent: parent, key: key}
}

func (c *Compiler) decodeInto(n *node, decoder *json.Decoder, depth int) error {
	token, err := decoder.Token()
	switch token := token.(type) {
	case nil:
		n.kind, n.text = typeNull, "null"
	case bool:
		n.kind, n.text = typeBoolean, strconv.FormatBool(token)
	case string:
		n.kind, n.text = typeString, token
	case json.Number:
		if n.kind, n.text = typeFraction, token.String(); !numberSyntax.MatchString(n.text) {
			return fmt.Errorf("the number at %s is out of range", n.path())
		}
		if n.number().IsInt() {
			n.kind = typeInteger
		}
	case json.Delim:
		if depth == maxDepth {
			return fmt.Errorf("the schema nests deeper than %d", maxDepth)
		}
		if n.kind = typeArray; token == '{' {
			n.kind, n.byKey = typeObject, map[string]*node{}
		}
		return c.decodeChildren(n, decoder, depth+1)
	}
	return err
}

func (c *Compiler) decodeChildren(n *node, decoder *json.Decoder, depth int) error {
	for decoder.More() {
		child := c.newNode(n, strconv.Itoa(len(n.children)))
		if n.kind == typeObject {
			key, err := decoder.Token()
			if err != nil {
				return err
			}
			if child.key, _ = key.(string); n.byKey[child.key] != nil {
				return fmt.Errorf("%s appears twice", child.path())
			}
			n.byKey[child.key] = child
		}
		n.children = append(n.children, child)
		if err := c.decodeInto(child, decoder, depth); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// get returns a keyword's value, or nil. Clients write null for a keyword that
// they leave unset.
func (n *node) get(keyword string) *node {
	if n == nil {
		return nil
	}
	if value := n.byKey[keyword]; value != nil && (value.kind != typeNull || keyword == "const") {
		return value
	}
	return nil
}

// list returns the children of a node that may be absent.
func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

func (n *node) is(value bool) bool {
	return n != nil && n.kind == typeBoolean && n.text == strconv.FormatBool(value)
}

func (n *node) number() *big.Rat {
	number, _ := new(big.Rat).SetString(n.text) // decodeInto has checked it
	return number
}

// identity is the same for equal values, however they are written.
func (n *node) identity() string {
	switch n.kind {
	case typeString:
		return strconv.Quote(n.text)
	case typeInteger, typeFraction:
		return n.number().RatString()
	case typeArray, typeObject:
		members := make([]string, len(n.children))
		for i, child := range n.children {
			members[i] = strconv.Quote(child.key) + child.identity()
		}
		slices.Sort(members)
		return fmt.Sprint(n.kind, members)
	}
	return n.text
}

var (
	escapePointer   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapePointer = strings.NewReplacer("~0", "~", "~1", "/")
)

func (n *node) path() string {
	if n.parent == nil {
		return "#"
	}
	return n.parent.path() + "/" + escapePointer.Replace(n.key)
}

var errNoTarget = errors.New("points at nothing in this schema")

// find follows a JSON pointer.
func (n *node) find(pointer string) (*node, error) {
	steps := strings.Split(pointer, "/")
	if steps[0] != "" {
		return nil, errNoTarget
	}
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); n.kind == typeArray && err == nil && i >= 0 && i < len(n.children) {
			n = n.children[i]
		} else if n = n.byKey[unescapePointer.Replace(step)]; n == nil {
			return nil, errNoTarget
		}
	}
	return n, nil
}

// resolve follows the value of a $ref.
func (n *node) resolve(reference string) (*node, error) {
	pointer, local := strings.CutPrefix(reference, "#")
	if !local {
		return nil, errors.New(`must begin with "#": other documents are never fetched`)
	}
	if unescaped, err := url.PathUnescape(pointer); err == nil {
		pointer = unescaped
	}
	return n.find(pointer)
}
