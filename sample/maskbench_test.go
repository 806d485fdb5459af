package sample

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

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

// BenchmarkMaskBench times each token of the valid instances of a seeded sample of the schemas, with Qwen3's
// vocabulary. "mask" lists all the tokens that may come next; "sample" chooses one with the default options.
func BenchmarkMaskBench(b *testing.B) {
	const sampleSize = 300
	paths := maskBenchPaths(b)
	seeded(1).Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	tokenizer, vocabulary := qwen(b)
	vocabulary.trie()
	logits := randomLogits(seeded(1), vocabulary.size)
	steps := map[string]func(s *Sampler, id int32){
		"mask": func(s *Sampler, id int32) {
			automaton := s.state.options.Grammar.automaton
			automaton.Begin(s.state.position)
			allowed := s.masks.get(automaton, vocabulary, s.state.position, math.MaxInt).tokens.has(id)
			s.followGrammar(id)
			require.True(b, allowed)
		},
		"sample": func(s *Sampler, id int32) {
			logits[id] += 40
			chosen, err := s.Sample(logits)
			logits[id] -= 40
			require.True(b, err == nil && chosen == id)
		},
	}
	for _, name := range []string{"mask", "sample"} {
		b.Run(name, func(b *testing.B) {
			var times []time.Duration
			s := New(vocabulary)
			for b.Loop() {
				for _, path := range paths[:min(sampleSize, len(paths))] {
					c := readBenchCase(b, path)
					judge, err := JSONSchema(c.schema)
					if err != nil {
						continue
					}
					options := Defaults()
					options.Grammar = &Grammar{expr: judge.expr} // one that has learnt nothing yet
					for _, text := range c.valid {
						if !judge.Matches(text) {
							continue
						}
						require.NoError(b, s.Start(options, nil))
						for _, id := range tokenizer.EncodeRanges(text, nil) {
							start := time.Now()
							steps[name](s, id)
							times = append(times, time.Since(start))
						}
					}
				}
			}
			reportPercentiles(b, times)
		})
	}
}

func reportPercentiles(b *testing.B, times []time.Duration) {
	require.NotEmpty(b, times)
	slices.Sort(times)
	b.ReportMetric(float64(len(times)/b.N), "tokens")
	for _, percent := range []float64{50, 90, 99, 99.9} {
		taken := times[int(percent/100*float64(len(times)))]
		b.ReportMetric(taken.Seconds()*1e6, fmt.Sprint("µs-p", percent))
	}
}
