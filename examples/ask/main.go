// Command ask answers a question from a folder of .txt and .md files. It finds passages by their vectors,
// keeps the best of those with a reranker, and gives them to a chat model.
//
//	go run ./examples/ask bonsai-1.7b docs "How do I give the server a key?"
package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"slices"
	"strings"

	"prism/chat"
	"prism/hub"
	"prism/model"
	"prism/sample"
)

const (
	embedder = "sentence-transformers/all-MiniLM-L6-v2"
	reranker = "cross-encoder/ms-marco-MiniLM-L6-v2"

	passageWords = 100
	candidates   = 20 // passages that the reranker reads
	sources      = 3  // passages that the chat model reads
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: ask MODEL FOLDER QUESTION")
	}
	reply, err := ask(context.Background(), os.Args[1], os.Args[2], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply)
}

func ask(ctx context.Context, chatModel, folder, question string) (string, error) {
	passages, err := readPassages(folder)
	if err != nil {
		return "", fmt.Errorf("%s: %w", folder, err)
	}
	if len(passages) == 0 {
		return "", fmt.Errorf("%s has no text in .txt or .md files", folder)
	}
	passages, err = nearest(ctx, question, passages)
	if err != nil {
		return "", err
	}
	passages, err = best(ctx, question, passages)
	if err != nil {
		return "", err
	}
	return answer(ctx, chatModel, question, passages)
}

// readPassages cuts the files into runs of words, each after its file's name.
func readPassages(folder string) (passages []string, err error) {
	files := os.DirFS(folder)
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains([]string{".txt", ".md"}, path.Ext(name)) {
			return err
		}
		text, err := fs.ReadFile(files, name)
		for words := range slices.Chunk(strings.Fields(string(text)), passageWords) {
			passages = append(passages, name+": "+strings.Join(words, " "))
		}
		return err
	})
	return passages, err
}

// nearest returns the passages whose vectors are closest to the question's.
func nearest(ctx context.Context, question string, passages []string) ([]string, error) {
	m, err := open(ctx, embedder)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	result, err := m.Embed(ctx, append([]string{question}, passages...), model.EmbedOptions{Truncate: true})
	if err != nil {
		return nil, err
	}
	cosines := map[string]float32{}
	for i, passage := range passages {
		cosines[passage] = dot(result.Vectors[0], result.Vectors[1+i])
	}
	slices.SortFunc(passages, func(a, b string) int { return cmp.Compare(cosines[b], cosines[a]) })
	return passages[:min(candidates, len(passages))], nil
}

func dot(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// best returns the passages that answer the question best.
func best(ctx context.Context, question string, passages []string) (kept []string, err error) {
	m, err := open(ctx, reranker)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	ranking, err := m.Rerank(ctx, question, passages, model.RerankOptions{Truncate: true})
	for _, ranked := range ranking.Documents[:min(sources, len(ranking.Documents))] {
		kept = append(kept, passages[ranked.Index])
	}
	return kept, err
}

func answer(ctx context.Context, name, question string, passages []string) (string, error) {
	m, err := open(ctx, name)
	if err != nil {
		return "", err
	}
	defer m.Close()
	assistant, err := chat.New(m, model.SessionOptions{})
	if err != nil {
		return "", err
	}
	prompt := strings.Join(passages, "\n\n") + "\n\nAnswer from these passages: " + question
	greedy := chat.Options{MaxTokens: 300, Sampling: func(o *sample.Options) { o.Temperature = 0 }}
	done, err := chat.Collect(assistant.Reply(ctx, []chat.Message{chat.User(prompt)}, greedy))
	return done.Message.Content, err
}

func open(ctx context.Context, name string) (*model.Model, error) {
	file, err := hub.Resolve(ctx, name, hub.Options{})
	if err != nil {
		return nil, err
	}
	return model.Open(ctx, file, model.Options{})
}
