package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// aliases are llama.cpp's other names for flags.
var aliases = map[string]string{
	"batch-size":       "batch",
	"grammar-file":     "grammar",
	"json-schema-file": "json-schema",
	"predict":          "n-predict",
	"system-prompt":    "system",
	"temperature":      "temp",
}

func resolveAlias(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(cmp.Or(aliases[name], name))
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
}

// arguments accepts a number of positional arguments, and otherwise shows how the command is called.
func arguments(minCount, maxCount int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < minCount || len(args) > maxCount {
			return usageError(cmd, fmt.Errorf("usage: %s", cmd.UseLine()))
		}
		return nil
	}
}

// refuseMisreadings runs before every command. It finds what the parser has misread.
func refuseMisreadings(cmd *cobra.Command, args []string) error {
	if cmd.DisableFlagParsing { // the shell is asking for completions of an unfinished line
		return nil
	}
	return cmp.Or(refuseDetachedValues(cmd, args), refuseRepeats(cmd))
}

// refuseDetachedValues catches `--think false`, which would turn thinking on and make "false" the prompt.
func refuseDetachedValues(cmd *cobra.Command, args []string) error {
	meanings := map[string]bool{"true": true, "on": true, "false": false, "off": false}
	for i, word := range os.Args[1:] {
		flag := os.Args[i]
		on, isValue := meanings[word]
		if isValue && slices.Contains(args, word) && (flag == "--think" || flag == "--speculate") {
			return usageError(cmd, fmt.Errorf("write %s=%t in place of %[1]s %[3]s", flag, on, word))
		}
	}
	return nil
}

// refuseRepeats catches two different values for a flag that holds one, of which the parser keeps only the
// last. A flag that may be repeated is a list, such as a StringArray.
func refuseRepeats(cmd *cobra.Command) error {
	given := map[*pflag.Flag]string{}
	// ParseAll only reads the line again. It sets nothing.
	return cmd.Flags().ParseAll(os.Args[1:], func(flag *pflag.Flag, value string) error {
		_, isList := flag.Value.(cobra.SliceValue)
		earlier, repeated := given[flag]
		if repeated && !isList && value != earlier {
			return usageError(cmd, fmt.Errorf("--%s takes one value, and was given %.40q and %.40q",
				flag.Name, earlier, value))
		}
		given[flag] = value
		return nil
	})
}

// optional is a flag whose target stays nil unless the flag is given.
type optional[T any] struct {
	target **T
	parse  func(string) (T, error)
	kind   string
}

func optionalInt(target **int) pflag.Value {
	return optional[int]{target: target, parse: strconv.Atoi, kind: "int"}
}

func optionalInt64(target **int64) pflag.Value {
	parse := func(text string) (int64, error) { return strconv.ParseInt(text, 0, 64) }
	return optional[int64]{target: target, parse: parse, kind: "int"}
}

func optionalFloat(target **float64) pflag.Value {
	parse := func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
	return optional[float64]{target: target, parse: parse, kind: "float"}
}

func (o optional[T]) Set(text string) error {
	value, err := o.parse(text)
	if err != nil {
		return err
	}
	*o.target = &value
	return nil
}

func (o optional[T]) String() string {
	if *o.target == nil {
		return ""
	}
	return fmt.Sprint(**o.target)
}

func (o optional[T]) Type() string { return o.kind }
