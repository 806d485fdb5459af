package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"prism/cmd/prism/internal/terminal"
	"prism/internal/atomicfile"
)

// writeOutput writes a command's result to a file, whole or not at all, or to standard output for "-".
func writeOutput(path string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	return atomicfile.Write(path, write)
}

// protectInputs refuses an output path that is one of the inputs.
func protectInputs(output string, inputs []string) error {
	target, _ := os.Stat(output)
	for _, input := range inputs {
		if source, _ := os.Stat(input); os.SameFile(source, target) {
			return fmt.Errorf("%s is also an input; choose another output file", output)
		}
	}
	return nil
}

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
