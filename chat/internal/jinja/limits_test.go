package jinja

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// repeated returns a template that sets ns.x to start, then many times to next, then prints result.
func repeated(start, next string, times int, result string) string {
	const format = "{%% set ns = namespace(x=%s) %%}" +
		"{%% for i in range(%d) %%}{%% set ns.x = %s %%}{%% endfor %%}"
	return fmt.Sprintf(format, start, times, next) + "{{ " + result + " }}"
}

func requireLimit(t *testing.T, cause string, sources ...string) {
	t.Helper()
	for _, source := range sources {
		_, err := render(t.Context(), source, nil)
		require.ErrorIs(t, err, ErrLimit, "%.120s", source)
		require.ErrorContains(t, err, cause, "%.120s", source)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	const large = "('a' * 100000)"
	requireLimit(t, "too much text",
		"{% for i in range(100000) %}"+strings.Repeat("text", 1000)+"{% endfor %}",
		"{{ 'a' * 1000000000000 }}",
		"{{ [1] * 9223372036854775807 }}",
		"{{ "+large+".replace('a', "+large+") }}",
		"{{ range(99999) | join("+large+") }}",
		"{{ 'a\nb' | indent(1000000000000) }}",
		"{{ [[1]] | tojson(indent=30000000) }}",
		"{{ ('a' * 10000000) | list }}",
		"{{ strftime_now('%c' * 5000000) }}",
		repeated("'a'", "ns.x ~ ns.x", 100, "1"),
		repeated("'a'", "'%s%s' % (ns.x, ns.x)", 100, "1"),
		repeated("[1]", "ns.x + ns.x", 100, "1"),
		repeated("1", "(ns.x, [1] * 10000)", 1000, "1"),
	)
}

func TestTimeIsBounded(t *testing.T) {
	requireLimit(t, "too many steps",
		"{% set n = range(100000) %}{% for i in n %}{% for j in n %}{% endfor %}{% endfor %}",
		"{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
		// Each of these is one filter, method or operator.
		"{{ range(99999) | select('in', range(99999)) }}",
		"{{ (('a' * 16 ~ 'b') * 1000000).find(('a' * 16 ~ 'b') * 100000 ~ 'c') }}",
		"{{ ('a' * 1000000).strip('b' * 1000000 ~ 'a') }}",
		"{{ (['a' * 1000000] * 100000) | sort(case_sensitive=true) }}",
		repeated("[1]", "[ns.x, ns.x]", 100, "ns.x == ns.x"),
		repeated("1", "dict(a=ns.x, b=ns.x)", 100, "ns.x | tojson"),
	)
	requireLimit(t, "a range has over", "{{ range(-9000000000000000000, 9000000000000000000) }}")
}

func TestDepthIsBounded(t *testing.T) {
	requireLimit(t, "nest over",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
		"{% macro f(x=f()) %}{% endmacro %}{{ f() }}",
		repeated("1", "[ns.x]", 5000, "ns.x"),
		repeated("1", "[ns.x]", 5000, "ns.x < ns.x"),
		"{{ 1"+strings.Repeat("|abs", 2000)+" }}",
		"{{ 'a' | map("+strings.Repeat("'map', ", 2000)+"'abs') }}",
		"{{ "+strings.Repeat("(", 100)+" }}",
		"{{ "+strings.Repeat("not ", 100)+" }}",
		"{{ "+strings.Repeat("-", 100)+" }}",
		"{% set "+strings.Repeat("(", 100)+" %}",
		strings.Repeat("{% if true %}", 100),
	)
}

func TestTheSourceIsBounded(t *testing.T) {
	requireLimit(t, "longer than", strings.Repeat("a", maxSourceBytes+1))
	requireLimit(t, "a tag has over", "{{ "+strings.Repeat("1,", maxTagTokens)+" }}")
	requireLimit(t, "a name has over", "{{ "+strings.Repeat("a", maxNameBytes+1)+" }}")
	var sets strings.Builder
	for i := range maxVariables + 1 {
		fmt.Fprintf(&sets, "{%% set v%d = 1 %%}", i)
	}
	requireLimit(t, "variables", sets.String())
}

func TestALargerInputHasALargerBudget(t *testing.T) {
	const source = "{% for i in range(20) %}{% set copy = i ~ x %}{% endfor %}"
	_, err := render(t.Context(), source, map[string]Value{"x": []Value{}})
	require.NoError(t, err)
	_, err = render(t.Context(), source, map[string]Value{"x": strings.Repeat("a", 4<<20)})
	require.NoError(t, err)
	requireLimit(t, "too much text", "{% set x = 'a' * 4194304 %}"+source)
}

func TestAppendingToAStringCostsOnlyWhatIsAdded(t *testing.T) {
	const result = "ns.x | length }} {{ (ns.x ~ 'a')[-3:] }} {{ (ns.x ~ 'b')[-3:] }} {{ ns.x[-3:]"
	got, err := render(t.Context(), repeated("''", "ns.x + '0123456789'", 50_000, result), nil)
	require.NoError(t, err)
	assert.Equal(t, "500000 89a 89b 789", got)
}

func TestCancellingStopsAFilterMidway(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stop := function(func(*run, arguments) Value {
		cancel()
		return nil
	})
	const source = "{% set n = range(99999) %}{{ n | select('in', stop() or n) }}"
	_, err := render(ctx, source, map[string]Value{"stop": stop})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestANamespaceMayContainItself(t *testing.T) {
	const source = "{% set ns = namespace() %}{% set ns.x = [ns] %}{{ ns == ns.x[0] }} {{ ns.x }}"
	got, err := render(t.Context(), source, nil)
	require.NoError(t, err)
	assert.Equal(t, "True [<a namespace>]", got)
}
