package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"prism/chat"
	"prism/cmd/prism/internal/console"
	"prism/cmd/prism/internal/terminal"
	"prism/model"
	"prism/sample"
)

// After reading standard input for a while, run says what it is waiting for.
const (
	pipePatience = 3 * time.Second
	pipeNotice   = "Waiting for the end of standard input. If it is not meant for prism, add </dev/null."
)

type runCommand struct {
	model  modelFlags
	reply  replyFlags
	vision visionFlags
	flags  *pflag.FlagSet

	systems, files, stops []string
	images                []string
	schema, grammar       string
	cache                 string
	raw, quiet, ignoreEnd bool
}

func init() {
	var c runCommand
	cmd := &cobra.Command{
		Use:   "run MODEL [PROMPT]",
		Short: "Answer a prompt, or chat",
		Long: `Answer a prompt, or chat if there is none and the input is a terminal.

Files and then piped text come before PROMPT. The answer goes to standard
output; reasoning, progress and timings go to standard error.`,
		Example: `  prism run bonsai-8b
  prism run bonsai-8b "What is the capital of France?"
  prism run bonsai-27b --image photo.jpg "What is this?"
  git diff | prism run bonsai-8b "Describe this change."`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 2 {
				return usageError(cmd, errors.New("PROMPT is one argument, so put its words in quotes"))
			}
			return c.run(cmd.Context(), args[0], strings.Join(args[1:], ""))
		},
	}
	flags := cmd.Flags()
	c.flags = flags
	flags.StringArrayVar(&c.systems, "system", nil, "`TEXT` of the system prompt; several are joined")
	flags.StringArrayVarP(&c.files, "file", "f", nil, "put the text of `FILE` before PROMPT; may be repeated")
	addImageFlag(cmd, &c.images, "before the text")
	flags.BoolVar(&c.raw, "raw", false, "continue the text as it is, without the chat template")
	flags.StringVarP(&c.schema, "json-schema", "j", "",
		"confine the answer to a JSON `SCHEMA`, given inline or as a file")
	flags.StringVar(&c.grammar, "grammar", "",
		"confine the answer to a GBNF `GRAMMAR`, given inline or as a file")
	flags.StringArrayVar(&c.stops, "stop", nil, "end the answer before this `TEXT`; may be repeated")
	flags.StringVar(&c.cache, "prompt-cache", "",
		"keep the prompt's state in `FILE`, so that the next run need not read it again")
	flags.BoolVar(&c.ignoreEnd, "ignore-eos", false, "never choose a token that ends the reply")
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "print no reasoning and no timings")
	c.reply.register(cmd)
	c.vision.register(cmd)
	c.model.registerGeneration(cmd)
	root.AddCommand(cmd)
}

func (c *runCommand) run(ctx context.Context, name, question string) error {
	// All that can be checked without the model comes first, since it may have to be downloaded.
	if err := c.checkFlags(question); err != nil {
		return err
	}
	options, err := c.options(ctx)
	if err != nil {
		return err
	}
	document, err := c.readDocument(ctx)
	if err != nil {
		return err
	}
	images, err := readImages(c.images)
	if err != nil {
		return err
	}
	prompt := console.Prompt{
		System:   console.Join(c.systems...),
		Images:   images,
		Document: document,
		Question: question,
		Raw:      c.raw,
	}
	if prompt.Empty() && !c.mayChat() {
		return errors.New("the prompt is empty; give it after MODEL, or pipe it in")
	}

	m, err := c.model.open(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	sessions, err := c.model.sessionOptions(m)
	if err != nil {
		return err
	}
	if c.ignoreEnd {
		options.Sampling = banning(m.Tokenizer().Ends(), options.Sampling)
	}
	runner := &console.Runner{
		Model:     m,
		Sessions:  sessions,
		Options:   options,
		Printer:   console.NewPrinter(os.Stdout, os.Stderr),
		CacheFile: c.cache,
	}
	runner.Printer.Quiet = c.quiet
	runner.EnableVision = func(ctx context.Context) error { return c.vision.require(ctx, m, name) }
	if len(images) > 0 || c.vision.projector != "" {
		if err := runner.EnableVision(ctx); err != nil {
			return err
		}
	}
	return c.withAdvice(c.respond(ctx, runner, prompt), m.Info())
}

// checkFlags refuses flags that cannot all be honoured.
func (c *runCommand) checkFlags(question string) error {
	hasSchema := c.flags.Changed("json-schema")
	hasGrammar := c.flags.Changed("grammar")
	switch {
	case hasSchema && hasGrammar:
		return errors.New("give either --json-schema or --grammar")
	case (hasSchema || hasGrammar) && c.schema+c.grammar == "": // as from an unset shell variable
		return errors.New("the schema or grammar is empty")
	case hasSchema && c.reply.wantsNoReply():
		return errors.New("-n 0 leaves no room for JSON")
	case hasSchema && c.ignoreEnd:
		return errors.New("JSON has an end, which --ignore-eos would forbid")
	case c.raw && console.Join(c.systems...) != "":
		return errors.New("--system needs the chat template, which --raw leaves out")
	case c.raw && len(c.images) > 0:
		return errors.New("--image needs the chat template, which --raw leaves out")
	case c.raw && (c.reply.asksForReasoning() || c.reply.budget > 0):
		return errors.New("reasoning needs the chat template, which --raw leaves out")
	case c.reply.asksForReasoning() && c.reply.forbidsReasoning():
		return errors.New("--think, --reasoning-effort and --reasoning-budget turn reasoning both on and off")
	}
	return cmp.Or(
		requireUTF8("PROMPT", question),
		requireUTF8("--system", c.systems...),
		requireUTF8("--stop", c.stops...),
		console.CheckCacheFile(c.cache),
		c.vision.check(),
	)
}

func (c *runCommand) options(ctx context.Context) (chat.Options, error) {
	options, err := c.reply.options()
	if err != nil {
		return options, err
	}
	options.Stop = c.stops
	options.Grammar, err = c.constraint(ctx)
	return options, err
}

func (c *runCommand) constraint(ctx context.Context) (*sample.Grammar, error) {
	switch {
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

// inlineOrFile returns a flag's value if it contains the sign of its language, and otherwise the file that
// it names.
func inlineOrFile(ctx context.Context, value, sign string) (string, error) {
	if strings.Contains(value, sign) {
		return value, nil
	}
	return readText(ctx, value)
}

// readDocument joins the files and then any piped text, which one of them may name to put it earlier.
func (c *runCommand) readDocument(ctx context.Context) (string, error) {
	paths := c.files
	if !terminal.Is(os.Stdin) && !slices.ContainsFunc(paths, isStdin) {
		paths = append(slices.Clone(paths), stdinPath)
		if !c.quiet { // a script may have handed down a pipe that nobody will close
			notice := time.AfterFunc(pipePatience, func() { fmt.Fprintln(os.Stderr, pipeNotice) })
			defer notice.Stop()
		}
	}
	texts, err := readTexts(ctx, paths...)
	if errors.Is(err, console.ErrImage) {
		return "", fmt.Errorf("%w; use --image", err)
	}
	if err != nil {
		return "", err
	}
	document := console.Join(texts...)
	if document == "" && len(c.files) > 0 { // the model would answer about a text that it never saw
		return "", fmt.Errorf("%s is empty", fileName(c.files[0]))
	}
	return document, nil
}

// mayChat reports whether the lack of a prompt means that the user wants to chat.
func (c *runCommand) mayChat() bool {
	return terminal.Is(os.Stdin) && !c.raw && !c.reply.wantsNoReply()
}

// banning returns an adjustment of sampling that also rules out some tokens.
func banning(tokens []int32, adjust func(*sample.Options)) func(*sample.Options) {
	bans := sample.Overrides{LogitBias: map[int32]float32{}}
	for _, token := range tokens {
		bans.LogitBias[token] = float32(math.Inf(-1))
	}
	return func(o *sample.Options) {
		adjust(o)
		bans.Apply(o)
	}
}

func (c *runCommand) respond(ctx context.Context, runner *console.Runner, prompt console.Prompt) error {
	switch {
	case prompt.Empty():
		return runner.Chat(ctx, prompt.System)
	case c.reply.wantsNoReply():
		return runner.Read(ctx, prompt)
	}
	done, err := runner.Answer(ctx, prompt)
	switch {
	case err != nil || done.Finish != chat.FinishLength:
		return err
	case c.schema != "": // even if it parses: 12 may be the start of 123
		return errors.New("the JSON is incomplete; allow more tokens with -n or -c")
	case c.grammar != "" && !runner.Options.Grammar.Matches(done.Message.Content):
		return errors.New("the answer is incomplete by its grammar; allow more tokens with -n or -c")
	}
	return nil
}

// withAdvice adds to an error the flag that would mend it.
func (c *runCommand) withAdvice(err error, info model.Info) error {
	overflow, overflows := errors.AsType[*model.ContextError](err)
	switch {
	case errors.Is(err, chat.ErrNoTemplate):
		return fmt.Errorf("%w; use --raw", err)
	case !overflows || overflow.Needed > info.Context:
		return err
	case c.model.session.Context == 0:
		return fmt.Errorf("%w; the context was cut to fit in memory, which --memory sets", err)
	}
	return fmt.Errorf("%w; raise -c", err)
}
