package main

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"prism/model"
)

const memoryFlag = "memory"

// addMemoryFlag gives a command that loads a model the flag for [model.Options.MemoryBytes].
func addMemoryFlag(cmd *cobra.Command, bytes *int64) {
	cmd.Flags().Var((*sizeValue)(bytes), memoryFlag,
		"memory to plan with, as a `SIZE` such as 8GB or 7.5GiB (default: what is available)")
}

// sizeValue is a flag that takes a number of bytes above 0, with a unit.
type sizeValue int64

func (s *sizeValue) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	// ParseBytes drops commas, and would read 7,5GB as 75GB.
	if err != nil || bytes == 0 || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("it is not a size such as 8GB or 7.5GiB")
	}
	*s = sizeValue(bytes)
	return nil
}

func (s *sizeValue) String() string {
	if *s == 0 {
		return ""
	}
	return byteSize(int64(*s))
}

func (*sizeValue) Type() string { return "size" }

// memoryAdvice is what to add to a command's error if that is a lack of memory.
func memoryAdvice(cmd *cobra.Command, err error) string {
	refusal, ok := errors.AsType[*model.MemoryError](err)
	switch {
	case !ok || cmd.Flags().Lookup(memoryFlag) == nil:
		return ""
	case refusal.Total == 0:
		return "; --memory sets how much prism may use"
	}
	return fmt.Sprintf("; if the machine can spare it, --memory %s allows this", sizeAtLeast(refusal.Total))
}

// sizeAtLeast spells a size for the flag, rounded up so that it is enough.
func sizeAtLeast(bytes int64) string {
	if bytes <= humanize.GByte {
		return fmt.Sprintf("%.0fMB", math.Ceil(float64(bytes)/humanize.MByte))
	}
	return fmt.Sprintf("%.1fGB", math.Ceil(float64(bytes)/(humanize.GByte/10))/10)
}
