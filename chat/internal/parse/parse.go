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
	Dialect *toolcall.Dialect
	// Tools are those that may be called. Without any, a call is text.
	Tools []toolcall.Tool
	// Structured says that the answer is data, which must not be taken for a call that lacks its marker.
	Structured bool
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

// Part is the next piece of the reasoning or of the answer, or a step of a call.
type Part struct {
	Kind Kind
	Text string
	// End is where Text ends, in bytes from the start of the first item.
	End  int
	Step toolcall.Step
}

// A Parser reads one reply. It drops the blanks around reasoning and calls, which only set them off.
// It must be closed.
type Parser struct {
	options Options
	phase   Phase
	parts   []Part

	position int             // the bytes of all items so far, but for those in held
	trimming bool            // whether leading blanks are being dropped
	blanks   strings.Builder // the latest blanks, which are dropped if a marker follows
	prose    prose

	held  []Item // in a call or in doubt, all from the call's first character on
	call  *toolcall.Reader
	place toolcall.Place // where the call began
}

// New returns a parser at the start of a reply.
func New(o Options) *Parser {
	p := &Parser{options: o, phase: o.Start, trimming: o.Start == InReasoning && !o.Continued}
	if o.Continued && o.Start == InAnswer {
		p.prose = prose{begun: true, midLine: true}
	}
	return p
}

// Close frees what a call in progress holds.
func (p *Parser) Close() {
	if p.call != nil {
		p.call.Close()
	}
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
		calls, _ := p.options.Dialect.Read(textOf(p.held), p.options.Tools, toolcall.AtMarker)
		if !cutShort && len(calls) > 0 {
			p.phase = InAnswer
			p.takeAll(p.release())
		} else {
			p.keepAsReasoning()
		}
	}
	for p.phase == inCall && !cutShort { // What follows one block may begin another.
		p.follow(p.call.Finish())
	}
	if p.phase == inCall {
		p.cutCall()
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
		p.phase = inDoubt
		p.held = []Item{item}
		p.trimming = false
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
	switch {
	case !p.options.takesCalls():
		p.addText(item.Text)
	case item.Marker == CallOpen:
		p.beginCall(toolcall.AtMarker, item)
	default:
		p.takeLines(item.Text)
	}
}

// enter starts a phase after some text, which is dropped with the blanks on both its sides.
func (p *Parser) enter(next Phase, dropped string) {
	p.phase = next
	p.position += len(dropped)
	p.blanks.Reset()
	p.trimming = true
}

func (p *Parser) release() []Item {
	held := p.held
	p.held = nil
	return held
}

// addText emits text in the current phase, but for blanks that may turn out to border on a marker.
func (p *Parser) addText(text string) {
	p.position += len(text)
	if p.phase == InAnswer && p.options.takesCalls() {
		p.prose.add(text)
	}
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
