package model_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"prism"
	"prism/model"
	"prism/sample"
)

// The examples run a tiny hybrid model with random weights, in which a byte is a token and replies are noise.
const (
	modelPath   = "../testdata/models/qwen35-rotated.PQ2_0.gguf"
	adapterPath = "../testdata/models/qwen35-rotated.lora.gguf"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// fed returns a session that has read a text. Closing its model closes it.
func fed(m *model.Model, text string) *model.Session {
	s := must(m.NewSession(model.SessionOptions{NoReuse: true}))
	check(s.Feed(ctx, m.Tokenizer().Encode(text)...))
	return s
}

func sameLogits(a, b *model.Session) bool {
	return slices.Equal(must(a.Logits(ctx)), must(b.Logits(ctx)))
}

// reply generates 24 tokens greedily.
func reply(s *model.Session, prompt []int32) (tokens []int32) {
	request := model.Request{Prompt: prompt, MaxTokens: 24, IgnoreEnd: true, Sampling: &sample.Options{}}
	for piece, err := range s.Generate(ctx, request) {
		check(err)
		tokens = append(tokens, piece.Token)
	}
	return tokens
}

func Example() {
	m, err := model.Open(ctx, modelPath, model.Options{})
	check(err)
	defer m.Close()
	s, err := m.NewSession(model.SessionOptions{})
	check(err)
	defer s.Close()

	sampling := m.Info().Sampling(false)
	sampling.Grammar = sample.Text("Paris") // a trained model needs no such help
	prompt := m.Tokenizer().Encode("The capital of France is ")
	for piece, err := range s.Generate(ctx, model.Request{Prompt: prompt, Sampling: &sampling}) {
		check(err)
		fmt.Print(piece.Text)
	}
	// Output: Paris
}

func ExampleSession_Generate_rollback() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()
	s := fed(m, "abc")

	for _, keep := range []bool{false, true} {
		request := model.Request{Append: true, IgnoreEnd: true, KeepPartial: keep}
		for piece, err := range s.Generate(ctx, request) {
			check(err)
			if piece.Usage.GeneratedTokens == 4 {
				break
			}
		}
		fmt.Println(s.Len(), sameLogits(s, fed(m, "abc")))
	}
	// Output:
	// 3 true
	// 7 false
}

func ExampleSession_Generate_together() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()

	var replies [4][]int32
	var group sync.WaitGroup
	for i := range replies {
		group.Go(func() { replies[i] = reply(fed(m, ""), []int32{int32(i)}) })
	}
	group.Wait()
	fmt.Println(slices.Equal(replies[2], reply(fed(m, ""), []int32{2})))
	// Output: true
}

func ExampleSession_Generate_speculation() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()

	prompt := m.Tokenizer().Encode("tick tock tick tock tick")
	speculating := must(m.NewSession(model.SessionOptions{}))
	plain := must(m.NewSession(model.SessionOptions{NoSpeculation: true}))
	fmt.Println(slices.Equal(reply(speculating, prompt), reply(plain, prompt)))
	// Output: true
}

func ExampleSession_Prefill_prefixReuse() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()

	system := m.Tokenizer().Encode("Talk kindly.")
	for _, question := range []string{"Why?", "How?"} {
		s := must(m.NewSession(model.SessionOptions{}))
		prompt := slices.Concat(system, m.Tokenizer().Encode(question))
		usage := must(s.Prefill(ctx, model.Request{Prompt: prompt, Boundaries: []int{len(system)}}))
		fmt.Println("system prompt reused:", usage.CachedTokens == len(system))
		check(s.Close())
	}
	// Output:
	// system prompt reused: false
	// system prompt reused: true
}

func ExampleSession_Checkpoint() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()
	s := fed(m, "abc")

	checkpoint := must(s.Checkpoint())
	defer checkpoint.Close()
	check(s.Feed(ctx, 'x', 'y'))
	check(s.Restore(checkpoint))
	fmt.Println(sameLogits(s, fed(m, "abc")))
	// Output: true
}

func ExampleSession_Rewind() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()
	s := fed(m, "abcdef")

	check(s.Rewind(2))
	fmt.Println(sameLogits(s, fed(m, "ab")))
	fmt.Println(s.Rewind(3))
	// Output:
	// true
	// invalid argument: cannot rewind a session of 2 tokens to 3
}

func ExampleSession_Save() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()
	folder := must(os.MkdirTemp("", "prism"))
	defer os.RemoveAll(folder)

	path := filepath.Join(folder, "session")
	s := fed(m, "")
	check(fed(m, "abc").Save(ctx, path))
	check(s.Load(ctx, path))
	fmt.Println(sameLogits(s, fed(m, "abc")))
	fmt.Println(errors.Is(s.Load(ctx, modelPath), model.ErrDamaged))
	// Output:
	// true
	// true
}

func ExampleSession_SetAdapters() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()
	adapter := must(m.OpenAdapter(adapterPath))
	s := fed(m, "abc")

	for _, scale := range []float32{1, 0} {
		check(s.SetAdapters(model.ScaledAdapter{Adapter: adapter, Scale: scale}))
		fmt.Println("as without an adapter:", sameLogits(s, fed(m, "abc")))
	}
	// Output:
	// as without an adapter: false
	// as without an adapter: true
}

func ExampleSession_Evaluate_layers() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()
	front := must(m.NewSession(model.SessionOptions{Layers: &model.LayerRange{From: 0, To: 2}}))
	back := must(m.NewSession(model.SessionOptions{Layers: &model.LayerRange{From: 2, To: m.Info().Layers}}))

	var rows []float32
	for output, err := range front.Evaluate(ctx, model.Pass{Tokens: m.Tokenizer().Encode("abc")}) {
		check(err)
		rows = append(rows, output.Hidden...)
	}
	for _, err := range back.Evaluate(ctx, model.Pass{Rows: rows}) {
		check(err)
	}
	fmt.Println(sameLogits(back, fed(m, "abc")))
	// Output: true
}

func ExampleOptions_eightBitCache() {
	half := must(model.Inspect(modelPath, model.Options{KV: prism.CacheF16}))
	eightBit := must(model.Inspect(modelPath, model.Options{KV: prism.CacheQ8}))
	fmt.Println(half.TokenBytes, "and", eightBit.TokenBytes, "bytes a token")
	// Output: 1024 and 544 bytes a token
}

func ExampleContextError() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()
	s := must(m.NewSession(model.SessionOptions{Context: 2}))

	if full, ok := errors.AsType[*model.ContextError](s.Feed(ctx, 1, 2, 3)); ok {
		fmt.Println(full.Needed-full.Context, "too many")
	}
	// Output: 1 too many
}

func ExampleMemoryError() {
	_, err := model.Open(ctx, modelPath, model.Options{MemoryBytes: 1e6})
	if short, ok := errors.AsType[*model.MemoryError](err); ok {
		fmt.Println(short.What, "does not fit in", short.Available, "bytes")
	}
	// Output: the model does not fit in 1000000 bytes
}

func ExampleScope() {
	m := must(model.Open(ctx, modelPath, model.Options{}))
	defer m.Close()

	prompt := m.Tokenizer().Encode("My PIN is 4711.")
	for _, user := range []string{"first", "second", "first"} {
		s := must(m.NewSession(model.SessionOptions{Scope: model.Scope{Name: user}}))
		usage := must(s.Prefill(ctx, model.Request{Prompt: prompt}))
		fmt.Println(user, "user reused the prompt:", usage.CachedTokens > 0)
		check(s.Close())
	}
	// Output:
	// first user reused the prompt: false
	// second user reused the prompt: false
	// first user reused the prompt: true
}
