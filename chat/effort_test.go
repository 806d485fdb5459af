package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/chattest"
	"prism/model"
)

// threeLevels knows the efforts that the template of Bonsai 2 27B does.
const threeLevels = `{% set level = reasoning_effort | default('xhigh') %}
{{- raise_exception('unknown') if level not in ('low', 'medium', 'xhigh') }}{{ level }}`

func TestBonsai2GetsMediumForLowEffort(t *testing.T) {
	m := chattest.Rotated(t, gguf.Metadata{"tokenizer.chat_template": threeLevels})
	a := assistant(t, m, model.SessionOptions{})
	for effort, want := range map[Effort]string{
		EffortMinimal: "medium", EffortLow: "medium", EffortMedium: "medium",
		EffortHigh: "xhigh", "": "xhigh",
	} {
		assert.Equal(t, want, rendered(t, a.format, []Message{User("")}, Options{Effort: effort}), effort)
	}
}

func TestWithThinkingOffBonsai2DoesNotSampleWithItsFilesThinkingValues(t *testing.T) {
	// Only the first of these templates shows in the prompt that thinking is off.
	for _, template := range []string{chattest.Thinking, chattest.Plain} {
		metadata := gguf.Metadata{"tokenizer.chat_template": template, "general.sampling.temp": float32(1)}
		m := chattest.Rotated(t, metadata)
		a := assistant(t, m, model.SessionOptions{})
		temperature := func(o Options) float64 {
			request, err := a.Prepare(t.Context(), []Message{User("hi")}, o)
			require.NoError(t, err)
			return request.generation.Sampling.Temperature
		}
		assert.InDelta(t, 1, temperature(Options{}), 1e-6)
		assert.InDelta(t, 0.7, temperature(Options{Thinking: ThinkingOff}), 1e-6)
		assert.InDelta(t, 0.7, temperature(Options{Effort: EffortNone}), 1e-6)
	}
}

func TestEffortIsTheNearestThatTheTemplateKnows(t *testing.T) {
	levels := []Effort{"", "none", "minimal", "low", "medium", "high", "xhigh"}
	for source, want := range map[string][]string{
		threeLevels: {"xhigh", "xhigh", "low", "low", "medium", "xhigh", "xhigh"},

		"{{ 'more' if reasoning_effort == 'high' }}": {"", "", "more", "more", "more", "more", "more"},

		"{{ reasoning_effort }}": {"", "none", "minimal", "low", "medium", "high", "xhigh"},
		"{{ enable_thinking }}":  {"", "False", "True", "True", "True", "True", "True"},
	} {
		f := testFormat(t, source)
		for i, level := range levels {
			got := rendered(t, f, []Message{User("")}, Options{Effort: level})
			assert.Equal(t, want[i], got, "%s with %q", source, level)
		}
	}
}
