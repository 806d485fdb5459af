// Command prism runs GGUF language models on the CPU.
//
// Each subcommand has a file, which adds it to root. The flags that several share are in model.go,
// adapters.go and reply.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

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
	PersistentPreRunE: refuseMisreadings,
	SilenceErrors:     true,
	SilenceUsage:      true,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	afterEcho(ctx, stop) // From then on, a signal ends the process without waiting.
	root.SetFlagErrorFunc(usageError)
	root.SetGlobalNormalizationFunc(resolveAlias)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintln(os.Stderr, "prism: interrupted")
		os.Exit(exitInterrupted)
	default:
		fmt.Fprintln(os.Stderr, "prism:", terminal.Line(err.Error()+memoryAdvice(cmd, err)))
		os.Exit(1)
	}
}

// signalEcho is how long signals count as one. The timeout command sends its signal twice, and the second
// must not end the process before it has tidied up.
const signalEcho = 200 * time.Millisecond

// afterEcho calls f once a signal has ended ctx and can no longer be repeated by accident.
func afterEcho(ctx context.Context, f func()) {
	context.AfterFunc(ctx, func() { time.AfterFunc(signalEcho, f) })
}
