// Command generate continues a prompt with a GGUF model, greedily.
//
//	go run ./examples/generate MODEL.gguf "Once upon a time"
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"prism/model"
	"prism/sample"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: generate MODEL.gguf PROMPT")
	}
	if err := generate(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generate(ctx context.Context, path, prompt string) error {
	m, err := model.Open(ctx, path, model.Options{})
	if err != nil {
		return err
	}
	defer m.Close()
	session, err := m.NewSession(model.SessionOptions{})
	if err != nil {
		return err
	}
	defer session.Close()

	tokenizer := m.Tokenizer()
	request := model.Request{
		Prompt:    tokenizer.WithBOS(tokenizer.Encode(prompt)),
		MaxTokens: 32,
		Sampling:  &sample.Options{},
	}
	for piece, err := range session.Generate(ctx, request) {
		if err != nil {
			return err
		}
		fmt.Print(piece.Text)
	}
	fmt.Println()
	return nil
}
