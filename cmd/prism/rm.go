package main

import (
	"fmt"
	"math"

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
outside the cache, content that another cached model has too, and safetensors
that another tool downloaded are never removed.`,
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
		for _, e := range removed {
			if err := printRemoved(e); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printRemoved(e hub.Entry) error {
	size := byteSize(e.Freed)
	if e.Freed < e.Size {
		size += fmt.Sprintf("; %s stays, since other cached files may use it", byteSize(e.Size-e.Freed))
	}
	_, err := fmt.Printf("removed %s (%s)\n", terminal.Line(e.Name), size)
	return err
}

func completeCached(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	entries, _ := hub.List(hub.Options{})
	for _, e := range entries {
		names = append(names, terminal.Line(e.Name))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
