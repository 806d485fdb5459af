package tokenize

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dlclark/regexp2"
	"github.com/stretchr/testify/require"
)

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	whitespace   = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	wordLead     = `|[^\r\n\p{L}\p{N}]?`
	gpt2Pattern  = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
)

// patterns are the published regular expressions that the scanners stand for.
var patterns = map[string][]string{
	"qwen2": {contractions + wordLead + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*` + whitespace},
	"qwen35": {
		contractions + wordLead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + whitespace,
	},
	"llama-bpe": {contractions + wordLead + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*` + whitespace},
	"gpt-2":     {gpt2Pattern},
	"smollm":    {`\p{N}`, gpt2Pattern},
	"default":   {`[\p{P}$+<=>^~|]+`, gpt2Pattern, `\p{N}+`, `[0-9][0-9][0-9]`},
	"falcon":    {"[\\p{P}$+<=>^~|`]+", gpt2Pattern, `[0-9][0-9][0-9]`},
	"tekken":    {lowerWord + `|` + upperWord + `|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + whitespace},
	"gpt-4o": {
		lowerWord + contractions + `?|` + upperWord + contractions +
			`?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + whitespace,
	},
	"deepseek-v3": {
		`\p{N}{1,3}`, `[一-龥぀-ゟ゠-ヿ]+`,
		"[!-/:-@\\[-`{-~][A-Za-z]+" + `|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*` +
			whitespace,
	},
}

// fragments has members of every character class, and the spellings that the patterns single out.
var fragments = []string{
	" ", " ", " ", "  ", "\n", "\r", "\t", "\v", "\u0085", "\u00a0", "\u2028", "\u3000",
	"\x1c", "\u200b", "\x00",
	"'", "'", "s", "S", "t", "re", "rE", "ve", "LL", "l", "d", "m", "the",
	"é", "Ж", "中", "𐐀", "\u0301", "\u093e",
	"0", "12", "345", "²", "Ⅷ", "٣", "𝟗", ".", "/", "$", "<|", "`", "¿", "€", "🦙", "\ufffd",
}

func randomText(random *rand.Rand, fragments []string, maxCount int) string {
	var text strings.Builder
	for range 1 + random.IntN(maxCount) {
		text.WriteString(fragments[random.IntN(len(fragments))])
	}
	return text.String()
}

func splitByScanner(scan scanner, text string) (pieces []string) {
	for text != "" {
		length := scan(text)
		pieces = append(pieces, text[:length])
		text = text[length:]
	}
	return pieces
}

func splitByPattern(t *testing.T, pattern *regexp2.Regexp, text string) (pieces []string) {
	runes := []rune(text)
	done := 0
	cut := func(end int) {
		if end > done {
			pieces = append(pieces, string(runes[done:end]))
			done = end
		}
	}
	match, err := pattern.FindRunesMatch(runes)
	for ; match != nil; match, err = pattern.FindNextMatch(match) {
		cut(match.Index)
		cut(match.Index + match.Length)
	}
	require.NoError(t, err)
	cut(len(runes))
	return pieces
}

func TestScannersSplitLikeTheirPatterns(t *testing.T) {
	for name, sources := range patterns {
		pre, err := findPretokenizer(name)
		require.NoError(t, err)
		require.Len(t, pre.stages, len(sources))
		for stage, source := range sources {
			pattern := regexp2.MustCompile(source, regexp2.None)
			random := rand.New(rand.NewPCG(1, uint64(stage)))
			for range 5000 {
				text := randomText(random, fragments, 12)
				want := splitByPattern(t, pattern, text)
				require.Equal(t, want, splitByScanner(pre.stages[stage], text), "%s: %q", name, text)
			}
		}
	}
}
