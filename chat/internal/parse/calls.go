package parse

import (
	"strings"

	"prism/chat/internal/toolcall"
)

// takeLines takes text of the answer. At the start of a line, that may be a call that lacks its marker.
func (p *Parser) takeLines(text string) {
	for text != "" {
		visible := strings.TrimLeft(text, toolcall.Blanks)
		p.addText(text[:len(text)-len(visible)])
		if visible == "" {
			return
		}
		if place, ok := p.unmarkedPlace(); ok && p.options.Dialect.MayBegin(place, visible[0]) {
			p.beginCall(place, Item{Text: visible})
			return
		}
		end := strings.IndexByte(visible, '\n')
		if end < 0 {
			end = len(visible)
		}
		p.addText(visible[:end])
		text = visible[end:]
	}
}

// unmarkedPlace reports whether a call may begin here without its marker.
func (p *Parser) unmarkedPlace() (place toolcall.Place, ok bool) {
	dialect := p.options.Dialect
	if !p.prose.begun {
		return toolcall.AtAnswer, !p.options.Structured || dialect.Unmarked
	}
	// In a code block a call is an example. After a marker that was text, it is a quotation or malformed.
	quoted := p.prose.fenced || p.prose.botched || strings.HasSuffix(p.prose.tail, dialect.Open)
	return toolcall.AtLine, !p.prose.midLine && !quoted && !p.options.Structured
}

func (p *Parser) beginCall(place toolcall.Place, first Item) {
	p.phase = inCall
	p.place = place
	p.call = p.options.Dialect.NewReader(p.options.Tools, place)
	p.takeInCall(first)
}

func (p *Parser) takeInCall(item Item) {
	p.held = append(p.held, item)
	p.follow(p.call.Add(item.Text))
}

// follow passes a reader's steps on, and returns to the answer once it is done.
func (p *Parser) follow(steps []toolcall.Step) {
	for _, step := range steps {
		p.parts = append(p.parts, Part{Kind: Call, Step: step})
		p.prose.botched = p.prose.botched || step.Stage == toolcall.Failed
	}
	taken, read, done := p.call.Done()
	if !done {
		return
	}
	held := p.release()
	text := textOf(held)
	p.phase = InAnswer
	if taken > 0 {
		p.enter(InAnswer, text[:taken])
		p.prose = prose{begun: true, botched: p.prose.botched}
	}
	read = max(read, 1) // The same place must not be tried again. A call's first character is ASCII.
	p.addText(text[taken:read])
	p.takeAll(after(held, read))
}

// cutCall settles the call in which a reply was cut short. Text that only may have been one stays text.
func (p *Parser) cutCall() {
	if p.call.InCall() {
		p.parts = append(p.parts, Part{Kind: Call, Step: toolcall.Step{Stage: toolcall.Failed}})
	}
	if p.place != toolcall.AtMarker && !p.call.HasAnnounced() {
		p.phase = InAnswer
		p.addText(textOf(p.release()))
	}
}

// after returns the items without their first bytes. What is left of a marker is text.
func after(items []Item, bytes int) []Item {
	for len(items) > 0 && bytes >= len(items[0].Text) {
		bytes -= len(items[0].Text)
		items = items[1:]
	}
	if bytes > 0 {
		items[0] = Item{Text: items[0].Text[bytes:]}
	}
	return items
}

// maxTailBytes is more than any marker has.
const maxTailBytes = 64

// prose is what the answer so far says about where a call can begin.
type prose struct {
	begun   bool   // there is visible text, or a call
	midLine bool   // the current line has visible text
	tail    string // the last of that text, without blanks
	ticks   int    // the backticks that it ends in
	fenced  bool   // a code block is open
	botched bool   // a call has proved malformed
}

func (p *prose) add(text string) {
	for _, char := range []byte(text) {
		p.ticks++
		if char != '`' {
			p.ticks = 0
		}
		if p.ticks == len("```") {
			p.fenced = !p.fenced
		}
		if char == '\n' {
			p.midLine = false
		}
		if strings.IndexByte(toolcall.Blanks, char) < 0 {
			p.begun = true
			p.midLine = true
			p.tail = p.tail[max(len(p.tail)-maxTailBytes, 0):] + string([]byte{char})
		}
	}
}
