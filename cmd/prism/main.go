// Command prism runs GGUF language models on the CPU.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"prism/cmd/prism/internal/terminal"
)

// exitInterrupted is the status that shells give a command stopped by Ctrl-C.
const exitInterrupted = 130

var root = &cobra.Command{
	Use:   "prism",
	Short: "Run GGUF language models on the CPU",
	Long: `Run GGUF language models on the CPU.

MODEL is a GGUF file, a Hugging Face owner/repo[:tag], or the short name of a
published Bonsai model such as bonsai-1.7b.`,
	SilenceErrors: true,
	SilenceUsage:  true,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process without waiting
	root.SetFlagErrorFunc(usageError)
	root.SetGlobalNormalizationFunc(resolveAlias)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintln(os.Stderr, "prism: interrupted")
		os.Exit(exitInterrupted)
	default:
		fmt.Fprintln(os.Stderr, "prism:", terminal.Line(err.Error()))
		os.Exit(1)
	}
}

// aliases are llama.cpp's other names for flags.
var aliases = map[string]string{
	"batch-size": "batch", "grammar-file": "grammar", "json-schema-file": "json-schema",
	"predict": "n-predict", "system-prompt": "system", "temperature": "temp",
}

func resolveAlias(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(cmp.Or(aliases[name], name))
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
}

// arguments accepts from least to most positional arguments, and otherwise shows how the command is called.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, fmt.Errorf("usage: %s", cmd.UseLine()))
		}
		return nil
	}
}
