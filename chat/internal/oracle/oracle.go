// Package oracle lets tests render templates with Python's Jinja2.
package oracle

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed render.py
var script string

// Job is a template and a JSON object of its variables.
type Job struct {
	Template  string          `json:"template"`
	Variables json.RawMessage `json:"variables"`
}

// Render returns each job's text, or nil where Jinja2 fails. It skips the test without $PRISM_TEST_PYTHON.
func Render(t *testing.T, jobs []Job) []*string {
	t.Helper()
	python := os.Getenv("PRISM_TEST_PYTHON")
	if python == "" {
		t.Skip("PRISM_TEST_PYTHON is not set")
	}
	input, err := json.Marshal(jobs)
	require.NoError(t, err)
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), python, "-c", script)
	command.Stdin = bytes.NewReader(input)
	command.Stderr = &stderr
	output, err := command.Output()
	require.NoError(t, err, stderr.String())
	var texts []*string
	require.NoError(t, json.Unmarshal(output, &texts))
	return texts
}
