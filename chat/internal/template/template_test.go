package template

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const variables = `{
	"object": {"z": 1, "a": [1.0, 1e-7, 1e16, 0.5, true, null], "big": 18446744073709551615, "text": "<é\u2028\u007f\n\"'😀>"},
	"people": [{"name": "bo", "age": 9}, {"name": "Al", "age": 30}, {"name": "Cy", "age": 4}],
	"padded": "\u001c\u00a0 a b  c\n"
}`

// The models tests check each wanted text against Jinja2.
var renderings = []struct{ source, want string }{
	{"a\r\n  {% if true %}\r\n  b\r\n  {% endif %}\r\nc\r\n", "a\n  b\nc"},
	{"a {{ 1 }}{%- if true %} b{% endif -%}{{ 2 }} c", "a 1 b2 c"},
	{"{% if true %}\n  {% if true %}x{% endif %}\n  {%+ if true +%}\ny{% endif %}{# c #}\n {#- d -#} z{% endif %}", "x  \nyz"},
	{`{{ 'a\'b' "\"\u00e9\x41\r\d" }}|{{ '}}' }}|{{ {'a': {'b': 1}}['a'] }}`, "a'b\"éA\r\\d|}}|{'b': 1}"},
	{"{{ object | tojson }}", `{"z": 1, "a": [1.0, 1e-07, 1e+16, 0.5, true, null], "big": 18446744073709551615, "text": "<é` + "\u2028\x7f" + `\n\"'😀>"}`},
	{"{{ object.text | tojson(ensure_ascii=true) }}", `"<\u00e9\u2028\u007f\n\"'\ud83d\ude00>"`},
	{"{{ {'b': [], 'a': [1, {}]} | tojson(indent=2) }}", "{\n  \"b\": [],\n  \"a\": [\n    1,\n    {}\n  ]\n}"},
	{"{{ people[0] | tojson(sort_keys=true, separators=(',', ':')) }}", `{"age":9,"name":"bo"}`},
	{"{{ object }}", `{'z': 1, 'a': [1.0, 1e-07, 1e+16, 0.5, True, None], 'big': 18446744073709551615, 'text': '<é\u2028\x7f\n"\'😀>'}`},
	{"{{ none }}|{{ missing }}|{{ none | string }}|{{ 'a' ~ none ~ 2.0 ~ missing }}", "None||None|aNone2.0"},
	{"{{ padded | trim }}|{{ padded.lstrip() }}|{{ 'xyax'.strip('xy') }}", "a b  c|a b  c\n|a"},
	{"{{ padded.split() }}{{ padded.split(none, 1) }}{{ 'a,b,c'.split(',', 1) }}", `['a', 'b', 'c']['a', 'b  c\n']['a', 'b,c']`},
	{"{{ 'abc'.startswith(('x', 'a')) }} {{ 'abc'.endswith('b') }} {{ 'aaa'.replace('a', 'bb', 2) }} {{ 'ab'.upper() }}", "True False bbbba AB"},
	{"{{ 'héllo'[1] }}{{ 'héllo'[-3:] }}{{ 'héllo'[::-2] }}{{ [1, 2, 3][1:99] }}{{ [1, 2, 3][-99:1] }}", "élloolh[2, 3][1]"},
	{"{{ 1 + 2 * 3 }} {{ -7 % 3 }} {{ 7 // 2 }} {{ 7 / 2 }} {{ 'ab' * 2 }} {{ [0] * 2 + [1] }}", "7 2 3 3.5 abab [0, 0, 1]"},
	{"{{ 'a' is sequence }} {{ object is sequence }} {{ none is iterable }} {{ 3 is eq 3 }} {{ not 'a' in 'b' }}", "True True False True True"},
	{"{{ padded.name is defined }} {{ people.name is defined }} {{ object.get('no', 3) }} {{ missing | default('d') }}", "False False 3 d"},
	{"{{ people | sort(attribute='name') | map(attribute='name') | join(', ') }}", "Al, bo, Cy"},
	{"{{ people | selectattr('age', 'gt', 5) | map(attribute='age') | map('string') | list }} {{ [3, 9] | max }}", "['9', '30'] 9"},
	{"{% for k, v in {'b': 1, 'A': 2, 'C': 3} | dictsort %}{{ k }}{{ v }}{% endfor %}{{ '-'.join(people[0]) }}", "A2b1C3name-age"},
	{`{{ 'a\n\nb' | indent(2) }}|{{ 'a' | indent('>', true) }}`, "a\n\n  b|>a"},
	{"{% set x = 0 %}{% for i in range(3) %}{{ x }}{% set x = 5 %}{{ x }}{% endfor %}{{ x }}", "0505050"},
	{"{% for i in range(9, 0, -1) if i is odd %}{% if i == 7 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}{{ loop.index }}{{ i }}{% endfor %}", "1935"},
	{"{% for i in missing %}a{% else %}b{% endfor %}{% set x %}c{{ 1 }}{% endset %}{{ x }}", "bc1"},
	{"{% set ns = namespace(n=0) %}{% for p in people %}{% set ns.n = ns.n + p.age %}{% endfor %}{{ ns.n }}", "43"},
	{"{% macro f(n, mark='!') %}{{ f(n - 1, mark=mark) if n }}{{ n }}{{ mark }}{% endmacro %}{{ f(2) }}", "0!1!2!"},
	{"{% if false %}{{ 1 | wordwrap }}{% endif %}{% generation %}a{% endgeneration %}", "a"},
}

func render(ctx context.Context, source string) (string, error) {
	compiled, err := Compile(source)
	if err != nil {
		return "", err
	}
	values, err := new(Decoder).Decode([]byte(variables))
	if err != nil {
		return "", err
	}
	return compiled.Render(ctx, values.AsDict().Data)
}

func TestRender(t *testing.T) {
	for _, c := range renderings {
		got, err := render(t.Context(), c.source)
		if assert.NoError(t, err, c.source) {
			assert.Equal(t, c.want, got, c.source)
		}
	}
}

func TestStrftimeNow(t *testing.T) {
	before := time.Now().Year()
	got, err := render(t.Context(), "{{ strftime_now('Jan 2 %Y') }}")
	require.NoError(t, err)
	assert.Contains(t, []string{"Jan 2 " + strconv.Itoa(before), "Jan 2 " + strconv.Itoa(time.Now().Year())}, got)
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		"{{ raise_exception('no ' ~ 1) }}": "no 1",
		"a\n{% if true %}":                 "line 2: the if block is not closed",
		"\n\n{{ 1 +":                       "line 3",
		"{% endfor %}":                     `unexpected "endfor"`,
		"{% include 'file' %}":             `"include" is not supported`,
		"{{ 1 | wordwrap }}":               `filter "wordwrap" is not supported`,
		"{{ people.append(people) }}":      `method "append" is not supported`,
		"{% set object.z = object %}":      "only a namespace",
		"{{ '%s' % 1 }}":                   "integers only",
		"{{ missing.field }}":              "undefined",
		"{{ __text }}":                     "unexpected",
		"{{ 'a'.split(1) }}":               "string",
	} {
		_, err := render(t.Context(), source)
		assert.ErrorContains(t, err, want, source)
	}
}

func doubling(start, step string) string {
	return "{% set ns = namespace(x=" + start + ") %}{% for i in range(1000) %}{% set ns.x = " + step + " %}{% endfor %}"
}

func TestRunawayTemplatesAreStopped(t *testing.T) {
	const large = "('a' * 1000000)"
	for _, source := range []string{
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
		"{% macro f(x=f()) %}{% endmacro %}{{ f() }}",
		"{{ range(1000000000000) }}",
		"{{ range(0, 1, 0) }}",
		"{% for i in range(100000) %}{% for j in range(100000) %}{% endfor %}{% endfor %}",
		"{% for i in range(100000) %}" + strings.Repeat("text", 1000) + "{% endfor %}",
		"{{ 'a' * 1000000000000 }}",
		"{{ [1] * 9223372036854775807 }}",
		"{{ " + large + ".replace('a', " + large + ") }}",
		"{{ range(99999) | join(" + large + ") }}",
		"{{ 'a\nb' | indent(1000000000000) }}",
		"{{ [[1]] | tojson(indent=60000000) }}",
		"{{ ('a' * 10000000) | list }}",
		"{{ range(99999) | select('in', range(99999)) }}",
		doubling("'a'", "ns.x ~ ns.x"),
		doubling("[1]", "ns.x + ns.x"),
		doubling("[1]", "[ns.x, ns.x]"),
		doubling("[1]", "dict(a=ns.x, b=ns.x)"),
		doubling("[1]", "[ns.x]"),
		doubling(`'"'`, "ns.x | tojson"),
		"{{ " + strings.Repeat("(", 5000) + " }}",
		strings.Repeat("{% if true %}", 5000),
		strings.Repeat("a", maxSourceBytes+1),
	} {
		_, err := render(t.Context(), source)
		assert.ErrorIs(t, err, ErrLimit, "%.80s", source)
	}
}

func TestEndlessWorkStopsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := render(ctx, "{% set n = range(99999) %}{% for i in n %}{% for j in n %}{% endfor %}{% endfor %}")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestANamespaceMayContainItself(t *testing.T) {
	got, err := render(t.Context(), "{% set ns = namespace() %}{% set ns.x = [ns] %}{{ ns == ns.x[0] }}{{ (ns | tojson)[:1] }}")
	require.NoError(t, err)
	assert.Equal(t, "True{", got)
}

func FuzzRender(f *testing.F) {
	for _, c := range renderings {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		text, _ := render(ctx, source)
		assert.Less(t, len(text), 2*baseBudget)
	})
}
