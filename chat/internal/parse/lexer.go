package parse

import "strings"

// The spellings of the markers around reasoning.
const (
	ThinkOpenText  = "<think>"
	ThinkCloseText = "</think>"
)

// Marker is a sign that gives a reply its structure.
type Marker int

// The markers. The zero Marker stands for plain text.
const (
	ThinkOpen Marker = iota + 1
	ThinkClose
	CallOpen
	CallTag // any other part of a call's syntax that has a token
)

// Item is a marker with its spelling, or plain text. A marker that is out of place counts as its text.
type Item struct {
	Marker Marker
	Text   string
}

// A Lexer turns the tokens of a reply into items.
//
// Where the vocabulary has a token for a marker, only that token counts: the same characters in ordinary
// tokens may be a quotation. Other markers are found by their spelling, however it is cut into tokens.
type Lexer struct {
	tokens  map[int32]Item
	spelled []Item
	held    string // the end of the text so far, which may be the start of a spelling
	items   []Item
}

// NewLexer returns a lexer for one reply. lookup finds a marker's token, if the vocabulary has one.
func NewLexer(o Options, lookup func(string) (int32, bool)) *Lexer {
	l := &Lexer{tokens: map[int32]Item{}}
	add := func(marker Item, matters bool) {
		if id, ok := lookup(marker.Text); ok {
			l.tokens[id] = marker
		} else if matters { // Looking for a spelling holds text back.
			l.spelled = append(l.spelled, marker)
		}
	}
	add(Item{Marker: ThinkOpen, Text: ThinkOpenText}, o.Start == AtStart)
	add(Item{Marker: ThinkClose, Text: ThinkCloseText}, o.Start != InAnswer)
	if o.Dialect != nil {
		for _, tag := range o.Dialect.Tags() {
			add(Item{Marker: CallTag, Text: tag}, false)
		}
		add(Item{Marker: CallOpen, Text: o.Dialect.Open}, o.takesCalls())
	}
	return l
}

// Feed takes a token and the text that came with it. The result is valid until the next call.
func (l *Lexer) Feed(token int32, text string) []Item {
	l.items = l.items[:0]
	marker, isMarker := l.tokens[token]
	if !isMarker {
		l.split(text)
		return l.items
	}
	// The text may bring the rest of an earlier token. It lacks the spelling of a control token.
	l.split(strings.TrimSuffix(text, marker.Text))
	l.release(len(l.held))
	l.items = append(l.items, marker)
	return l.items
}

// Finish returns the text still held at the end of the reply.
func (l *Lexer) Finish() []Item {
	l.items = l.items[:0]
	l.release(len(l.held))
	return l.items
}

// Held returns the number of bytes that have been fed but not yet returned.
func (l *Lexer) Held() int { return len(l.held) }

// split makes items of text, up to an end that more text could turn into a marker.
func (l *Lexer) split(text string) {
	l.held += text
	at := 0
	for at < len(l.held) {
		marker, whole := l.spellingAt(l.held[at:])
		if marker == nil {
			at++
			continue
		}
		l.release(at)
		if !whole {
			return
		}
		l.items = append(l.items, *marker)
		l.held = l.held[len(marker.Text):]
		at = 0
	}
	l.release(len(l.held))
}

// spellingAt returns the marker that text starts with or is the start of, or nil.
func (l *Lexer) spellingAt(text string) (marker *Item, whole bool) {
	for i, candidate := range l.spelled {
		if strings.HasPrefix(text, candidate.Text) {
			return &l.spelled[i], true
		}
		if strings.HasPrefix(candidate.Text, text) {
			marker = &l.spelled[i]
		}
	}
	return marker, false
}

// release makes plain text of the first bytes that are held.
func (l *Lexer) release(length int) {
	if length > 0 {
		l.items = append(l.items, Item{Text: l.held[:length]})
		l.held = l.held[length:]
	}
}
