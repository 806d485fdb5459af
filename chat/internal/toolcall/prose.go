package toolcall

import (
	"fmt"
	"slices"
	"strings"

	"prism/sample"
)

// ProseThenCalls matches any text, and then any calls to the tools. It binds a call from its marker on.
func (d *Dialect) ProseThenCalls(tools []Tool, lookup Lookup) *sample.Grammar {
	calls := d.Grammar(tools, lookup)
	// A grammar's characters never match a special token, so such a marker ends the prose by itself.
	var barred []string
	if _, isToken := lookup(d.Open); !isToken {
		barred = append(barred, d.Open)
	}
	if d.Unmarked {
		return sample.Choice(d.prose(barred), calls)
	}
	return sample.Sequence(d.prose(barred), optional(calls))
}

// NoCalls matches any text in which no call begins.
func (d *Dialect) NoCalls() *sample.Grammar {
	barred := []string{d.Open}
	// A model that is denied its marker goes on without it.
	if tagged, ok := d.form.(taggedForm); ok && !isBlank(tagged.opening) {
		barred = append(barred, strings.Trim(tagged.opening, Blanks))
	}
	return d.prose(barred)
}

// unmarkedStart is how a call begins in a dialect that needs no marker.
const unmarkedStart = `{"name"`

// startOfText stands before the first character of a text, so that a word can be barred there alone.
const startOfText = "\x00"

// prose matches the texts that hold none of the words, and do not start as an unmarked call does.
//
// It is an automaton with a rule for each beginning of a word. The rule for the longest one that the text
// so far ends in matches the rest, and has no way on for a character that would finish a word.
func (d *Dialect) prose(words []string) *sample.Grammar {
	if d.Unmarked {
		words = append(words, startOfText+unmarkedStart)
	}
	beginnings := []string{""}
	for _, word := range words {
		for end := range word {
			if !slices.Contains(beginnings, word[:end]) {
				beginnings = append(beginnings, word[:end])
			}
		}
	}
	// ruleAfter returns -1 for a text that ends in a word.
	ruleAfter := func(text string) int {
		for !slices.Contains(words, text) && !slices.Contains(beginnings, text) {
			text = text[1:]
		}
		return slices.Index(beginnings, text)
	}
	// NUL itself is never allowed, so that only the start of the text looks like startOfText.
	characters := slices.Compact(slices.Sorted(slices.Values([]rune(strings.Join(words, "")))))
	characters = slices.DeleteFunc(characters, func(char rune) bool { return char == 0 })

	var gbnf strings.Builder
	fmt.Fprintf(&gbnf, "root ::= after%d\n", ruleAfter(startOfText))
	for i, beginning := range beginnings {
		fmt.Fprintf(&gbnf, `after%d ::= ""`, i)
		others := `^\x00`
		for _, char := range characters {
			next := ruleAfter(beginning + string(char))
			if next != 0 {
				others += fmt.Sprintf(`\U%08X`, char)
			}
			if next > 0 {
				fmt.Fprintf(&gbnf, ` | [\U%08X] after%d`, char, next)
			}
		}
		fmt.Fprintf(&gbnf, " | [%s] after0\n", others)
	}
	return mustParse(gbnf.String())
}
