package main

import (
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/hub"
)

func init() { root.AddCommand(newListCommand()) }

func newListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the models in the cache",
		Args:    arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			entries, err := hub.List(hub.Options{})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(entries)
			}
			return printEntries(entries)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with paths and exact sizes")
	return cmd
}

func printEntries(entries []hub.Entry) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	// The table holds its rows back, so Flush reports any error.
	_, _ = fmt.Fprintln(table, "NAME\tKIND\tSIZE\tMODIFIED")
	for _, e := range entries {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n",
			terminal.Line(e.Name), e.Kind, byteSize(e.Size), humanize.Time(e.Modified))
	}
	return table.Flush()
}
