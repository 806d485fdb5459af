package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/gguf"
	"prism/tokenize"
)

type tokenizeCommand struct{ decode, literal, noBOS bool }

func init() {
	var c tokenizeCommand
	cmd := &cobra.Command{
		Use:   "tokenize MODEL",
		Short: "Turn standard input into a JSON array of token ids, or back",
		Example: `  echo -n 'Hello, world' | prism tokenize MODEL
  echo '[9707, 11]' | prism tokenize MODEL --decode`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVar(&c.decode, "decode", false, "read ids and print their text")
	cmd.Flags().BoolVar(&c.literal, "no-parse-special", false,
		"treat spellings such as <|im_end|> as plain text")
	cmd.Flags().BoolVar(&c.noBOS, "no-bos", false, "leave out the BOS token of a model that expects one")
	cmd.MarkFlagsMutuallyExclusive("decode", "no-parse-special")
	cmd.MarkFlagsMutuallyExclusive("decode", "no-bos")
	cmd.ValidArgsFunction = completeModel
	root.AddCommand(cmd)
}

func (c *tokenizeCommand) run(ctx context.Context, name string) error {
	tokenizer, err := openTokenizer(ctx, name)
	if err != nil {
		return err
	}
	if c.decode {
		return decodeInput(ctx, tokenizer)
	}
	text, err := readText(ctx, stdinPath)
	if err != nil {
		return err
	}
	encode := tokenizer.EncodeSpecial
	if c.literal {
		encode = tokenizer.Encode
	}
	ids := encode(text)
	if !c.noBOS {
		ids = tokenizer.WithBOS(ids)
	}
	return json.NewEncoder(os.Stdout).Encode(ids)
}

func decodeInput(ctx context.Context, tokenizer *tokenize.Tokenizer) error {
	ids, err := readTokens(ctx, stdinPath, tokenizer.Size())
	if err != nil {
		return err
	}
	_, err = io.WriteString(terminal.Guard(os.Stdout), tokenizer.DecodeSpecial(ids))
	return err
}

// openTokenizer reads a model's vocabulary and none of its weights.
func openTokenizer(ctx context.Context, name string) (*tokenize.Tokenizer, error) {
	path, err := resolveModel(ctx, name)
	if err != nil {
		return nil, err
	}
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	tokenizer, err := tokenize.New(file.Metadata)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tokenizer, nil
}
