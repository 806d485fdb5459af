package sample

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/sample/internal/grammar"
)

func words(list string) []string { return strings.Split(list, "|") }

var gbnfCases = []struct{ source, good, bad string }{
	{`root ::= "a" | "b" "c"? |`, "a|b|bc|", "c|ab|bcc"},
	{"\uFEFF# sum\r\nroot ::= n (\r\n \"+\" n # more\r\n)*\r\n\r\nn ::=\r\n [0-9]+", "1|12+3", "|1+|+1"},
	{`root ::= "a"{2} "b"{1,} "c"{ 1, 2 } "d"{,1} "e"{0}`, "aabc|aabbbccd", "abc|aac|aabccc|aabcdd|aabce"},
	{
		`root ::= [^a-c\]] . [x-] "\x41\u00e9\U0001F600\n\""`,
		"dé-Aé😀\n\"|日😀xAé😀\n\"",
		"aa-Aé😀\n\"|]a-Aé😀\n\"|\xffa-Aé😀\n\"",
	},
	{`root ::= .*`, "|\x00\u07ff\ud7ff\ue000\U0010ffff", "\xc0\x80|\xed\xa0\x80|\xf4\x90\x80\x80|\xe6\x97"},
	{`root ::= root "+" root | "(" root ")" | "1"`, "1|1+1+1|(1+(1))+1", "|1+|(1|11"},
	{`root ::= b "x" | "y"  b ::= c root  c ::= | c`, "y|yxx", "x|yy"},
	{`root ::= ("a"?){3} ("b"*)* ("c" | ){2,}`, "|aaa|abbc|ccc", "aaaa|ba"},
	{`root ::= "a" | "b" loop  loop ::= "b" loop`, "a", "b|bb"},
	{`root ::= ("a"{1000000}){99999999999999999999} | "b"{0,999999999999}`, "|bbb", "aaa"},
}

func TestGBNF(t *testing.T) {
	for _, c := range gbnfCases {
		g, err := GBNF(c.source)
		require.NoError(t, err, c.source)
		requireLanguage(t, g, words(c.good), words(c.bad))
	}
}

func TestGBNFErrors(t *testing.T) {
	var manyClasses strings.Builder
	for c := range rune(20000) {
		fmt.Fprintf(&manyClasses, "[%c]", 0x100+c)
	}
	for source, want := range map[string]string{
		``:                                     `no rule named "root"`,
		`root = "a"`:                           `line 1: expected a rule`,
		"\nroot ::= item\nx ::= \"\"":          `line 2: rule "item" is not defined`,
		`root ::= "a" root ::= "b"`:            `defined twice`,
		`root ::= "a`:                          `expected a closing "`,
		`root ::= [a-`:                         `closing ]`,
		`root ::= ("a"`:                        `expected ")"`,
		`root ::= "a")`:                        `expected a rule`,
		`root ::= "\q"`:                        `bad escape`,
		`root ::= "\u12`:                       `bad escape`,
		`root ::= "\uD800"`:                    `bad escape`,
		`root ::= [z-a]`:                       `backwards`,
		`root ::= "a"{3,2}`:                    `backwards`,
		`root ::= "a"{}`:                       `expected {n}`,
		`root ::= <think>`:                     `only by id`,
		`root ::= "a" root`:                    `no text can match`,
		"root ::= \"\xff\"":                    `not UTF-8`,
		"root ::= " + strings.Repeat("(", 1e5): `nest deeper`,
		"root ::= " + manyClasses.String():     `ranges`,
		strings.Repeat(" ", maxSourceBytes+1):  `the limit is`,
	} {
		_, err := GBNF(source)
		require.ErrorIs(t, err, ErrGrammar, "%.40s", source)
		assert.ErrorContains(t, err, want)
	}
}

func TestRegexpMatchesTheWholeOfAPlainText(t *testing.T) {
	g, err := Regexp(`\d{2,3}|^"[\n\\é]+$`)
	require.NoError(t, err)
	requireLanguage(t, g, words("12|123|\"\n\\é"), words(`|1|1234|a12|12"|"|"\n`))
	for _, pattern := range []string{`a)(b`, `a(?=a)a`, `a\b`} {
		_, err := Regexp(pattern)
		require.ErrorIs(t, err, ErrGrammar)
		assert.ErrorContains(t, err, "the pattern is not supported")
	}
}

func TestClassMatchesExactlyItsRange(t *testing.T) {
	edges := []rune{
		0, 0x7F, 0x80, 0x7FF, 0x800, 0xFFF, 0x1041, 0xD7FF, 0xE000, 0xFFFF,
		0x10000, 0x3FFFF, 0x41041, utf8.MaxRune,
	}
	var probes []rune
	for _, edge := range edges {
		probes = append(probes, edge-64, edge-1, edge, edge+1, edge+64)
	}
	probes = slices.DeleteFunc(probes, func(c rune) bool { return !utf8.ValidRune(c) })
	for i, lo := range edges {
		for _, hi := range edges[i:] {
			g := &Grammar{expr: grammar.Class(grammar.Range{Lo: lo, Hi: hi})}
			for _, c := range probes {
				require.Equal(t, lo <= c && c <= hi, g.Matches(string(c)), "%U in %U-%U", c, lo, hi)
			}
		}
	}
}

func TestTextUntil(t *testing.T) {
	g := Sequence(TextUntil("aéa!"), Text("."))
	requireLanguage(t, g, words("aéa!.|日aaéaéa!.|a!aéa!."), words("aéa!|aéa!aéa!.|aéa."))
}

func TestSpecialTokensOnlyWhereNamed(t *testing.T) {
	named, err := GBNF(fmt.Sprintf(`root ::= <[%d]> "x" <[%[1]d]>`, toolToken))
	require.NoError(t, err)
	composed := Sequence(Token(toolToken), Text("x"), Token(toolToken))
	for _, g := range []*Grammar{named, composed} {
		s := started(t, testVocabulary, Options{Grammar: g})
		got := draw(t, s, preferring(thinkToken, endToken, toolToken), 5)
		assert.Equal(t, []int32{toolToken, 'x', toolToken, endToken, endToken}, got)
	}
	unknown := Options{Grammar: Choice(Text("x"), Token(99999))}
	assert.ErrorContains(t, New(testVocabulary).Start(unknown, nil), "99999 is outside the vocabulary")
	assert.ErrorIs(t, Options{Grammar: Choice()}.Validate(), ErrGrammar)
	assert.ErrorIs(t, Options{Grammar: &Grammar{}}.Validate(), ErrGrammar)
}

// With this many tokens, permissive positions take the deferred check.
func TestBothWaysOfMaskingAgreeWithTheGrammar(t *testing.T) {
	random := seeded(1)
	texts := slices.Clone(testTexts)
	for range 3 * shortWalk / 2 {
		first, second := texts[' '+random.IntN(95)], texts[' '+random.IntN(95)]
		texts = append(texts, slices.Concat(first, second, texts[random.IntN(len(testTexts))]))
	}
	g := mustSchema(t, `{"items": {"type": "string", "minLength": 9, "maxLength": 12}, "minItems": 100}`)
	s := started(t, vocabularyOf(texts), Options{Grammar: g, PresencePenalty: 1e-9})
	ways := map[bool]int{}
	for range 60 {
		logits := randomLogits(random, len(texts))
		want := -1
		for id, text := range texts {
			fits := len(text) > 0 && g.automaton.Read(s.state.position, text) != grammar.Dead
			if fits && (want < 0 || logits[id] > logits[want]) {
				want = id
			}
		}
		require.EqualValues(t, want, draw(t, s, logits, 1)[0])
		ways[s.deferred]++
	}
	assert.Len(t, ways, 2)
}

func TestGrammarIsSharedBetweenGoroutines(t *testing.T) {
	g := JSONObject()
	results := make([]string, 4)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i], _ = generate(t, g, seeded(i), 200) })
	}
	group.Wait()
	for i, got := range results {
		alone, _ := generate(t, JSONObject(), seeded(i), 200)
		assert.Equal(t, alone, got)
	}
}

func TestLongOutputOutlivesTheCache(t *testing.T) {
	for _, source := range []string{
		`root ::= "x"{20000}`,
		`root ::= "x" root | "y"`,
		`root ::= "x" root ")" | "y"`,
	} {
		g, err := GBNF(source)
		require.NoError(t, err)
		ids := draw(t, started(t, testVocabulary, Options{Grammar: g}), preferring('x'), 20001)
		assert.Equal(t, slices.Repeat([]int32{'x'}, 20000), ids[:20000])
		assert.Equal(t, strings.Contains(source, "{"), ids[20000] == endToken)
	}
}

func TestAmbiguityDoesNotGrowWithTheText(t *testing.T) {
	const word = ` word ::= [a-z]+ " "?`
	for _, c := range []struct {
		parse           func(string) (*Grammar, error)
		source, opening string
	}{
		{GBNF, `root ::= ([a-z]+ " "?)+`, ""},
		{GBNF, `root ::= ((word*)* word?)+` + word, ""},
		{GBNF, `root ::= word root | word` + word, ""},
		{GBNF, `root ::= root word | word` + word, ""},
		{GBNF, `root ::= (list "."?)+ list ::= list word | word` + word, ""},
		{GBNF, `root ::= item* item ::= word | "(" root ")"` + word, "a(b(("},
		{GBNF, `root ::= root "+" root | word+` + word, "a+b+"},
		{Regexp, `((\w*)* ?)+`, ""},
		{jsonSchemaText, `{"items": {"pattern": "^(([a-z]*)* ?)+$"}}`, `["`},
	} {
		g, err := c.parse(c.source)
		require.NoError(t, err, c.source)
		a := g.automaton
		phrase := []byte("some words of several lengths ")
		settled := a.Read(a.Start(), append([]byte(c.opening), phrase...))
		require.NotSame(t, grammar.Dead, settled, c.source)
		assert.Same(t, settled, a.Read(settled, phrase), c.source)
	}
}

func jsonSchemaText(source string) (*Grammar, error) { return JSONSchema([]byte(source)) }

func TestLongRepliesUnderAmbiguousGrammars(t *testing.T) {
	for _, source := range []string{
		`root ::= ([a-z]+ " "?)+`,
		`root ::= ([a-z]+ " "?){1,5000}`,
		`root ::= ([a-z]{1,20} " "?){3,5000}`,
		`root ::= ((("x"{1,999}){1,999}){1,999}){1,999} "y"`,
	} {
		g, err := GBNF(source)
		require.NoError(t, err)
		ids := draw(t, started(t, testVocabulary, Options{Grammar: g}), preferring('x'), 4000)
		assert.Equal(t, slices.Repeat([]int32{'x'}, 4000), ids, source)
	}
}

func TestRunawayAmbiguityIsAnError(t *testing.T) {
	g, err := GBNF(`root ::= root root root | "x"`)
	require.NoError(t, err)
	texts := slices.Clone(testTexts)
	texts['x'] = []byte(strings.Repeat("x", 2000))
	_, err = started(t, vocabularyOf(texts), Options{Grammar: g}).Sample(preferring('x'))
	require.ErrorIs(t, err, ErrGrammar)
	assert.ErrorContains(t, err, "too ambiguous")
}

// requireProgress checks that a grammar never leads to a dead end or broken text.
func requireProgress(t *testing.T, g *Grammar) (text string, finished bool) {
	s := started(t, testVocabulary, Options{Grammar: g})
	random := seeded(1)
	for range 40 {
		id, err := s.Sample(randomLogits(random, len(testTexts)))
		if err != nil {
			require.ErrorIs(t, err, ErrGrammar)
			break
		}
		if id == endToken {
			require.True(t, utf8.ValidString(text), "%q", text)
			return text, true
		}
		text += string(testTexts[id])
	}
	return text, false
}

func FuzzGBNF(f *testing.F) {
	for _, c := range gbnfCases {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if g, err := GBNF(source); err != nil {
			require.ErrorIs(t, err, ErrGrammar)
		} else if !strings.Contains(source, "<[") {
			requireProgress(t, g)
		}
	})
}
