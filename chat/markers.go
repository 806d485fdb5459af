package chat

import (
	"strings"

	"prism/tokenize"
)

// tokenTag sets a marker's own token apart from the same characters in ordinary tokens, which the model
// may be quoting. No text can contain it, since it is not UTF-8.
const tokenTag = "\xff"

// markers holds what the parser looks for: each marker's spelling, tagged if the vocabulary has a token for it.
type markers struct {
	thinkOpen, thinkClose, callOpen, callClose string

	spellings map[int32]string // of the markers that are tokens
}

// spelledMarkers suits a vocabulary with no token for any marker.
func spelledMarkers() markers {
	return markers{thinkOpen: thinkOpen, thinkClose: thinkClose, callOpen: callOpen, callClose: callClose}
}

func markersOf(tokenizer *tokenize.Tokenizer) markers {
	m := spelledMarkers()
	m.spellings = map[int32]string{}
	for _, marker := range []*string{&m.thinkOpen, &m.thinkClose, &m.callOpen, &m.callClose} {
		if id, ok := tokenizer.Lookup(*marker); ok {
			m.spellings[id], *marker = *marker, tokenTag+*marker
		}
	}
	return m
}

// tag returns a token's text as the parser must see it.
func (m markers) tag(token int32, text string) string {
	spelling, ok := m.spellings[token]
	if !ok {
		return text
	}
	// Some converters make markers control tokens, which have no text.
	return strings.TrimSuffix(text, spelling) + tokenTag + spelling
}

func untag(text string) string { return strings.ReplaceAll(text, tokenTag, "") }
