package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDraftsAreCounted(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	// Every token is an "a", so the first step drafts from the history, before any timing can count.
	_, text := s.call(completionsPath, object{
		"prompt": strings.Repeat(
			"a",
			20,
		), "max_tokens": 10, "temperature": 0, "logit_bias": object{"97": 100},
	})
	var reply struct {
		Timings map[string]float64
		Usage   struct {
			Details map[string]float64 `json:"completion_tokens_details"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(text), &reply))
	drafted, accepted := reply.Timings["draft_n"], reply.Timings["draft_n_accepted"]
	assert.Positive(t, accepted, text)
	assert.Equal(t, accepted, reply.Usage.Details["accepted_prediction_tokens"])
	assert.Equal(t, drafted-accepted, reply.Usage.Details["rejected_prediction_tokens"])

	_, metrics := s.call("/metrics", nil)
	assert.Contains(t, metrics, fmt.Sprintln("prism_drafted_tokens_total", drafted))
	assert.Contains(t, metrics, fmt.Sprintln("prism_accepted_tokens_total", accepted))
}
