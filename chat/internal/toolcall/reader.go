package toolcall

import (
	"strings"

	"prism/internal/jsonvalue"
)

// A Reader collects the body of one call as it is written. Models slip into a related syntax, so it takes any
// dialect that has the same markers as the one that the model was taught.
type Reader struct {
	taught Dialect
	tools  []Tool

	body    strings.Builder // without its leading blanks
	dialect Dialect         // nil until the body shows it
	scanner Scanner
}

// NewReader returns a reader for the text after an opening marker.
func NewReader(taught Dialect, tools []Tool) *Reader { return &Reader{taught: taught, tools: tools} }

// Add takes more of the body, and reports whether it may still be a call.
func (r *Reader) Add(text string) (plausible bool) {
	if r.body.Len() == 0 {
		text = strings.TrimLeft(text, Blanks)
	}
	r.body.WriteString(text)
	return r.dialect != nil || r.recognize()
}

// recognize sets the dialect once the body has all of its prefix, and reports whether it has or yet may.
func (r *Reader) recognize() (plausible bool) {
	body := r.body.String()
	taughtOpening, _ := r.taught.Markers()
	for _, dialect := range dialects {
		if opening, _ := dialect.Markers(); opening != taughtOpening {
			continue
		}
		if strings.HasPrefix(body, dialect.Prefix()) {
			r.dialect = dialect
			r.scanner = dialect.NewScanner()
			return true
		}
		if strings.HasPrefix(dialect.Prefix(), body) {
			plausible = true
		}
	}
	return plausible
}

// MayEnd reports whether a closing marker would end the call here, and not be part of a value.
func (r *Reader) MayEnd() bool { return r.dialect != nil && r.scanner.MayEnd(r.body.String()) }

// Call parses the body so far.
func (r *Reader) Call() (call Call, ok bool) {
	if r.dialect == nil {
		return Call{}, false
	}
	// A reply may end with the closing marker spelled in ordinary tokens, which was taken for text.
	_, closing := r.dialect.Markers()
	body := strings.TrimSuffix(strings.TrimSpace(r.body.String()), closing)
	call, ok = r.dialect.Parse(strings.TrimSpace(body), r.tools)
	return call, ok && call.Name != "" && isObject(call.Arguments)
}

// isObject reads arguments as a later prompt will, so that every call that is delivered can be replayed.
func isObject(arguments string) bool {
	value, err := jsonvalue.Parse([]byte(arguments))
	return err == nil && value.Kind() == jsonvalue.Object
}
