package toolcall

import (
	"iter"
	"slices"
	"strings"

	"prism/internal/jsonvalue"
)

const fence = "```"

// Place says where in a reply a [Reader] begins.
type Place int

// The places. Away from a marker, only a call to an offered tool is taken.
const (
	AtMarker Place = iota
	AtAnswer       // the first visible character of the answer
	AtLine         // the first of a later line
)

// Stage is how far a call has come.
type Stage int

// A call is Begun, is Continued any number of times, and then is Ended or Failed.
const (
	Begun     Stage = iota // with its Name
	Continued              // with a piece of its Arguments
	Ended                  // with both, whole
	Failed
)

// Step is news of a call.
type Step struct {
	Stage Stage
	Call
}

// A Reader takes one block of calls from a reply as it is written.
//
// Low-bit models slip. A call to an offered tool is taken if it has one reading, and is announced as soon as
// its name is read. A call to any other tool is taken only if it is flawless, so that the application can
// tell the model what there is.
//
// The reading runs as a coroutine that pauses whenever it lacks text. Close must be called to free it.
type Reader struct {
	input
	dialect *Dialect
	tools   []Tool
	place   Place

	resume func() (struct{}, bool)
	stop   func()
	atEnd  bool // of the reply
	done   bool

	call      pendingCall
	steps     []Step // not yet returned
	tentative bool   // what is read counts only if nothing follows it
	taken     int    // the bytes of text that were calls
}

// A pendingCall is the one that is being read.
type pendingCall struct {
	name      string
	tool      *Tool // nil unless the name is that of an offered tool
	arguments copier
	slipped   bool

	begun bool
	sent  int // the bytes of the arguments
}

// NewReader returns a reader for the text from a place on, which includes any marker.
func (d *Dialect) NewReader(tools []Tool, place Place) *Reader {
	r := &Reader{dialect: d, tools: tools, place: place}
	r.resume, r.stop = iter.Pull(func(pause func(struct{}) bool) {
		r.wait = func() bool { return !r.atEnd && pause(struct{}{}) }
		r.read()
	})
	return r
}

// MayBegin reports whether it is worth reading for a call, away from a marker, at the given character.
func (d *Dialect) MayBegin(place Place, first byte) bool {
	if _, isTagged := d.form.(taggedForm); isTagged && first == '<' {
		return true
	}
	return place == AtAnswer && strings.IndexByte("{[`", first) >= 0
}

// Read returns the calls at the start of a whole text, which begins at a marker or is a whole answer.
func (d *Dialect) Read(text string, tools []Tool, place Place) (calls []Call, rest string) {
	r := d.NewReader(tools, place)
	defer r.Close()
	r.text = []byte(text)
	for _, step := range r.Finish() {
		if step.Stage == Ended {
			calls = append(calls, step.Call)
		}
	}
	return calls, text[r.taken:]
}

// Add takes more of the reply, and returns what that has shown.
func (r *Reader) Add(text string) []Step {
	r.text = append(r.text, text...)
	_, paused := r.resume()
	r.done = !paused
	if r.tentative {
		return nil
	}
	r.sendArguments(false)
	if r.done && r.call.begun {
		r.steps = append(r.steps, Step{Stage: Failed})
	}
	steps := r.steps
	r.steps = nil
	return steps
}

// Finish says that the model has ended its reply, after which the reader is done.
func (r *Reader) Finish() []Step {
	r.atEnd = true
	return r.Add("")
}

// Done reports whether the block is over. If so, the first bytes up to taken were calls, those from there to
// read are text, and any after that have yet to be looked at.
func (r *Reader) Done() (taken, read int, done bool) { return r.taken, r.at, r.done }

// InCall reports whether a call has begun and not ended.
func (r *Reader) InCall() bool { return r.call.begun && !r.tentative }

// HasAnnounced reports whether any call has begun.
func (r *Reader) HasAnnounced() bool { return !r.tentative && (r.call.begun || r.taken > 0) }

// Close frees the reader, which must not be used again.
func (r *Reader) Close() { r.stop() }

func (r *Reader) read() {
	_, isTagged := r.dialect.form.(taggedForm)
	switch {
	case r.place == AtMarker:
		r.accept(r.dialect.Open)
		r.readCalls()
	case isTagged && r.sees(r.dialect.form.start()):
		r.readCalls()
	case r.place == AtAnswer && r.dialect.Unmarked && r.sees("{"):
		r.readCalls()
	case r.place == AtAnswer:
		r.readWholeAnswer()
	}
}

// readWholeAnswer takes calls that lack their markers, or have a code fence for them, if they are all of
// the answer. With any words beside them they may be an example.
func (r *Reader) readWholeAnswer() {
	r.tentative = true
	fenced := r.accept(fence)
	if fenced {
		r.takeAll(letters) // the language
	}
	if r.readCalls() && (!fenced || r.acceptTag(fence)) && r.seesEnd() {
		r.tentative = false
		r.taken = r.at
		return
	}
	r.taken = 0
}

// readCalls reads to the end of the block, and reports whether all of it was calls.
func (r *Reader) readCalls() bool {
	if !r.acceptVisible(r.dialect.lead) && r.sees("[{") {
		r.acceptTag("[")
	}
	next := r.formAhead()
	if next == nil && r.place == AtMarker && isBlank(r.dialect.form.start()) {
		next = r.dialect.form
	}
	for next != nil {
		r.call = pendingCall{arguments: copier{in: &r.input}}
		if !next.read(r) {
			return false
		}
		if !r.acceptTag(",") {
			r.acceptTag(";")
		}
		next = r.formAhead()
		if next == nil {
			return r.acceptEnding() && r.end()
		}
		if !r.end() {
			return false
		}
	}
	return false
}

// formAhead returns the form of the call that comes next, or nil. Models slip into the common ones.
func (r *Reader) formAhead() form {
	for _, f := range []form{r.dialect.form, hermesObject, qwenTags} {
		if r.sees(f.start()) {
			return f
		}
	}
	return nil
}

// acceptEnding takes what follows the last call, and reports whether the block may end there.
func (r *Reader) acceptEnding() bool {
	if !r.acceptVisible(r.dialect.trail) {
		r.acceptTag("]")
	}
	if r.acceptTag(r.dialect.Close) || r.place != AtMarker {
		return true
	}
	r.call.slipped = true
	// Anything else after the call may be the rest of an argument that only seemed to end.
	return r.seesEnd() || r.sees(r.dialect.Open) || r.looksAhead(func() bool {
		return strings.Contains(r.takeAll(Blanks), "\n") && r.nextIsIn(letters)
	})
}

// setName reports whether a call to the named tool can be taken here.
func (r *Reader) setName(name string) bool {
	r.call.name = name
	if i := slices.IndexFunc(r.tools, func(tool Tool) bool { return tool.Name == name }); i >= 0 {
		r.call.tool = &r.tools[i]
	}
	return r.call.tool != nil || name != "" && r.place == AtMarker
}

// commit announces the call if it is to an offered tool.
func (r *Reader) commit() {
	if r.call.tool != nil {
		r.begin()
	}
}

func (r *Reader) begin() {
	if !r.call.begun {
		r.call.begun = true
		r.steps = append(r.steps, Step{Stage: Begun, Call: Call{Name: r.call.name}})
	}
}

// sendArguments announces what is new of the arguments. A last brace waits for the end of the call, so that
// the pieces of one that fails never add up to something that a client would run.
func (r *Reader) sendArguments(whole bool) {
	if !r.call.begun {
		return
	}
	piece := string(r.call.arguments.out[r.call.sent:])
	if !whole {
		piece = strings.TrimSuffix(piece, "}")
	}
	if piece != "" {
		r.call.sent += len(piece)
		r.steps = append(r.steps, Step{Stage: Continued, Call: Call{Arguments: piece}})
	}
}

// end announces the call as whole, and reports whether it may be taken.
func (r *Reader) end() bool {
	call := Call{Name: r.call.name, Arguments: string(r.call.arguments.out)}
	// They are read as a later prompt will, so that every call that is delivered can be replayed.
	parser := jsonvalue.Parser{MaxDepth: MaxDepth}
	if _, err := parser.Parse(r.call.arguments.out); err != nil {
		return false
	}
	if r.call.tool == nil && (r.call.slipped || r.call.arguments.mended) {
		return false
	}
	if r.isStrict() && !r.isConfined() && !r.call.tool.takes("", call.Arguments) {
		return false
	}
	r.begin()
	r.sendArguments(true)
	r.steps = append(r.steps, Step{Stage: Ended, Call: call})
	r.call = pendingCall{}
	r.taken = r.at
	return true
}

func (r *Reader) isStrict() bool { return r.call.tool != nil && r.call.tool.Strict }

// isConfined reports whether a strict tool's grammar has bound the text. It may miss a call without a
// marker.
func (r *Reader) isConfined() bool { return r.place == AtMarker }

// readArguments reads the arguments as JSON.
func (r *Reader) readArguments() bool {
	r.takeAll(Blanks)
	if r.peek() == '{' {
		return r.call.arguments.value(0)
	}
	// Models also put them inside a string, as the API does.
	r.call.slipped = true
	other := copier{in: &r.input}
	if !other.value(0) {
		return false
	}
	object, ok := Arguments(string(other.out))
	if ok {
		r.call.arguments.write(object)
	}
	return ok
}
