package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/hub"
)

func init() {
	var vision bool
	cmd := &cobra.Command{
		Use:   "pull MODEL",
		Short: "Download or update a model, and print its path",
		Long: `Download or update a model, and print the path of its GGUF file.

An interrupted download resumes, and a cached one is checked against the hub's
hash. A repository that has only safetensors is converted to Q8_0.

Short names:
  ` + strings.Join(hub.ShortNames(), "\n  "),
		Example: `  prism pull bonsai-1.7b
  prism pull ternary-bonsai-8b:Q2_0_g64
  prism pull HuggingFaceTB/SmolLM2-135M-Instruct
  prism pull OWNER/REPO@REVISION
  prism pull https://huggingface.co/OWNER/REPO/blob/main/FILE.gguf`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(hub.ShortNames(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			return pullModel(cmd.Context(), args[0], vision)
		},
	}
	cmd.Flags().BoolVar(&vision, "vision", false, "also get the vision projector, which images need")
	root.AddCommand(cmd)
}

func pullModel(ctx context.Context, name string, vision bool) error {
	options, clearBar := hubProgress()
	path, err := hub.Pull(ctx, name, options)
	if err == nil && vision {
		_, err = hub.PullProjector(ctx, name, options)
	}
	clearBar()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(terminal.Guard(os.Stdout), path)
	return err
}

// hubProgress returns options that show the hub's slow steps and notices on standard error.
func hubProgress() (options hub.Options, clearBar func()) {
	bar := terminal.NewProgress(os.Stderr)
	options.Progress = func(p hub.Progress) {
		task := string(p.Action) + " " + p.Name
		switch {
		case p.Action != hub.RateLimited:
			bar.Bytes(task, p.Done, p.Total)
		case terminal.Is(os.Stderr): // Elsewhere the notice of the wait says it all.
			bar.Count(task, int(p.Done), int(p.Total))
		}
	}
	options.Notice = func(message string) {
		bar.Clear()
		fmt.Fprintln(os.Stderr, "prism:", terminal.Line(message))
	}
	return options, bar.Clear
}
