//go:build models

package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat/internal/oracle"
)

func TestRealTemplatesAgainstJinja2(t *testing.T) {
	var jobs []oracle.Job
	var got []string
	for name := range realTemplates {
		source := realTemplate(t, name)
		f := testFormat(t, source)
		for _, c := range conversations(t) {
			variables := append([]byte(`{"add_generation_prompt": true, `), c[1:]...)
			jobs = append(jobs, oracle.Job{Template: source, Variables: variables})
			got = append(got, renderConversation(t, f, c))
		}
	}
	for i, want := range oracle.Render(t, jobs) {
		require.NotNil(t, want, "%s", jobs[i].Variables)
		assert.Equal(t, *want, got[i])
	}
}
