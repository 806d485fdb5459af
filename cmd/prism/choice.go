package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// choice is a flag that takes one of a few names.
type choice[T comparable] struct {
	target *T
	values map[string]T
}

// addChoice adds a flag whose names, given in lower case, stand for values of target.
func addChoice[T comparable](cmd *cobra.Command, target *T, name, usage string, values map[string]T) {
	c := choice[T]{target: target, values: values}
	cmd.Flags().Var(c, name, usage)
	complete := cobra.FixedCompletions(c.names(), cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // This fails only for an unknown or repeated flag.
}

func (c choice[T]) names() []string { return slices.Sorted(maps.Keys(c.values)) }

func (c choice[T]) Type() string { return strings.Join(c.names(), "|") }

func (c choice[T]) String() string {
	for name, value := range c.values {
		if value == *c.target {
			return name
		}
	}
	return ""
}

func (c choice[T]) Set(name string) error {
	value, ok := c.values[strings.ToLower(name)]
	if !ok {
		return fmt.Errorf("choose one of %s", strings.Join(c.names(), ", "))
	}
	*c.target = value
	return nil
}
