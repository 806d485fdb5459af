package main

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/hub"
)

func init() {
	root.AddCommand(&cobra.Command{
		Use:   "rm MODEL...",
		Short: "Remove models from the cache",
		Long: `Remove models from the cache, by the names that 'prism list' shows.

The tag may be left out when the cache has one model of that source. Files
outside the cache, and safetensors that another tool downloaded, are never removed.`,
		Args:              arguments(1, math.MaxInt),
		ValidArgsFunction: completeCached,
		RunE:              removeModels,
	})
}

func removeModels(cmd *cobra.Command, names []string) error {
	for _, name := range names {
		options, clearBar := hubProgress()
		removed, err := hub.Remove(cmd.Context(), name, options)
		clearBar()
		if err != nil {
			return err
		}
		for _, e := range removed {
			if _, err := fmt.Printf("removed %s (%s)\n", terminal.Line(e.Name), humanize.Bytes(uint64(e.Size))); err != nil {
				return err
			}
		}
	}
	return nil
}

func completeCached(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	entries, _ := hub.List(hub.Options{})
	for _, e := range entries {
		names = append(names, terminal.Line(e.Name))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
