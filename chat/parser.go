package chat

import "bytes"

const blanks = " \t\r\n"

// A phase is a part of a reply.
type phase int

const (
	atStart phase = iota // the model may yet open a reasoning block
	inReasoning
	inAnswer
	inCall
	inDoubt // after a <tool_call> in the reasoning, which is a call only if the block is never closed
)

// A parser turns the text of a reply into events as it arrives. However the text is cut, they add up to
// the same message.
type parser struct {
	markers
	phase phase
	tools []Tool // none means that calls are not looked for

	held     []byte // text whose meaning depends on what follows
	searched int    // how much of held is known to contain no marker
	trim     bool   // whether leading white space is being dropped
	call     callScanner
	events   []Event
}

func newParser(m markers, start phase, tools []Tool) *parser {
	return &parser{markers: m, phase: start, tools: tools, trim: start == inReasoning}
}

func (p *parser) reasoning() bool { return p.phase == inReasoning || p.phase == inDoubt }

// pending returns how many bytes of the reply are held.
func (p *parser) pending() int { return len(p.held) - bytes.Count(p.held, []byte(tokenTag)) }

// feed takes more text. The result is valid until the next call.
func (p *parser) feed(text string) []Event {
	p.held, p.events = append(p.held, text...), p.events[:0]
	for p.step() {
	}
	return p.events
}

// finish settles the text still held. If the reply was cut short, an unfinished call is dropped, and one
// in the reasoning stays reasoning, since the block might yet have closed.
func (p *parser) finish(cutShort bool) []Event {
	p.events = p.events[:0]
	if p.phase == inDoubt && !cutShort && p.opensCall() {
		p.enter(inAnswer, 0)
		for p.step() {
		}
	}
	switch p.phase {
	case inReasoning, inDoubt:
		p.emit(len(bytes.TrimRight(p.held, blanks)))
	case inCall:
		if !cutShort {
			p.endCall(len(p.held))
		}
	default:
		p.emit(len(p.held))
	}
	return p.events
}

// step consumes what it can, and reports whether it entered another phase.
func (p *parser) step() bool {
	if p.trim {
		p.held = bytes.TrimLeft(p.held, blanks)
		p.trim = len(p.held) == 0
	}
	switch p.phase {
	case atStart:
		return p.start()
	case inCall:
		return p.readCall()
	case inAnswer:
		return p.answer()
	default:
		return p.reason()
	}
}

// enter drops n bytes, and the white space after them, and starts a phase.
func (p *parser) enter(next phase, n int) bool {
	p.phase, p.held, p.searched, p.trim = next, p.held[n:], 0, n > 0
	return true
}

func (p *parser) emit(n int) {
	switch text := untag(string(p.held[:n])); {
	case n == 0:
	case p.reasoning():
		p.events = append(p.events, Reasoning(text))
	default:
		p.events = append(p.events, Text(text))
	}
	p.held, p.searched = p.held[n:], max(p.searched-n, 0)
}

// find returns the index of marker in the held text, or -1.
func (p *parser) find(marker string) int {
	i := bytes.Index(p.held[p.searched:], []byte(marker))
	if i < 0 {
		return -1
	}
	return p.searched + i
}

// emitBefore emits the text before index end, except the white space just before it.
func (p *parser) emitBefore(end int) (rest int) {
	n := len(bytes.TrimRight(p.held[p.searched:end], blanks))
	if n == 0 {
		return end
	}
	n += p.searched
	p.emit(n)
	return end - n
}

// wait emits all but an end that may turn out to be the start of a marker.
func (p *parser) wait(markers ...string) bool {
	safe := len(p.held)
	for _, marker := range markers {
		for i := max(len(p.held)-len(marker)+1, p.searched); i < safe; i++ {
			if mayStart(p.held[i:], marker) {
				safe = i
			}
		}
	}
	p.searched = p.emitBefore(safe)
	return false
}

// mayStart reports whether text starts with marker, or could once more arrives.
func mayStart(text []byte, marker string) bool {
	n := min(len(text), len(marker))
	return string(text[:n]) == marker[:n]
}

func (p *parser) start() bool {
	text := bytes.TrimLeft(p.held[p.searched:], blanks)
	p.searched = len(p.held) - len(text)
	switch {
	case !mayStart(text, p.thinkOpen):
		return p.enter(inAnswer, 0)
	case len(text) >= len(p.thinkOpen):
		return p.enter(inReasoning, p.searched+len(p.thinkOpen))
	}
	return false
}

func (p *parser) reason() bool {
	if end := p.find(p.thinkClose); end >= 0 {
		p.searched = 0
		return p.enter(inAnswer, p.emitBefore(end)+len(p.thinkClose))
	}
	if p.phase == inDoubt {
		p.searched = max(len(p.held)-len(p.thinkClose), 0)
		return false
	}
	if len(p.tools) == 0 {
		return p.wait(p.thinkClose)
	}
	if at := p.find(p.callOpen); at >= 0 {
		p.emitBefore(at)
		return p.enter(inDoubt, 0)
	}
	return p.wait(p.thinkClose, p.callOpen)
}

// opensCall reports whether the held text goes on from its first <tool_call> as a call would.
func (p *parser) opensCall() bool {
	_, body, _ := bytes.Cut(p.held, []byte(p.callOpen))
	return mayBeCall(body)
}

func (p *parser) answer() bool {
	if len(p.tools) == 0 {
		p.emit(len(p.held))
		return false
	}
	at := p.find(p.callOpen)
	if at < 0 {
		return p.wait(p.callOpen)
	}
	p.call = callScanner{closer: p.callClose, start: p.emitBefore(at) + len(p.callOpen)}
	return p.enter(inCall, 0)
}

func (p *parser) readCall() bool {
	n, ended := p.call.scan(p.held[p.call.start:])
	return ended && p.endCall(p.call.start+n)
}

// endCall emits the first n held bytes: as a call if they are one, and as text if not.
func (p *parser) endCall(n int) bool {
	call, ok := parseCall(untag(string(p.held[p.call.start:n])), p.tools)
	if !ok {
		p.emit(n)
		return p.enter(inAnswer, 0)
	}
	p.events = append(p.events, call)
	return p.enter(inAnswer, n)
}
