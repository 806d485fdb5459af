//go:build models

package template

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"prism/chat/internal/oracle"
)

func TestWantedTextsAreJinja2s(t *testing.T) {
	var jobs []oracle.Job
	for _, c := range renderings {
		jobs = append(jobs, oracle.Job{Template: c.source, Variables: []byte(variables)})
	}
	for i, text := range oracle.Render(t, jobs) {
		if assert.NotNil(t, text, renderings[i].source) {
			assert.Equal(t, *text, renderings[i].want, renderings[i].source)
		}
	}
}
