package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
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
}

func init() {
	var c verifyCommand
	cmd := &cobra.Command{
		Use:     "verify [MODEL]",
		Short:   "Check that the kernels are right on this CPU, and with this model",
		Example: "  prism verify\n  prism verify --kernel 'product-q4*' --seed 7\n  prism verify MODEL --kernel 'model-*'",
		Args:    arguments(0, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.options.Kernel, "kernel", "", "check only the kernels whose names match this `glob`")
	flags.Uint64Var(&c.options.Seed, "seed", 0, "generate other cases")
	flags.DurationVar(&c.options.Budget, "budget", 0, "stop after this time, such as 30s; what is left is incomplete")
	flags.StringSliceVar(&c.require, "require", nil, "fail unless this instruction `set` runs; may be repeated")
	flags.StringVar(&c.replay, "replay", "", "run the case in a failure's `file` again")
	flags.BoolVar(&c.json, "json", false, "print every result as JSON")
	cmd.MarkFlagsMutuallyExclusive("replay", "kernel")
	cmd.MarkFlagsMutuallyExclusive("replay", "seed")
	root.AddCommand(cmd)
}

func (c *verifyCommand) run(ctx context.Context, args []string) error {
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
		if c.options.Replay, err = verify.ParseFailure(text); err != nil {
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
			fmt.Printf("FAIL %s\n     prism verify --replay %s\n", terminal.Line(r.Failure.String()), r.Failure.File)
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
