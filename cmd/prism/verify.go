package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"prism"
	"prism/cmd/prism/internal/terminal"
	"prism/internal/verify"
)

type verifyCommand struct {
	options verify.Options
	require []string
	replay  string
	json    bool
	watch   string
}

func init() {
	var c verifyCommand
	cmd := &cobra.Command{
		Use:   "verify [MODEL]",
		Short: "Check that the kernels are right on this CPU, and with this model",
		Example: `  prism verify
  prism verify --kernel 'product-q4*' --seed 7
  prism verify MODEL --kernel 'model-*'`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.options.Kernel, "kernel", "", "check only the kernels whose names match this `glob`")
	flags.Uint64Var(&c.options.Seed, "seed", 0, "generate other cases")
	flags.DurationVar(&c.options.Budget, "budget", 0,
		"stop after this time, such as 30s; what is left is incomplete")
	flags.StringSliceVar(&c.require, "require", nil,
		"fail unless this instruction `set` runs; may be repeated")
	flags.StringVar(&c.replay, "replay", "", "run the case in a failure's `file` again")
	flags.BoolVar(&c.json, "json", false, "print every result as JSON")
	addMemoryFlag(cmd, &c.options.MemoryBytes)
	flags.StringVar(&c.watch, "watch", "", "name the case in this `file` if it outlasts standard input")
	flags.Lookup("watch").Hidden = true
	cmd.MarkFlagsMutuallyExclusive("replay", "kernel")
	cmd.MarkFlagsMutuallyExclusive("replay", "seed")
	root.AddCommand(cmd)
}

func (c *verifyCommand) run(ctx context.Context, args []string) error {
	if c.watch != "" {
		reportCrash(c.watch)
		return nil
	}
	c.options.Watch = watchForCrash
	if err := c.prepare(ctx, args); err != nil {
		return err
	}
	progress := terminal.NewProgress(os.Stderr)
	c.options.Progress = func(done, total int) { progress.Count("checking kernels", done, total) }
	report, err := verify.Run(ctx, c.options)
	progress.Clear()
	if err != nil {
		return err
	}
	if c.json {
		return cmp.Or(printJSON(report), report.Err())
	}
	return cmp.Or(printVerification(report), report.Err())
}

func (c *verifyCommand) prepare(ctx context.Context, args []string) (err error) {
	if c.options.Budget < 0 {
		return fmt.Errorf("--budget %s is negative", c.options.Budget)
	}
	for _, name := range c.require {
		isa, err := prism.ParseISA(name)
		if err != nil {
			return fmt.Errorf("--require: %w", err)
		}
		c.options.Require = append(c.options.Require, isa)
	}
	if c.replay != "" {
		text, err := readText(ctx, c.replay)
		if err != nil {
			return err
		}
		c.options.Replay, err = verify.ParseFailure(text)
		if err != nil {
			return fmt.Errorf("%s: %w", fileName(c.replay), err)
		}
	}
	if len(args) > 0 {
		c.options.Model, err = resolveModel(ctx, args[0])
	}
	return err
}

// printVerification prints each failure and measurement, then a line for each path.
func printVerification(report *verify.Report) error {
	for _, r := range report.Results {
		if r.Failure != nil {
			fmt.Printf("FAIL %s\n", terminal.Line(r.Failure.String()))
			fmt.Printf("     prism verify --replay %s\n", r.Failure.File)
		} else if r.Status == verify.Pass && r.Note != "" {
			fmt.Printf("%s on %s: %s\n", r.Kernel, r.Path, r.Note)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, path := range report.Paths() {
		detail := fmt.Sprintf("%d of %d kernels passed, %d cases", path.Passed, path.Kernels, path.Cases)
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", path.Name, path.Status, cmp.Or(path.Obstacle, detail))
	}
	return table.Flush()
}

// watchForCrash starts a second copy of the program, which names the case in file if this one dies. The cases
// themselves cannot move to that process: under an emulator it would run on another CPU, or not at all.
func watchForCrash(file string) (stop func()) {
	stop, err := startWatcher(file)
	if err != nil {
		fmt.Fprintf(os.Stderr, "If this process dies, %s names the case.\n", file)
		return func() {}
	}
	return stop
}

func startWatcher(file string) (stop func(), err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	watcher := exec.Command(program, "verify", "--watch", file)
	watcher.Stderr = os.Stderr
	input, err := watcher.StdinPipe() // The system closes it however this process ends.
	if err != nil {
		return nil, err
	}
	stop = func() {
		_ = input.Close()
		_ = watcher.Wait()
	}
	return stop, watcher.Start()
}

// reportCrash is all that the watcher does.
func reportCrash(file string) {
	_, _ = io.Copy(io.Discard, os.Stdin)
	text, _ := os.ReadFile(file) // A run that ends in good order removes it first.
	failure, err := verify.ParseFailure(string(text))
	if err != nil {
		return
	}
	failure.Problem = "the process died"
	fmt.Fprintf(os.Stderr, "\nprism: %s\n", terminal.Line(failure.String()))
	fmt.Fprintf(os.Stderr, "Run it again with: prism verify --replay %s\n", file)
}
