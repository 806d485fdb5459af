package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"prism/chat"
	"prism/cmd/prism/internal/console"
	"prism/cmd/prism/internal/terminal"
	"prism/sample"
)

type runCommand struct {
	model           modelFlags
	reply           replyFlags
	prompt          console.Prompt
	file, cache     string
	schema, grammar string
	quiet, endless  bool
}

func init() {
	var c runCommand
	cmd := &cobra.Command{
		Use:   "run MODEL [PROMPT]",
		Short: "Answer a prompt, or chat",
		Long: `Answer a prompt, or chat if there is none and the input is a terminal.

Piped text comes before PROMPT. The answer goes to standard output; reasoning,
progress and timings go to standard error.`,
		Example: `  prism run bonsai-8b
  prism run bonsai-8b "What is the capital of France?"
  git diff | prism run bonsai-8b "Describe this change."`,
		Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.prompt.Question = strings.Join(args[1:], " ")
			return c.run(cmd.Context(), args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.prompt.System, "system", "", "system prompt")
	flags.StringVarP(&c.file, "file", "f", "", "read text from `FILE` instead of standard input")
	flags.BoolVar(&c.prompt.Raw, "raw", false, "continue the text as it is, without the chat template")
	flags.StringVarP(&c.schema, "json-schema", "j", "", "confine the answer to a JSON `SCHEMA`, given inline or as a file")
	flags.StringVar(&c.grammar, "grammar", "", "confine the answer to a GBNF `GRAMMAR`, given inline or as a file")
	flags.StringArrayVar(&c.reply.reply.Stop, "stop", nil, "end the answer before this `TEXT`; may be repeated")
	flags.StringVar(&c.cache, "prompt-cache", "", "keep the prompt's state in `FILE`, so that the next run need not read it again")
	flags.BoolVar(&c.endless, "ignore-eos", false, "never choose a token that ends the reply")
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "print no reasoning and no timings")
	c.reply.register(cmd)
	c.model.registerGeneration(cmd)
	root.AddCommand(cmd)
}

func (c *runCommand) run(ctx context.Context, name string) error {
	options, err := c.reply.options()
	if err != nil {
		return err
	}
	if options.Grammar, err = c.constraint(ctx); err != nil {
		return err
	}
	interactive, err := c.readPrompt(ctx)
	if err != nil {
		return err
	}
	m, err := c.model.open(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if c.endless {
		c.reply.ban(m.Tokenizer().Ends())
	}
	runner := console.Runner{Model: m, Options: options, CacheFile: c.cache, Printer: console.NewPrinter(os.Stdout, os.Stderr)}
	runner.Printer.Quiet = c.quiet
	if runner.Sessions, err = c.model.sessionOptions(m); err != nil {
		return err
	}
	if interactive {
		err = runner.Chat(ctx, c.prompt.System)
	} else {
		err = runner.Answer(ctx, c.prompt)
	}
	if errors.Is(err, chat.ErrNoTemplate) {
		return fmt.Errorf("%w; use --raw", err)
	}
	return err
}

// readPrompt completes the prompt, and reports whether there is none because the user wants to chat.
func (c *runCommand) readPrompt(ctx context.Context) (interactive bool, err error) {
	if c.prompt.Raw && c.prompt.System != "" {
		return false, errors.New("--system needs the chat template, which --raw leaves out")
	}
	if c.file == "" && !terminal.Is(os.Stdin) {
		c.file = stdinPath
	}
	if c.file != "" {
		if c.prompt.Document, err = readText(ctx, c.file); err != nil {
			return false, err
		}
	}
	empty := c.prompt.Document == "" && c.prompt.Question == ""
	if empty && (c.file != "" || c.prompt.Raw) {
		return false, errors.New("the prompt is empty; give it after MODEL, or pipe it in")
	}
	return empty, nil
}

func (c *runCommand) constraint(ctx context.Context) (*sample.Grammar, error) {
	switch {
	case c.schema != "" && c.grammar != "":
		return nil, errors.New("give either --json-schema or --grammar")
	case c.schema != "":
		source, err := inlineOrFile(ctx, c.schema, "{")
		if err != nil {
			return nil, err
		}
		return sample.JSONSchema([]byte(source))
	case c.grammar != "":
		source, err := inlineOrFile(ctx, c.grammar, "::=")
		if err != nil {
			return nil, err
		}
		return sample.GBNF(source)
	}
	return nil, nil
}

// inlineOrFile returns a flag's value if it contains the sign of its language, and otherwise the file that it names.
func inlineOrFile(ctx context.Context, value, sign string) (string, error) {
	if strings.Contains(value, sign) {
		return value, nil
	}
	return readText(ctx, value)
}
