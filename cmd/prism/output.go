package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"prism/cmd/prism/internal/terminal"
)

// printJSON writes a command's result to standard output.
func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// report is a command's result as labelled lines.
type report struct{ text strings.Builder }

func (r *report) add(label, format string, args ...any) {
	fmt.Fprintf(&r.text, "%-14s%s\n", label, terminal.Line(fmt.Sprintf(format, args...)))
}

func (r *report) print() error {
	_, err := io.WriteString(os.Stdout, r.text.String())
	return err
}

func byteSize(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
