package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"prism/model"
)

// adapterFlags are --lora and --lora-scale.
type adapterFlags struct {
	paths  []string
	scales []float32
	// pathsBeforeScale is how many paths had been given when the last scale was.
	pathsBeforeScale int
}

func (f *adapterFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.paths, "lora", nil, "apply the LoRA adapter in this GGUF `FILE`; may be repeated")
	flags.Var(scaleList{f}, "lora-scale",
		"strength of the adapters, or of each in turn if repeated (default 1)")
}

// scaleOfEach pairs the scales with the paths.
func (f *adapterFlags) scaleOfEach() ([]float32, error) {
	adapters := len(f.paths)
	// One scale among several adapters might be meant for the one before it alone.
	isAmongPaths := f.pathsBeforeScale > 0 && f.pathsBeforeScale < adapters
	switch {
	case len(f.scales) == adapters:
		return f.scales, nil
	case adapters == 0:
		return nil, errors.New("--lora-scale needs an adapter; give --lora")
	case len(f.scales) == 0:
		return slices.Repeat([]float32{1}, adapters), nil
	case len(f.scales) == 1 && !isAmongPaths:
		return slices.Repeat(f.scales, adapters), nil
	}
	return nil, fmt.Errorf("there are %d --lora and %d --lora-scale; "+
		"give a scale for each adapter, or one for all after the last", adapters, len(f.scales))
}

func (f *adapterFlags) open(m *model.Model) ([]model.ScaledAdapter, error) {
	scales, err := f.scaleOfEach()
	if err != nil {
		return nil, err
	}
	var adapters []model.ScaledAdapter
	for i, path := range f.paths {
		adapter, err := m.OpenAdapter(path)
		if err != nil {
			return nil, err
		}
		adapters = append(adapters, model.ScaledAdapter{Adapter: adapter, Scale: scales[i]})
	}
	return adapters, nil
}

// scaleList is the flag --lora-scale. A Float32Slice would not know its place among the paths, and would
// read 0,5 as two scales.
type scaleList struct{ flags *adapterFlags }

func (l scaleList) Set(text string) error {
	scale, err := strconv.ParseFloat(text, 32)
	if err != nil {
		return err
	}
	l.flags.scales = append(l.flags.scales, float32(scale))
	l.flags.pathsBeforeScale = len(l.flags.paths)
	return nil
}

// GetSlice marks the flag as one that may be repeated.
func (l scaleList) GetSlice() (scales []string) {
	for _, scale := range l.flags.scales {
		scales = append(scales, fmt.Sprint(scale))
	}
	return scales
}

func (scaleList) String() string { return "" }
func (scaleList) Type() string   { return "float" }
