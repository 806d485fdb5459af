package jsonvalue_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"prism/internal/jsonvalue"
	"prism/internal/propertytest"
)

func parse(t *testing.T, text string) *jsonvalue.Value {
	t.Helper()
	value, err := jsonvalue.Parse([]byte(text))
	require.NoError(t, err)
	return value
}

func TestOrderAndDigitsAreKept(t *testing.T) {
	root := parse(t, ` {"z":18446744073709551615,"a":[1.50,-1E400 ,true,null,{}],"\u00e9":"<\n\\\"\u2028"} `)
	require.Equal(t, []string{"z", "a", "é"}, root.Keys())
	want := `{"z": 18446744073709551615, "a": [1.50, -1E400, true, null, {}], "é": "<\n\\\"` + "\u2028\"}"
	require.Equal(t, want, root.String())
	require.Equal(t, "7", parse(t, "7").Text())
}

func TestMissingValuesChain(t *testing.T) {
	root := parse(t, `{"a": {"b": false}, "list": [1]}`)
	require.True(t, root.Get("a", "b").IsBoolean(false))
	for _, missing := range []*jsonvalue.Value{root.Get("x", "b"), root.Get("list", "0")} {
		require.Equal(t, jsonvalue.Missing, missing.Kind())
		require.Empty(t, missing.Get("deeper").Children())
		require.False(t, missing.IsString(""))
	}
}

func TestRepeatedKeys(t *testing.T) {
	for _, others := range []int{0, 20} { // searched, then indexed
		var members strings.Builder
		for i := range others {
			fmt.Fprintf(&members, `"k%d": %d, `, i, i)
		}
		text := `{"o": {"a/b": 1, ` + members.String() + `"last": 2, "a/b": 3}}`
		object := parse(t, text).Get("o")
		require.Len(t, object.Children(), others+2)
		require.Equal(t, "3", object.Children()[0].Text())
		require.Equal(t, "2", object.Get("last").Text())

		strict := jsonvalue.Parser{UniqueKeys: true}
		_, err := strict.Parse([]byte(text))
		require.EqualError(t, err, "#/o/a~1b appears twice")
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		``:         "unexpected end",
		`{"a": 1,`: "unexpected end",
		`1 2`:      "after top-level value",
		"\"\xff\"": "not UTF-8",
		strings.Repeat("[", 257) + strings.Repeat("]", 257): "deeper than 256",
	} {
		_, err := jsonvalue.Parse([]byte(text))
		require.ErrorContains(t, err, want)
	}
}

func TestHalfASurrogatePairIsRefused(t *testing.T) {
	halves := []string{`"\ud83d"`, `"\uDE00"`, `"\ud83d\u0041"`, `"\ude00\ud83d"`, `"\\\ud83d\\ude00"`}
	for _, text := range halves {
		_, err := jsonvalue.Parse([]byte(text))
		require.ErrorContains(t, err, "half of a surrogate pair", text)
	}
	require.Equal(t, `😀\ud83d`, parse(t, `"\uD83D\ude00\\ud83d"`).Text())
	for _, cutShort := range []string{`"\`, `"\ud8`} {
		require.NoError(t, jsonvalue.CheckText([]byte(cutShort)), "syntax is left to the parser")
	}
}

func TestOneParserCountsAndEditsAllItReads(t *testing.T) {
	parser := jsonvalue.Parser{MaxValues: 4, Edit: strings.ToUpper}
	first, err := parser.Parse([]byte(`{"a": "b"}`))
	require.NoError(t, err)
	require.Equal(t, "B", first.Get("A").Text())
	second, err := parser.Parse([]byte(`[true]`))
	require.NoError(t, err)
	require.Equal(t, 3, second.ID())
	_, err = parser.Parse([]byte(`0`))
	require.ErrorContains(t, err, "over 4 JSON values")
}

func TestReferences(t *testing.T) {
	root := parse(t, `{"a/b": {"c d": [0, {"~": 5}]}}`)
	target, err := root.Resolve("#/a~1b/c%20d/1/~0")
	require.NoError(t, err)
	require.Equal(t, "5", target.Text())
	require.Equal(t, "#/a~1b/c d/1/~0", target.Path())
	for _, reference := range []string{"#/a~1b/c d/2", "#/a~1b/c d/-1", "#a", "#/x/y"} {
		_, err := root.Resolve(reference)
		require.ErrorContains(t, err, "points at nothing")
	}
	_, err = root.Resolve("other.json#/a")
	require.ErrorContains(t, err, "never fetched")
}

func TestStringsAgreeWithEncodingJSON(t *testing.T) {
	propertytest.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.String(), rapid.SliceOf(rapid.String())).Draw(t, "object")
		data, err := json.MarshalIndent(want, "", "\t")
		require.NoError(t, err)
		value, err := jsonvalue.Parse(data)
		require.NoError(t, err)
		require.JSONEq(t, string(data), value.String())
	})
}
