package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/gguf"
	"prism/internal/npy"
	"prism/model"
)

type embedCommand struct {
	model                 modelFlags
	options               model.EmbedOptions
	input, output, prefix string
}

func init() {
	var c embedCommand
	cmd := &cobra.Command{
		Use:   "embed MODEL",
		Short: "Turn each line of text into a vector",
		Example: `  echo 'Hello, world!' | prism embed sentence-transformers/all-MiniLM-L6-v2
  prism embed intfloat/e5-small-v2 --prefix 'passage: ' -f texts.txt -o vectors.npy`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.input, "file", "f", stdinPath, "`FILE` with a text on each line; - is standard input")
	flags.StringVarP(&c.output, "output", "o", "",
		"`FILE` to write: a NumPy matrix if it ends in .npy, else JSON lines (default: standard output)")
	flags.StringVar(&c.prefix, "prefix", "", "`TEXT` to put before each line, such as 'query: '")
	flags.BoolVar(&c.options.Truncate, "truncate", false, "cut a text that is too long, instead of failing")
	flags.IntVar(&c.options.Dimensions, "dimensions", 0, "keep only the first `N` values of each vector")
	flags.IntVarP(&c.options.MaxTokens, "ctx-size", "c", 0,
		"most tokens in a text (default: what the model's makers advise)")
	c.model.register(cmd)
	root.AddCommand(cmd)
}

func (c *embedCommand) run(ctx context.Context, name string) error {
	if err := requireUTF8("--prefix", c.prefix); err != nil {
		return err
	}
	path, err := resolveModel(ctx, name)
	if err != nil {
		return err
	}
	if err := protectInputs(c.output, append(gguf.PartNames(path), c.input)); err != nil {
		return err
	}
	m, err := c.model.open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if err := m.Info().Require(model.ForEmbedding); err != nil { // before waiting for someone to type
		return err
	}
	texts, err := c.readLines(ctx)
	if err != nil {
		return err
	}
	return writeOutput(cmp.Or(c.output, "-"), func(w io.Writer) error { return c.write(ctx, w, m, texts) })
}

// readLines keeps the blank lines before the last text, so that vectors have the numbers of their lines.
func (c *embedCommand) readLines(ctx context.Context) ([]string, error) {
	text, err := readProse(ctx, c.input)
	if err != nil {
		return nil, err
	}
	if text == "" {
		return nil, fmt.Errorf("%s holds no text", fileName(c.input))
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = c.prefix + strings.TrimRight(line, " \t")
	}
	return lines, nil
}

func (c *embedCommand) write(ctx context.Context, w io.Writer, m *model.Model, texts []string) error {
	buffered := bufio.NewWriter(w)
	writeVector, err := c.vectorWriter(buffered, len(texts), cmp.Or(c.options.Dimensions, m.Info().Width))
	if err != nil {
		return err
	}
	progress := terminal.NewProgress(os.Stderr)
	defer progress.Clear()
	shown := w == os.Stdout && terminal.Is(os.Stdout) // the vectors themselves then show the progress
	c.options.Deliver = func(index int, vector []float32) error {
		if !shown {
			progress.Count("embedding", index+1, len(texts))
		}
		return writeVector(index, vector)
	}
	result, err := m.Embed(ctx, texts, c.options)
	if long, ok := errors.AsType[*model.TextLengthError](err); ok {
		return fmt.Errorf("line %d of %s %s; split it, or cut it with --truncate",
			long.Index+1, fileName(c.input), long.Excess())
	}
	if err != nil {
		return err
	}
	progress.Clear()
	if result.Truncated > 0 {
		fmt.Fprintf(os.Stderr, "cut %d of %d lines\n", result.Truncated, len(texts))
	}
	return buffered.Flush()
}

// vectorWriter begins the output in the format that its name asks for.
func (c *embedCommand) vectorWriter(w io.Writer, count, width int) (func(int, []float32) error, error) {
	if strings.EqualFold(filepath.Ext(c.output), ".npy") {
		matrix, err := npy.NewWriter(w, count, width)
		return func(_ int, vector []float32) error { return matrix.WriteRow(vector) }, err
	}
	type line struct {
		Index     int       `json:"index"`
		Embedding []float32 `json:"embedding"`
	}
	encoder := json.NewEncoder(w)
	return func(index int, vector []float32) error {
		return encoder.Encode(line{Index: index, Embedding: vector})
	}, nil
}
