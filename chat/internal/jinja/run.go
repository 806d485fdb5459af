package jinja

import (
	"context"
	"math"
	"strings"
)

// What work costs. A step is about the time that it takes to evaluate one node.
const (
	valueBytes      = 32      // for an element of a list, a dict or the output, besides its text
	bytesPerStep    = 64      // of text that is compared, hashed or searched
	charsPerStep    = 8       // of text that is decoded
	stepsPerCtxPoll = 1 << 12 // between two looks at the context
)

// A run is the state of one rendering.
type run struct {
	ctx   context.Context
	line  int // of the statement in progress
	scope *scope
	// output is joined at the end, so a long message is copied once, and no buffer grows to twice its size.
	output []string
	// accumulated is the longest string that the template has appended to, with room after it.
	accumulated strings.Builder

	stepsLeft int
	nextPoll  int // the value of stepsLeft at which to look at the context again
	bytesLeft int
	depth     int
}

func newRun(ctx context.Context, variables map[string]Value, steps int) *run {
	r := &run{ctx: ctx, stepsLeft: steps, nextPoll: steps, bytesLeft: baseBytes}
	for _, value := range variables {
		r.bytesLeft += bytesPerInput * inputBytes(value)
	}
	given := &scope{variables: variables, parent: &scope{variables: functions}}
	r.scope = &scope{parent: given}
	return r
}

func inputBytes(v Value) int {
	total := valueBytes
	switch v := v.(type) {
	case string:
		total += len(v)
	case []Value:
		for _, item := range v {
			total += inputBytes(item)
		}
	case *Dict:
		for _, e := range v.entries {
			total += inputBytes(e.key) + inputBytes(e.value)
		}
	}
	return total
}

// failure returns what to panic with to end the run.
func (r *run) failure(format string, args ...any) abort { return abortAt(r.line, format, args...) }

// step charges for time, and notices a cancelled context.
func (r *run) step(count int) {
	r.stepsLeft -= count
	if r.stepsLeft < r.nextPoll {
		r.poll()
	}
}

func (r *run) poll() {
	if r.ctx.Err() != nil {
		panic(abort{context.Cause(r.ctx)})
	}
	if r.stepsLeft < 0 {
		panic(r.failure("%w: it takes too many steps", ErrLimit))
	}
	r.nextPoll = max(r.stepsLeft-stepsPerCtxPoll, 0)
}

// scan charges for comparing or hashing a text.
func (r *run) scan(text string) { r.step(1 + len(text)/bytesPerStep) }

// decode charges for reading a text a character at a time.
func (r *run) decode(text string) { r.step(1 + len(text)/charsPerStep) }

// search charges for looking for part in text. At worst, Go compares a long part at every few positions.
func (r *run) search(text, part string) {
	positions := max(len(text)-len(part), 0)
	r.scan(part)
	r.step(positions / bytesPerStep * (1 + len(part)/(4*bytesPerStep)))
}

// allocate charges for count things of size bytes each. Nothing is refunded, so this bounds copying too.
func (r *run) allocate(count, size int) {
	// Either bound is beyond the budget, and their product cannot overflow.
	r.bytesLeft -= min(max(count, 0), math.MaxInt32) * min(max(size, 0), math.MaxInt32)
	if r.bytesLeft < 0 {
		panic(r.failure("%w: it builds too much text", ErrLimit))
	}
	r.step(1)
}

func (r *run) newList(capacity int) []Value {
	r.allocate(capacity+1, valueBytes)
	r.step(capacity)
	return make([]Value, 0, capacity)
}

// enter charges for one level of recursion, which leave ends.
func (r *run) enter() {
	r.step(1)
	r.depth++
	if r.depth > maxDepth {
		panic(r.failure("%w: its macros, expressions or values nest over %d deep", ErrLimit, maxDepth))
	}
}

func (r *run) leave() { r.depth-- }

func (r *run) write(text string) {
	if text != "" {
		r.allocate(1, valueBytes+len(text))
		r.output = append(r.output, text)
	}
}

// takeOutput removes and returns what was written since the output had start pieces.
func (r *run) takeOutput(start int) string {
	text := strings.Join(r.output[start:], "")
	r.output = r.output[:start]
	return text
}

// A scope holds the variables set in the template's top level, a loop's pass, a macro's call or a block
// such as with. An if has no scope of its own.
type scope struct {
	variables map[string]Value
	parent    *scope
}

func (r *run) lookUp(name string) (Value, bool) {
	for s := r.scope; s != nil; s = s.parent {
		r.step(1)
		if value, ok := s.variables[name]; ok {
			return value, true
		}
	}
	return nil, false
}

func (r *run) set(name string, value Value) {
	r.step(1)
	if r.scope.variables == nil {
		r.scope.variables = map[string]Value{}
	}
	r.scope.variables[name] = value
	if len(r.scope.variables) > maxVariables {
		panic(r.failure("%w: it sets over %d variables", ErrLimit, maxVariables))
	}
}

// openScope starts a scope within parent, and returns the scope to go back to with closeScope.
func (r *run) openScope(parent *scope) (previous *scope) {
	previous = r.scope
	r.scope = &scope{parent: parent}
	return previous
}

func (r *run) closeScope(previous *scope) {
	// Variables are not charged for, so a macro that outlives its scope must not keep them alive.
	r.scope.variables = nil
	r.scope = previous
}

func (s *scope) clear() {
	// Clearing takes time for all the room that a map has ever had, so only a small one is used again.
	if len(s.variables) > 8 {
		s.variables = nil
	}
	clear(s.variables)
}
