package jinja

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// corpusTemplates returns the real templates under $PRISM_TEST_CORPUS and in $PRISM_TEST_TEMPLATES, which may
// name any folder of them, such as llama.cpp's models/templates.
func corpusTemplates(t testing.TB) (byName map[string]string) {
	var folders []string
	if corpus := os.Getenv("PRISM_TEST_CORPUS"); corpus != "" {
		folders = append(folders, filepath.Join(corpus, "templates"))
	}
	if folder := os.Getenv("PRISM_TEST_TEMPLATES"); folder != "" {
		folders = append(folders, folder)
	}
	if len(folders) == 0 {
		t.Skip("neither PRISM_TEST_CORPUS nor PRISM_TEST_TEMPLATES is set")
	}
	byName = map[string]string{}
	for _, folder := range folders {
		paths, err := filepath.Glob(filepath.Join(folder, "*.jinja"))
		require.NoError(t, err)
		require.NotEmpty(t, paths, "%s holds no .jinja file", folder)
		for _, path := range paths {
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			byName[filepath.Base(path)] = string(source)
		}
	}
	return byName
}

// agentConversation returns variables for 30 tools, and rounds of four messages and about 250 tokens.
func agentConversation(t testing.TB, rounds int) map[string]Value {
	words := strings.Repeat("one more word ", 20)
	round := fmt.Sprintf(`{"role": "user", "content": %[1]q},
		{"role": "assistant", "content": "", "tool_calls": [{"id": "call00001", "type": "function",
			"function": {"name": "weather", "arguments": {"zone": "north", "days": 2}}}]},
		{"role": "tool", "content": %[1]q, "name": "weather", "tool_call_id": "call00001"},
		{"role": "assistant", "content": %[1]q},`, words)
	variables := variablesOf(t, fmt.Appendf(nil,
		`{"add_generation_prompt": true, "bos_token": "<s>", "eos_token": "</s>", "tools": %s,
		"messages": [%s {"role": "user", "content": "Go on."}]}`,
		readTestdata(t, "tools.json"), strings.Repeat(round, rounds)))
	variables["tools"] = slices.Repeat(variables["tools"].([]Value), 10)
	return variables
}

func TestRealTemplatesStayWithinTheLimits(t *testing.T) {
	short := agentConversation(t, 1)
	long := agentConversation(t, 250)
	for name, source := range corpusTemplates(t) {
		compiled, err := Compile(source)
		require.NoError(t, err, name)
		if _, err := compiled.Render(t.Context(), short); err != nil {
			continue // Some refuse these tools, as they do in Jinja2.
		}
		_, err = compiled.Render(t.Context(), long)
		assert.NoError(t, err, name)
	}
}

func BenchmarkRender(b *testing.B) {
	variables := agentConversation(b, 100)
	for name, source := range corpusTemplates(b) {
		compiled, err := Compile(source)
		require.NoError(b, err)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := compiled.Render(b.Context(), variables); err != nil {
					b.Skip(err)
				}
			}
		})
	}
}
