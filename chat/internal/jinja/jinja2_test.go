//go:build models

package jinja

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat/internal/oracle"
)

func TestWantedResultsAreJinja2s(t *testing.T) {
	variables := readTestdata(t, "variables.json")
	var jobs []oracle.Job
	var want []*string
	for _, cases := range renderings(t) {
		for _, c := range cases {
			jobs = append(jobs, oracle.Job{Template: c.Template, Variables: variables})
			want = append(want, &c.Text)
		}
	}
	for source := range mistakes {
		jobs = append(jobs, oracle.Job{Template: source, Variables: variables})
		want = append(want, nil)
	}
	for i, text := range oracle.Render(t, jobs) {
		assert.Equal(t, text, want[i], jobs[i].Template)
	}
}

// promptVariables returns each conversation of the testdata, with and without tools, under several settings.
func promptVariables(t *testing.T) []json.RawMessage {
	var conversations, all []json.RawMessage
	require.NoError(t, json.Unmarshal(readTestdata(t, "conversations.json"), &conversations))
	var tools []json.RawMessage
	require.NoError(t, json.Unmarshal(readTestdata(t, "tools.json"), &tools))
	toolSets := []string{
		`"documents": null`,
		`"tools": null`,
		fmt.Sprintf(`"tools": [%s]`, tools[0]),
		fmt.Sprintf(`"tools": %s`, readTestdata(t, "tools.json")),
	}
	settings := []string{
		`"add_generation_prompt": true`,
		`"add_generation_prompt": true, "enable_thinking": false, "thinking": false`,
		`"add_generation_prompt": false, "enable_thinking": true, "thinking": true, "thinking_budget": 600,
			"reasoning_effort": "medium", "functions": "[]", "datetime": "today"`,
	}
	for _, messages := range conversations {
		for _, toolSet := range toolSets {
			for _, setting := range settings {
				const format = `{"bos_token": "<s>", "eos_token": "</s>", "messages": %s, %s, %s}`
				all = append(all, fmt.Appendf(nil, format, messages, toolSet, setting))
			}
		}
	}
	return all
}

func TestRealTemplatesRenderAsInJinja2(t *testing.T) {
	// The two renderings may fall on either side of midnight.
	fixedClock := "{% macro strftime_now(format) %}{{ format }}{% endmacro -%}"
	templates := corpusTemplates(t)
	names := slices.Sorted(maps.Keys(templates))
	cases := promptVariables(t)
	var jobs []oracle.Job
	for _, name := range names {
		for _, variables := range cases {
			jobs = append(jobs, oracle.Job{Template: fixedClock + templates[name], Variables: variables})
		}
	}
	texts := oracle.Render(t, jobs)
	for i, name := range names {
		t.Run(name, func(t *testing.T) {
			compiled, err := Compile(fixedClock + templates[name])
			require.NoError(t, err)
			rendered := 0
			for j, variables := range cases {
				got, err := compiled.Render(t.Context(), variablesOf(t, variables))
				want := texts[i*len(cases)+j]
				if want == nil {
					require.Error(t, err, "%s", variables)
					continue
				}
				require.NoError(t, err, "%s", variables)
				require.Equal(t, *want, got, "%s", variables)
				rendered++
			}
			t.Logf("%d texts agree, and %d refusals", rendered, len(cases)-rendered)
		})
	}
}

var (
	operands = strings.Fields(`0 1 2 -3 2.5 true false none missing '' 'a' 'aXb' 'b,a,' '12' padded text
		[] [2,1,2] ['b','A'] (1,'a') {} {'a':1} people people[0] object.a`)
	// In a form, each @ stands for an expression.
	forms = []string{
		"@ + @", "@ - @", "@ * @", "@ / @", "@ // @", "@ ~ @", "@ == @", "@ < @", "@ >= @", "@ in @",
		"@ or @", "@ and @", "not @", "-@", "@ if @ else @", "@ if @",
		"@[@]", "@[@:@]", "@[::@]", "@.name", "[@, @]", "{'k': @}",
		"@|length", "@|list", "@|string", "@|trim", "@|tojson", "@|first", "@|last", "@|upper", "@|title",
		"@|capitalize", "@|int", "@|float", "@|abs", "@|round", "@|sort", "@|max", "@|sum", "@|join(@)",
		"@|unique|list", "@|reverse|list", "@|select|list", "@|reject('eq', @)|list", "@|map('string')|list",
		"@|items|list", "@|dictsort", "@|default(@, @)", "@|replace(@, @)", "@|indent(@)",
		"@.split(@)", "@.rsplit(@, 1)", "@.strip(@)", "@.get(@)", "@.find(@)", "@.startswith(@)",
		"@ is string", "@ is number", "@ is iterable", "@ is sequence", "@ is odd", "@ is lower",
	}
)

func randomExpression(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(4) == 0 {
		// Jinja2 folds constants while it compiles, by slightly different rules.
		return "missing or " + operands[random.IntN(len(operands))]
	}
	form := forms[random.IntN(len(forms))]
	for strings.Contains(form, "@") {
		form = strings.Replace(form, "@", "("+randomExpression(random, depth-1)+")", 1)
	}
	return form
}

// Where Jinja2 fails on such nonsense we need not, since no template that was tried with it does the same.
func TestRandomExpressionsHaveJinja2sValues(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	data := readTestdata(t, "variables.json")
	jobs := make([]oracle.Job, 5000)
	for i := range jobs {
		jobs[i] = oracle.Job{Template: "{{ " + randomExpression(random, 2) + " }}", Variables: data}
	}
	variables := variablesOf(t, data)
	compared := 0
	for i, want := range oracle.Render(t, jobs) {
		got, err := render(t.Context(), jobs[i].Template, variables)
		if want != nil && assert.NoError(t, err, jobs[i].Template) {
			assert.Equal(t, *want, got, jobs[i].Template)
			compared++
		}
	}
	assert.Greater(t, compared, len(jobs)/3)
}
