// Package parse labels the text of a reply, as it arrives, as reasoning, answer or tool call.
//
// A [Lexer] turns tokens into items, and a [Parser] turns items into parts. However the text is cut into
// tokens, the parts add up to the same message.
package parse

import (
	"strings"

	"prism/chat/internal/toolcall"
)

// Phase is a stretch of a reply.
type Phase int

// The phases. A reply begins in one of the first three, depending on how its prompt ends.
const (
	AtStart Phase = iota // the model may yet open a reasoning block
	InReasoning
	InAnswer
	inCall
	inDoubt // after a call's marker in the reasoning, which is a call only if the block is never closed
)

// Options says what a reply may hold.
type Options struct {
	Start Phase
	// Continued says that the reply begins in mid-text, so that its first blanks are kept.
	Continued bool
	// Dialect is the one that the model was taught, or nil.
	Dialect toolcall.Dialect
	// Tools are those that may be called. Without any, a call is text.
	Tools []toolcall.Tool
}

func (o Options) takesCalls() bool { return o.Dialect != nil && len(o.Tools) > 0 }

// Kind is the label of a part.
type Kind int

// The kinds of part.
const (
	Reasoning Kind = iota
	Answer
	Call
)

// Part is the next piece of the reasoning or of the answer, or one whole call.
type Part struct {
	Kind Kind
	Text string
	// End is where Text ends, in bytes from the start of the first item.
	End  int
	Call toolcall.Call
}

// A Parser reads one reply. It drops the blanks around reasoning and calls, which only set them off.
type Parser struct {
	options Options
	phase   Phase
	parts   []Part

	position int             // the bytes of all items so far, but for those in held
	trimming bool            // whether leading blanks are being dropped
	blanks   strings.Builder // the latest blanks, which are dropped if a marker follows
	held     []Item          // in a call or in doubt, all from the call's opening marker on
	call     *toolcall.Reader
}

// New returns a parser at the start of a reply.
func New(o Options) *Parser {
	return &Parser{options: o, phase: o.Start, trimming: o.Start == InReasoning && !o.Continued}
}

// IsReasoning reports whether the reply is inside its reasoning block.
func (p *Parser) IsReasoning() bool { return p.phase == InReasoning || p.phase == inDoubt }

// IsTrimming reports whether nothing but blanks has followed the last marker.
func (p *Parser) IsTrimming() bool { return p.trimming }

// Feed takes more items. The result is valid until the next call.
func (p *Parser) Feed(items []Item) []Part {
	p.parts = p.parts[:0]
	p.takeAll(items)
	return p.parts
}

// Finish settles what is still held. If the reply was cut short, an unfinished call is dropped, and one in
// the reasoning stays reasoning, since the block might yet have closed.
func (p *Parser) Finish(cutShort bool) []Part {
	p.parts = p.parts[:0]
	if p.phase == inDoubt {
		if !cutShort && p.newCall().Add(textOf(p.held[1:])) {
			p.phase = InAnswer
			p.takeAll(p.release())
		} else {
			p.keepAsReasoning()
		}
	}
	if p.phase == inCall && !cutShort {
		p.endCall()
	}
	if p.phase == AtStart || p.phase == InAnswer {
		p.emit("", p.position) // No marker followed the last blanks.
	}
	return p.parts
}

func (p *Parser) takeAll(items []Item) {
	for _, item := range items {
		switch p.phase {
		case AtStart:
			p.takeAtStart(item)
		case InReasoning:
			p.takeInReasoning(item)
		case InAnswer:
			p.takeInAnswer(item)
		case inCall:
			p.takeInCall(item)
		case inDoubt:
			p.takeInDoubt(item)
		}
	}
}

func (p *Parser) takeAtStart(item Item) {
	switch {
	case item.Marker == ThinkOpen:
		p.enter(InReasoning, item.Text)
	case strings.Trim(item.Text, toolcall.Blanks) == "":
		p.addText(item.Text)
	default:
		p.phase = InAnswer
		p.takeInAnswer(item)
	}
}

func (p *Parser) takeInReasoning(item Item) {
	switch {
	case item.Marker == ThinkClose:
		p.enter(InAnswer, item.Text)
	case item.Marker == CallOpen && p.options.takesCalls():
		p.hold(inDoubt, item)
	default:
		p.addText(item.Text)
	}
}

func (p *Parser) takeInDoubt(item Item) {
	if item.Marker != ThinkClose {
		p.held = append(p.held, item)
		return
	}
	p.keepAsReasoning()
	p.enter(InAnswer, item.Text)
}

func (p *Parser) keepAsReasoning() {
	p.phase = InReasoning
	p.addText(textOf(p.release()))
}

func (p *Parser) takeInAnswer(item Item) {
	if item.Marker == CallOpen && p.options.takesCalls() {
		p.call = p.newCall()
		p.hold(inCall, item)
		return
	}
	p.addText(item.Text)
}

func (p *Parser) takeInCall(item Item) {
	p.held = append(p.held, item)
	if item.Marker == CallClose && p.call.MayEnd() {
		p.endCall()
		return
	}
	if p.call.Add(item.Text) {
		return
	}
	// The marker was only mentioned. What follows it is read again, since a real call may begin there.
	held := p.release()
	p.phase = InAnswer
	p.addText(held[0].Text)
	p.takeAll(held[1:])
}

func (p *Parser) newCall() *toolcall.Reader {
	return toolcall.NewReader(p.options.Dialect, p.options.Tools)
}

// endCall emits what is held: as a call if it is one, and as text if not.
func (p *Parser) endCall() {
	text := textOf(p.release())
	call, ok := p.call.Call()
	if !ok {
		p.phase = InAnswer
		p.addText(text)
		return
	}
	p.parts = append(p.parts, Part{Kind: Call, Call: call})
	p.enter(InAnswer, text)
}

// enter starts a phase after some text, which is dropped with the blanks on both its sides.
func (p *Parser) enter(next Phase, dropped string) {
	p.phase = next
	p.position += len(dropped)
	p.blanks.Reset()
	p.trimming = true
}

// hold starts a phase in which the meaning of items depends on what follows them.
func (p *Parser) hold(next Phase, opening Item) {
	p.phase = next
	p.held = []Item{opening}
	p.trimming = false
}

func (p *Parser) release() []Item {
	held := p.held
	p.held = nil
	return held
}

// addText emits text in the current phase, but for blanks that may turn out to border on a marker.
func (p *Parser) addText(text string) {
	p.position += len(text)
	if p.trimming {
		text = strings.TrimLeft(text, toolcall.Blanks)
		p.trimming = text == ""
	}
	certain := text
	if markerMayFollow := p.phase != InAnswer || p.options.takesCalls(); markerMayFollow {
		certain = strings.TrimRight(text, toolcall.Blanks)
	}
	trailing := text[len(certain):]
	if certain != "" {
		p.emit(certain, p.position-len(trailing))
	}
	p.blanks.WriteString(trailing)
}

// emit makes a part of the waiting blanks and the text after them.
func (p *Parser) emit(text string, end int) {
	part := Part{Kind: Answer, Text: p.blanks.String() + text, End: end}
	if p.IsReasoning() {
		part.Kind = Reasoning
	}
	p.blanks.Reset()
	if part.Text != "" {
		p.parts = append(p.parts, part)
	}
}

func textOf(items []Item) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(item.Text)
	}
	return text.String()
}
