package terminal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWrapper(t *testing.T) {
	for text, want := range map[string]string{
		"one two three four":                      "one two\nthree four",
		"  - one two\n\nend":                      "  - one\ntwo\n\nend",
		"a 0123456789ab cd ef gh":                 "a 0123456789ab cd ef\ngh",
		"一二三四五六":                                  "一二三四五\n六",
		"```\nif a { return }\n```\nab cd efghij": "```\nif a { return }\n```\nab cd\nefghij",
	} {
		// However the text is cut into pieces, the lines are the same.
		for _, pieces := range [][]string{{text}, strings.Split(text, "")} {
			w := Wrapper{Columns: 10}
			var got strings.Builder
			for _, piece := range pieces {
				got.WriteString(w.Add(piece))
			}
			assert.Equal(t, want, got.String()+w.Flush())
		}
	}
}
