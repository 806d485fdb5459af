package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/gguf"
	"prism/internal/measure"
	"prism/internal/randommodel"
	"prism/model"
)

type benchCommand struct {
	model          modelFlags
	options        measure.SpeedOptions
	shape, weights string
	json           bool
}

type benchReport struct {
	Model       string `json:"model"`
	Kernels     string `json:"kernels"`
	Threads     int    `json:"threads"`
	WeightBytes int64  `json:"weight_bytes"`
	Prompt      int    `json:"prompt_tokens"`
	Generate    int    `json:"generated_tokens"`
	Depth       int    `json:"depth"`
	Runs        int    `json:"runs"`
	measure.Rates
}

func init() {
	var c benchCommand
	cmd := &cobra.Command{
		Use:     "bench {MODEL | --shape SIZE}",
		Short:   "Measure prefill and decode speed, as llama-bench does",
		Example: "  prism bench bonsai-8b\n  prism bench --shape 27b --type pq2_0 -p 128 -r 1",
		Args:    arguments(0, 1),
		RunE:    c.run,
	}
	flags := cmd.Flags()
	flags.IntVarP(&c.options.Prompt, "n-prompt", "p", 512, "tokens to prefill; 0 skips prefill")
	flags.IntVarP(&c.options.Generate, "n-gen", "n", 64, "tokens to decode; 0 skips decoding")
	flags.IntVarP(&c.options.Depth, "n-depth", "d", 0, "tokens already in the context")
	flags.IntVarP(&c.options.Runs, "repetitions", "r", 5, "runs to average")
	flags.BoolVar(&c.options.NoWarmUp, "no-warmup", false, "skip the untimed first step of each part")
	flags.StringVar(&c.shape, "shape", "", "time random weights in the shape of a Bonsai `SIZE`: 1.7b, 4b, 8b or 27b")
	flags.StringVar(&c.weights, "type", "pq2_0", "tensor `TYPE` of the random weights, such as q1_0 or q4_k")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	c.model.register(cmd)
	c.model.registerSession(cmd)
	root.AddCommand(cmd)
}

func (c *benchCommand) run(cmd *cobra.Command, args []string) error {
	if (len(args) == 1) == (c.shape != "") || (len(args) == 1 && cmd.Flags().Changed("type")) {
		return usageError(cmd, errors.New("give either a MODEL, or --shape and --type"))
	}
	if err := c.options.Validate(); err != nil {
		return err
	}
	m, name, err := c.open(cmd.Context(), args)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if c.options.Session, err = c.model.sessionOptions(m); err != nil {
		return err
	}
	progress := terminal.NewProgress(os.Stderr)
	c.options.Progress = progress.Count
	result, err := measure.Speed(cmd.Context(), m, c.options)
	if progress.Clear(); err != nil {
		return err
	}
	info, o := m.Info(), c.options
	r := benchReport{name, info.ISA.String(), info.Threads, info.WeightBytes, o.Prompt, o.Generate, o.Depth, o.Runs, result}
	if c.json {
		return printJSON(r)
	}
	return r.print()
}

func (c *benchCommand) open(ctx context.Context, args []string) (m *model.Model, name string, err error) {
	if len(args) == 1 {
		m, err = c.model.open(ctx, args[0])
		return m, args[0], err
	}
	weights, err := gguf.ParseType(c.weights)
	if err != nil {
		return nil, "", err
	}
	shape, err := randommodel.Published(c.shape, weights)
	if err != nil {
		return nil, "", err
	}
	file, err := randommodel.Open(shape, weights)
	if err != nil {
		return nil, "", err
	}
	m, err = model.Load(ctx, file, c.model.options)
	return m, fmt.Sprintf("%s %s, random weights", c.shape, weights), err
}

func (b benchReport) print() error {
	var r report
	r.add("model", "%s (%s in memory)", b.Model, byteSize(b.WeightBytes))
	r.add("kernels", "%s", describeKernels(b.Kernels, b.Threads))
	if b.Depth > 0 {
		r.add("depth", "%d tokens", b.Depth)
	}
	if b.Prompt > 0 {
		r.add(fmt.Sprint("prefill ", b.Prompt), "%.2f ± %.2f tokens/s", b.Prefill, b.PrefillDeviation)
	}
	if b.Generate > 0 {
		r.add(fmt.Sprint("decode ", b.Generate), "%.2f ± %.2f tokens/s", b.Decode, b.DecodeDeviation)
		r.add("memory", "decode reads %.1f GB/s of weights, %.0f%% of the measured read rate of %.1f GB/s",
			b.DecodeBytes/1e9, 100*b.DecodeBytes/b.ReadBytes, b.ReadBytes/1e9)
	}
	return r.print()
}
