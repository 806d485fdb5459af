package tokenize

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxWordCharacters is the length above which BERT does not try to spell a word.
const maxWordCharacters = 100

// wordPiece is BERT's scheme. It normalises a text, cuts it into words, and spells each with the longest
// tokens that fit. A token that begins a word has a space in front.
type wordPiece struct {
	unknown, separator      int32
	lowercase, stripAccents bool
}

func readWordPiece(r *keyReader, v *vocabulary) scheme {
	w := &wordPiece{
		unknown:   r.id("unknown_token_id", 100, len(v.tokens)),
		separator: r.id("seperator_token_id", 102, len(v.tokens)), //nolint:misspell // GGUF spells it so
		lowercase: read(r, "normalizer.lowercase", true),
	}
	w.stripAccents = read(r, "normalizer.strip_accents", w.lowercase)
	v.bos = 101
	v.eos = w.separator
	v.addBOS = true
	v.spacePrefix = true
	return w
}

// Separator returns the token that ends each of a BERT model's texts, if the vocabulary is WordPiece.
func (t *Tokenizer) Separator() (int32, bool) {
	if w, ok := t.scheme.(*wordPiece); ok {
		return w.separator, true
	}
	return noToken, false
}

func (*wordPiece) appendToken(dst []byte, spelled string) []byte {
	rest, beginsWord := strings.CutPrefix(spelled, spaceMark)
	if beginsWord {
		dst = append(dst, ' ')
	}
	return append(dst, rest...)
}

func (w *wordPiece) prepare(_ *Tokenizer, v *vocabulary) error {
	if w.unknown == noToken || w.separator == noToken || v.bos == noToken {
		return errors.New("a WordPiece vocabulary needs a first, a separating and an unknown token")
	}
	return nil
}

func (w *wordPiece) addStretch(e *encoder, text string) {
	words := wordReader{wordPiece: w, encoder: e, word: append(make([]byte, 0, 64), ' ')}
	for _, r := range text {
		if e.full() {
			return
		}
		words.read(r)
	}
	words.endWord()
}

// A wordReader takes a text a character at a time, so that the part beyond a limit is never normalised.
type wordReader struct {
	*wordPiece
	encoder    *encoder
	word       []byte // a space, then the word so far
	characters int    // of the word, which stops growing once it is too long
}

func (w *wordReader) read(r rune) {
	switch {
	case isDropped(r):
	case r < utf8.RuneSelf || !w.stripAccents:
		w.add(r)
	default:
		for _, part := range norm.NFD.String(string(r)) {
			if !unicode.Is(unicode.Mn, part) {
				w.add(part)
			}
		}
	}
}

// add takes a character that has been stripped of its accents, if the vocabulary wants that.
func (w *wordReader) add(r rune) {
	switch {
	case unicode.IsSpace(r):
		w.endWord()
	case standsAlone(r):
		w.endWord()
		w.extendWord(r)
		w.endWord()
	case !w.lowercase:
		w.extendWord(r)
	case r == 'İ': // the one capital whose lower case is two characters
		w.extendWord('i')
		w.extendWord('\u0307')
	default:
		w.extendWord(unicode.ToLower(r))
	}
}

func (w *wordReader) extendWord(r rune) {
	if w.characters <= maxWordCharacters {
		w.word = utf8.AppendRune(w.word, r)
		w.characters++
	}
}

func (w *wordReader) endWord() {
	if w.characters == 0 {
		return
	}
	e := w.encoder
	start := len(e.ids)
	if w.characters > maxWordCharacters || !w.spell(string(w.word)) {
		e.ids = append(e.ids[:start], w.unknown)
	}
	w.word = w.word[:1]
	w.characters = 0
}

// spell adds the tokens of a word, and reports whether there were tokens for all of it.
func (w *wordReader) spell(word string) bool {
	e := w.encoder
	for word != "" {
		length := min(len(word), e.tokens.maxBytes)
		id := e.tokens.find(word[:length])
		for id == noToken && length > 1 {
			length--
			id = e.tokens.find(word[:length])
		}
		if id == noToken || word[:length] == " " {
			return false
		}
		e.ids = append(e.ids, id)
		word = word[length:]
	}
	return true
}

// isDropped picks out invisible characters, and the stand-in for bytes that are not UTF-8.
func isDropped(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r'
	}
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co)
}

// standsAlone reports whether a character is a word of its own.
func standsAlone(r rune) bool {
	if r < utf8.RuneSelf {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}
	return unicode.IsPunct(r) || unicode.Is(ideographs, r)
}

// ideographs is BERT's own list, which is shorter than Unicode's.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4DBF, Stride: 1},
		{Lo: 0x4E00, Hi: 0x9FFF, Stride: 1},
		{Lo: 0xF900, Hi: 0xFAFF, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1},
		{Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1},
		{Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}
