package sample

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/sample/internal/grammar"
)

func TestMasksThatBeginWithThePlainTokensAreExact(t *testing.T) {
	random := seeded(1)
	pieces := []string{"a", "a", "b", " ", "é", "日", "\u2028", "\ud7ff", "😀", `"`, `\`, "\n", "\xe6", "\x97"}
	texts := make([][]byte, 3000)
	for id := range texts {
		for range 1 + random.IntN(20) {
			texts[id] = append(texts[id], pieces[random.IntN(1+id%len(pieces))]...)
		}
	}
	vocabulary := vocabularyOf(texts)
	for _, source := range []string{
		`{"type": "string"}`, `{"maxLength": 18}`, `{"pattern": "^.*$"}`, `{"pattern": "^[^\\n]{5}a*$"}`,
		`{"pattern": "b", "maxLength": 9}`, `{"type": "string", "not": {"pattern": "a日"}}`,
	} {
		automaton := mustSchema(t, source).automaton
		position := automaton.Start()
		var cache masks
		for _, b := range []byte(`"aéaaaaaaaaaaaaaaaaa`) {
			position = automaton.Step(position, b)
			allowed := cache.get(automaton, vocabulary, position, math.MaxInt).tokens
			for id, text := range texts {
				if want := automaton.Read(position, text) != grammar.Dead; want != allowed.has(int32(id)) {
					require.Failf(t, "wrong mask", "%s: %q should be allowed: %v", source, text, want)
				}
			}
		}
	}
}
