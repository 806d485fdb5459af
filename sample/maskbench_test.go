package sample

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

var (
	maskBench      = flag.String("maskbench", "", "the folder maskbench/data of JSONSchemaBench")
	maskBenchFiles = flag.String("maskbench.files", "*.json", "a glob for the files to take from it")
)

func maskBenchPaths(t testing.TB) []string {
	if *maskBench == "" {
		t.Skip("-maskbench is not set")
	}
	paths, err := filepath.Glob(filepath.Join(*maskBench, *maskBenchFiles))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "the folder has no schemas")
	return paths
}

// benchCase is a schema with its instances, spaced as Python writes them.
type benchCase struct {
	schema         []byte
	valid, invalid []string
}

func readBenchCase(t testing.TB, path string) benchCase {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	parser := jsonvalue.Parser{MaxValues: len(data)}
	file, err := parser.Parse(data)
	require.NoError(t, err, path)
	c := benchCase{schema: []byte(file.Get("schema").String())}
	for _, test := range file.Get("tests").Children() {
		if test.Get("valid").IsBoolean(true) {
			c.valid = append(c.valid, test.Get("data").String())
		} else {
			c.invalid = append(c.invalid, test.Get("data").String())
		}
	}
	return c
}

// acceptedBytes returns the length of the longest prefix of text that the grammar can complete.
func acceptedBytes(g *Grammar, text string) int {
	position := g.automaton.Start()
	for i := range len(text) {
		g.automaton.Begin(position)
		position = g.automaton.Step(position, text[i])
		if position == grammar.Dead {
			return i
		}
	}
	return len(text)
}

// A schema passes if it compiles, takes all its valid instances and none of the invalid ones.
func TestMaskBench(t *testing.T) {
	paths := maskBenchPaths(t)
	var refused, tooStrict int
	for _, path := range paths {
		name := filepath.Base(path)
		c := readBenchCase(t, path)
		g, err := JSONSchema(c.schema)
		if err != nil {
			t.Logf("%s is refused: %v", name, err)
			refused++
			continue
		}
		for _, text := range c.invalid {
			if g.Matches(text) {
				t.Errorf("%s accepts the invalid %.300s", name, text)
			}
		}
		for _, text := range c.valid {
			if !g.Matches(text) {
				stop := acceptedBytes(g, text)
				t.Logf("%s stops a valid instance: %s⛔%.40s", name, text[max(stop-60, 0):stop], text[stop:])
				tooStrict++
				break
			}
		}
	}
	t.Logf("%d of %d pass; %d are refused, and %d stop a valid instance",
		len(paths)-refused-tooStrict, len(paths), refused, tooStrict)
}
