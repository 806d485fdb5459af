package sample

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStopsHoldBackOnlyWhatMayMatch(t *testing.T) {
	stops, err := NewStops([]string{"", "STOP"})
	require.NoError(t, err)
	for _, step := range []struct {
		in, out string
		stopped bool
	}{
		{in: "a ST", out: "a "},
		{in: "O"},
		{in: "RE S", out: "STORE "},
		{in: "STOP!", out: "S", stopped: true},
		{in: "more", stopped: true},
	} {
		out, stopped := stops.Feed([]byte(step.in))
		assert.Equal(t, step.out, string(out))
		assert.Equal(t, step.stopped, stopped)
	}
	assert.Empty(t, stops.Flush())
}

func TestStopsIgnoreHowTextIsCut(t *testing.T) {
	random := seeded(1)
	word := func(longest int) (text string) {
		for range 1 + random.IntN(longest) {
			text += []string{"a", "b", "é", "è"}[random.IntN(4)]
		}
		return text
	}
	for range 3000 {
		texts := []string{word(5), word(5), word(7)}
		stops, err := NewStops(texts)
		require.NoError(t, err)
		var whole, got string
		for range 8 {
			piece := word(3)
			out, _ := stops.Feed([]byte(piece))
			require.True(t, utf8.Valid(out))
			whole += piece
			got += string(out)
		}
		require.Equal(t, beforeFirstStop(whole, texts), got+string(stops.Flush()), "%q in %q", texts, whole)
	}
}

func beforeFirstStop(text string, stops []string) string {
	for end := range len(text) + 1 {
		cut := end
		for _, stop := range stops {
			if strings.HasSuffix(text[:end], stop) {
				cut = min(cut, end-len(stop))
			}
		}
		if cut < end {
			return text[:cut]
		}
	}
	return text
}

func TestStopLimits(t *testing.T) {
	for _, texts := range [][]string{
		make([]string, maxStops+1),
		{strings.Repeat("a", maxStopBytes+1)},
		{"\xff"},
	} {
		_, err := NewStops(texts)
		assert.ErrorIs(t, err, ErrOption)
	}
}

func TestAStopNeverBreaksAConstrainedAnswer(t *testing.T) {
	lines, err := GBNF(`root ::= ([a-z]+ ",")* [a-z]+ "." root?`)
	require.NoError(t, err)
	const object = `{"a": "b,c", "d": {}}`
	for _, c := range []struct {
		grammar    *Grammar
		stops      []string
		text, want string
	}{
		{JSONObject(), []string{",", "}", "{"}, object, object},
		{lines, []string{"b"}, "ab,b.a.b,c.", "ab,b.a."},
		{lines, []string{"aa"}, "aaa,aa.aa.", "aaa,aa."},
		{lines, []string{".b", "b"}, "a.b.", "a."},
		{lines, []string{"b"}, "!a.b.", "!a.b."},
		{nil, []string{","}, "a,b", "a"},
	} {
		for size := 1; size <= len(c.text); size++ {
			stops, err := NewStops(c.stops)
			require.NoError(t, err)
			stops.Within(c.grammar)
			var got []byte
			for piece := range slices.Chunk([]byte(c.text), size) {
				out, _ := stops.Feed(piece)
				got = append(got, out...)
			}
			got = append(got, stops.Flush()...)
			require.Equal(t, c.want, string(got), "%q in pieces of %d", c.stops, size)
		}
	}
}
