package jinja

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/jsonvalue"
)

func readTestdata(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

// variablesOf returns the members of a JSON object.
func variablesOf(t testing.TB, data []byte) map[string]Value {
	object, err := jsonvalue.Parse(data)
	require.NoError(t, err)
	variables := map[string]Value{}
	for _, member := range object.Children() {
		variables[member.Key()] = FromJSON(member)
	}
	return variables
}

// testSteps is a fraction of maxSteps, so that an endless template is soon stopped.
const testSteps = 3_000_000

func render(ctx context.Context, source string, variables map[string]Value) (string, error) {
	compiled, err := Compile(source)
	if err != nil {
		return "", err
	}
	return compiled.render(ctx, variables, testSteps)
}

// A rendering is a template and its text for variables.json. The models tests hold each to Jinja2.
type rendering struct{ Template, Text string }

func renderings(t testing.TB) (byTopic map[string][]rendering) {
	require.NoError(t, json.Unmarshal(readTestdata(t, "renderings.json"), &byTopic))
	return byTopic
}

func TestRender(t *testing.T) {
	variables := variablesOf(t, readTestdata(t, "variables.json"))
	for topic, cases := range renderings(t) {
		t.Run(topic, func(t *testing.T) {
			for _, c := range cases {
				got, err := render(t.Context(), c.Template, variables)
				if assert.NoError(t, err, c.Template) {
					assert.Equal(t, c.Text, got, c.Template)
				}
			}
		})
	}
	assert.Equal(t, variablesOf(t, readTestdata(t, "variables.json")), variables, "the input has changed")
}

// mistakes are templates that Jinja2 refuses too, with what our error must say.
var mistakes = map[string]string{
	"a\n{% if true %}":                      "line 2: the if block is not closed",
	"\n\n{{ 1 +":                            "line 3: expected the end of the tag",
	"{{ 1 + }}":                             `expected an expression, found "}}"`,
	"{# a":                                  "the comment is not closed",
	"{% raw %}a":                            "the raw block is not closed",
	"{% endfor %}":                          `unexpected "endfor"`,
	"{% break %}":                           "outside a loop",
	"{% include 'file' %}":                  `"include" is not supported`,
	"{{ 1 | nonsense }}":                    `filter "nonsense" is not supported`,
	"{{ 1 is nonsense }}":                   `test "nonsense" is not supported`,
	"{{ people.append(1) }}":                `found the undefined "append"`,
	"{% set object.z = 2 %}":                "only a namespace",
	"{% if 0 %}\n{% elif a.b %}{% endif %}": "line 2: the template reads a field or an item of",
	"{{ missing | tojson }}":                "something that JSON can hold",
	"{{ 'a' + none }}":                      "cannot apply + to a string and none",
	"{{ 'a' < 1 }}":                         "expected a string, found an integer",
	"{{ 'a'.split('') }}":                   "separator of split is empty",
	"{{ 1 // 0 }}":                          "divides by zero",
	"{{ [1][::0] }}":                        "step is zero",
	"{{ range(0, 1, 0) }}":                  "step is zero",
	"{{ '%s' % (1, 2) }}":                   "more values than places",
	"{% for i in none %}{% endfor %}":       "expected something to loop over, found none",
	"{% set a, b = [1] %}":                  "cannot unpack 1 values into 2 names",

	"{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}":   "at most 1 arguments",
	"{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}": `no further argument "a"`,
}

func TestMistakesAreNamed(t *testing.T) {
	variables := variablesOf(t, readTestdata(t, "variables.json"))
	for source, want := range mistakes {
		_, err := render(t.Context(), source, variables)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestWhatIsNotSupportedFailsInsteadOfDiffering(t *testing.T) {
	for _, source := range []string{
		"{{ 2 ** 64 }}",
		"{{ 9223372036854775807 + 1 }}",
		"{{ '%5s' % 1 }}",
		"{{ '{:>5}'.format(1) }}",
		"{{ 'ab'.startswith('b', 1) }}",
		"{% for i in [] recursive %}{% endfor %}",
	} {
		_, err := render(t.Context(), source, nil)
		assert.Error(t, err, source)
	}
}

func TestRaiseException(t *testing.T) {
	_, err := render(t.Context(), "\n{{ raise_exception('no ' ~ 1) }}", nil)
	assert.Equal(t, &RaisedError{Message: "no 1"}, err)
}

func TestStrftimeNow(t *testing.T) {
	inYear := func() string { return "Jan 2 " + strconv.Itoa(time.Now().Year()) }
	before := inYear()
	got, err := render(t.Context(), "{{ strftime_now('Jan 2 %Y') }}", nil)
	require.NoError(t, err)
	assert.Contains(t, []string{before, inYear()}, got)
}

func TestGuardsAreNeverEscaped(t *testing.T) {
	guards := string(Guard) + string(GuardEscape)
	const source = "{{ [x] }}{{ x | tojson(true) }}{{ x | e }}"
	got, err := render(t.Context(), source, map[string]Value{"x": guards})
	require.NoError(t, err)
	assert.Equal(t, 3, strings.Count(got, guards))
}

func TestMentionsKnowsOnlyLiterals(t *testing.T) {
	compiled, err := Compile(`high{# 'medium' #}{% if effort == "low" %}{% endif %}`)
	require.NoError(t, err)
	assert.True(t, compiled.Mentions("low"))
	for _, text := range []string{"high", "medium", "effort"} {
		assert.False(t, compiled.Mentions(text))
	}
}

func FuzzRender(f *testing.F) {
	for _, cases := range renderings(f) {
		for _, c := range cases {
			f.Add(c.Template)
		}
	}
	variables := variablesOf(f, readTestdata(f, "variables.json"))
	f.Fuzz(func(t *testing.T, source string) {
		text, _ := render(t.Context(), source, variables)
		assert.Less(t, len(text), 2*baseBytes)
	})
}
