package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/internal/measure"
	"prism/model"
)

// Values of --against that are not models.
const (
	againstExact = "exact"
	againstNone  = "none"
)

type perplexityCommand struct {
	model        modelFlags
	texts        []string
	against      string
	size, chunks int
	json         bool
}

func init() {
	var c perplexityCommand
	cmd := &cobra.Command{
		Use:   "perplexity MODEL --text FILE",
		Short: "Measure perplexity, and the KL divergence from exact arithmetic or another model",
		Args:  arguments(1, 1),
		RunE:  func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&c.texts, "text", "f", nil,
		"text `FILE` to score; - is standard input; several are joined")
	flags.StringVar(&c.against, "against", againstExact,
		"reference, run with --exact: another `MODEL`, exact for this one, or none")
	flags.IntVarP(&c.size, "ctx-size", "c", 512, "tokens in a chunk, whose second half is scored")
	flags.IntVar(&c.chunks, "chunks", 0, "score only this many chunks (default: all)")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	_ = cmd.MarkFlagRequired("text")
	c.model.register(cmd)
	c.model.registerSession(cmd)
	root.AddCommand(cmd)
}

func (c *perplexityCommand) run(ctx context.Context, name string) error {
	if c.chunks < 0 {
		return errors.New("--chunks must not be negative")
	}
	text, err := readProse(ctx, c.texts...)
	if err != nil {
		return err
	}
	c.model.session.NoReuse = true
	c.model.options.NoMTP = true
	m, session, err := c.model.openSession(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	chunks, err := measure.Chunks(m.Tokenizer(), text, c.size)
	if err != nil {
		return err
	}
	if c.chunks > 0 {
		chunks = chunks[:min(c.chunks, len(chunks))]
	}
	// With --exact and no cheaper cache, the reference would be this same session again.
	isExact := c.model.options == c.exact()
	if c.against == againstNone || (c.against == againstExact && isExact) {
		return c.measure(ctx, session, nil, chunks)
	}
	other, reference, err := c.openReference(ctx, name, m.Info())
	if err != nil {
		return err
	}
	defer func() { _ = other.Close() }()
	if err := measure.CheckVocabularies(m, other); err != nil {
		return err
	}
	return c.measure(ctx, session, reference, chunks)
}

func (c *perplexityCommand) exact() model.Options {
	own := c.model.options
	return model.Options{Exact: true, NoMTP: true, Threads: own.Threads, MemoryBytes: own.MemoryBytes}
}

func (c *perplexityCommand) openReference(
	ctx context.Context, name string, subject model.Info,
) (*model.Model, *model.Session, error) {
	flags := modelFlags{options: c.exact(), session: model.SessionOptions{NoReuse: true}}
	subjectBytes := subject.WeightBytes + subject.WorkBytes + subject.SessionBytes +
		subject.TokenBytes*int64(c.size)
	if flags.options.MemoryBytes > 0 { // the bound is on both models together
		flags.options.MemoryBytes = max(flags.options.MemoryBytes-subjectBytes, 1)
	}
	if c.against == againstExact {
		flags.adapters = c.model.adapters
	} else {
		name = c.against
	}
	m, session, err := flags.openSession(ctx, name)
	if refusal, tooLarge := errors.AsType[*model.MemoryError](err); tooLarge {
		if refusal.Total > 0 {
			refusal.Total += subjectBytes
		}
		err = fmt.Errorf("the reference: %w; --against none does without it", err)
	}
	return m, session, err
}

func (c *perplexityCommand) measure(
	ctx context.Context, session, reference *model.Session, chunks [][]int32,
) error {
	progress := terminal.NewProgress(os.Stderr)
	result, err := measure.Perplexity(ctx, session, reference, chunks, func(done, total int) {
		progress.Count("scoring chunks", done, total)
	})
	progress.Clear()
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(result)
	}
	var r report
	r.add("scored", "%d tokens in %s", result.Scored, english.Plural(result.Chunks, "chunk", ""))
	r.add("perplexity", "%.4f", result.Perplexity)
	if result.Comparison != nil {
		r.add("reference", "%.4f (%s)", result.ReferencePerplexity, c.against)
		r.add("KL", "%.6f mean, %.6f at most", result.MeanKL, result.MaxKL)
		r.add("top token", "the same at %.2f%% of positions", 100*result.Agreement)
	}
	return r.print()
}
