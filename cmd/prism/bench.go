package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"prism"
	"prism/cmd/prism/internal/terminal"
	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/measure"
	"prism/internal/randommodel"
	"prism/model"
)

type benchCommand struct {
	model          modelFlags
	options        measure.SpeedOptions
	vision         visionFlags
	threads        []int
	shape, weights string
	layers         int
	mtp, json      bool
}

// benchReport is the result for one number of threads.
type benchReport struct {
	Model       string `json:"model"`
	Kernels     string `json:"kernels"`
	Threads     int    `json:"threads"`
	Cache       string `json:"cache_type"`
	WeightBytes int64  `json:"weight_bytes"`
	Prompt      int    `json:"prompt_tokens"`
	Generate    int    `json:"generated_tokens"`
	Depth       int    `json:"depth"`
	ImageTokens int    `json:"image_tokens,omitempty"`
	Runs        int    `json:"runs"`
	measure.Rates
}

func init() {
	var c benchCommand
	cmd := &cobra.Command{
		Use:   "bench {MODEL | --shape SIZE}",
		Short: "Measure prefill and decode speed, as llama-bench does",
		Example: `  prism bench bonsai-8b
  prism bench bonsai-8b -t 1,2,4 --profile
  prism bench --shape 27b --mtp
  prism bench --shape 27b --type pq2_0 -p 128 -r 1 -d 32768 --fill copy`,
		Args: arguments(0, 1),
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.IntVarP(&c.options.Prompt, "n-prompt", "p", 512, "tokens to prefill; 0 skips prefill")
	flags.IntVarP(&c.options.Generate, "n-gen", "n", 64, "tokens to decode; 0 skips decoding")
	flags.IntVarP(&c.options.Depth, "n-depth", "d", 0, "tokens already in the context")
	addChoice(cmd, &c.options.CopyToDepth, "fill", "how the context reaches its depth; copy is far quicker",
		map[string]bool{"compute": false, "copy": true})
	flags.IntVar(&c.options.ImageTokens, "image-tokens", 0,
		"also time the vision encoder, on an image of this many tokens, from 64 to 16384")
	c.vision.registerProjector(cmd)
	flags.IntVarP(&c.options.Runs, "repetitions", "r", 5, "runs to average")
	flags.BoolVar(&c.options.NoWarmUp, "no-warmup", false, "skip the untimed first step of each part")
	flags.BoolVar(&c.options.Profile, "profile", false, "also show how a token's time divides by operation")
	flags.StringVar(&c.shape, "shape", "",
		"time random weights in the shape of a published model, by its `SIZE`: "+randommodel.Sizes)
	flags.IntVar(&c.layers, "layers", 0, "keep only the first `N` layers of the shape")
	flags.StringVar(&c.weights, "type", "pq2_0",
		"tensor `TYPE` of the random weights, such as q1_0 or q4_k_m")
	flags.BoolVar(&c.mtp, "mtp", false, "also time drafting with the MTP block, which --shape then has")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	c.model.register(cmd)
	c.model.registerSession(cmd)
	c.model.registerDraft(cmd)
	c.takeThreadList(flags.Lookup("threads"))
	root.AddCommand(cmd)
}

// takeThreadList turns the flag that other commands have for one number of threads into one for several.
func (c *benchCommand) takeThreadList(threads *pflag.Flag) {
	var list pflag.FlagSet
	list.IntSliceVar(&c.threads, threads.Name, nil,
		"numbers of threads to time in turn, such as 1,2,4 (default: the physical cores)")
	shorthand := threads.Shorthand
	*threads = *list.Lookup(threads.Name)
	threads.Shorthand = shorthand
}

// check finds what would otherwise fail in the middle of a sweep.
func (c *benchCommand) check(cmd *cobra.Command, args []string) error {
	hasModel := len(args) == 1
	hasShape := c.shape != ""
	adjustsShape := cmd.Flags().Changed("type") || cmd.Flags().Changed("layers")
	if hasModel == hasShape || (hasModel && adjustsShape) {
		return usageError(cmd, errors.New("give either a MODEL, or --shape and --type"))
	}
	if cmd.Flags().Changed("fill") && !cmd.Flags().Changed("n-depth") {
		return usageError(cmd, errors.New("--fill needs a depth, given with -d"))
	}
	for _, threads := range c.threads {
		if _, err := (prism.PoolOptions{Threads: threads}).Resolve(); err != nil {
			return err
		}
	}
	if hasShape && c.model.draft != "" {
		return usageError(cmd, errors.New("--draft needs a MODEL, whose vocabulary it shares"))
	}
	c.options.Rounds = c.mtp || c.model.draft != ""
	if c.vision.projector != "" && c.options.ImageTokens == 0 {
		return usageError(cmd, errors.New("--mmproj needs a size, given with --image-tokens"))
	}
	c.vision.options.MaxTokens = c.options.ImageTokens
	return cmp.Or(c.options.Validate(), c.vision.options.Validate())
}

func (c *benchCommand) run(cmd *cobra.Command, args []string) error {
	if err := c.check(cmd, args); err != nil {
		return err
	}
	if len(c.threads) == 0 {
		c.threads = []int{0} // the default number
	}
	var reports []benchReport
	for i, threads := range c.threads {
		c.model.options.Threads = threads
		result, err := c.time(cmd.Context(), args)
		if err != nil {
			return err
		}
		reports = append(reports, result)
		if c.json {
			continue
		}
		if err := result.print(i == 0); err != nil {
			return err
		}
	}
	switch {
	case !c.json:
		return nil
	case len(reports) == 1:
		return printJSON(reports[0])
	}
	return printJSON(reports)
}

// time opens the model anew, since a model keeps its threads for life.
func (c *benchCommand) time(ctx context.Context, args []string) (benchReport, error) {
	m, name, err := c.open(ctx, args)
	if err != nil {
		return benchReport{}, err
	}
	defer func() { _ = m.Close() }()
	if err := c.enableVision(ctx, m, args); err != nil {
		return benchReport{}, err
	}
	options := c.options
	options.Session, err = c.model.sessionOptions(m)
	if err != nil {
		return benchReport{}, err
	}
	progress := terminal.NewProgress(os.Stderr)
	defer progress.Clear()
	options.Progress = progress.Count
	rates, err := measure.Speed(ctx, m, options)
	info := m.Info()
	return benchReport{
		Model:       name,
		Kernels:     info.ISA.String(),
		Threads:     info.Threads,
		Cache:       info.KV.String(),
		WeightBytes: info.WeightBytes,
		Prompt:      options.Prompt,
		Generate:    options.Generate,
		Depth:       options.Depth,
		ImageTokens: options.ImageTokens,
		Runs:        options.Runs,
		Rates:       rates,
	}, err
}

func (c *benchCommand) open(ctx context.Context, args []string) (m *model.Model, name string, err error) {
	if len(args) == 1 {
		m, err = c.model.open(ctx, args[0])
		return m, args[0], err
	}
	shape, weights, err := randommodel.ParsePublished(c.shape, c.weights)
	if err != nil {
		return nil, "", err
	}
	if c.layers < 0 || c.layers > shape.Layers {
		return nil, "", fmt.Errorf("--layers must be from 1 to the shape's %d", shape.Layers)
	}
	name = fmt.Sprintf("%s %s, random weights", c.shape, strings.ToUpper(c.weights))
	if c.layers > 0 {
		shape.Layers = c.layers
		name += ", " + english.Plural(c.layers, "layer", "")
	}
	shape.Sees = c.options.ImageTokens > 0
	if c.mtp && !arch.FamilyOf(shape.Architecture).Hybrid {
		return nil, "", errors.New("only the 27b and 35b-a3b shapes are published with an MTP block")
	}
	shape.MTP = c.mtp
	file, err := randommodel.Open(shape, weights)
	if err != nil {
		return nil, "", err
	}
	m, err = model.Load(ctx, file, c.model.options)
	return m, name, err
}

// enableVision gives the model its projector, or a random model a random one, if an image is to be timed.
func (c *benchCommand) enableVision(ctx context.Context, m *model.Model, args []string) error {
	switch {
	case c.options.ImageTokens == 0:
		return nil
	case len(args) == 1 || c.vision.projector != "":
		return c.vision.require(ctx, m, strings.Join(args, ""))
	}
	file, err := randommodel.OpenProjector(randommodel.PublishedProjector(m.Info().Width), gguf.Q8_0)
	if err != nil {
		return err
	}
	return m.SetProjectorFile(file, c.vision.options)
}

// print names the model only in the first report of a sweep.
func (b benchReport) print(first bool) error {
	var r report
	if first {
		r.add("model", "%s (%s in memory)", b.Model, byteSize(b.WeightBytes))
	} else {
		fmt.Println()
	}
	r.add("kernels", "%s", describeKernels(b.Kernels, b.Threads))
	if b.Depth > 0 {
		r.add("depth", "%d tokens, in a cache of %s", b.Depth, b.Cache)
	}
	if b.Prompt > 0 {
		r.add(fmt.Sprint("prefill ", b.Prompt), "%.2f ± %.2f tokens/s", b.Prefill, b.PrefillDeviation)
	}
	if b.ImageTokens > 0 {
		r.add(fmt.Sprint("image ", b.ImageTokens), "%.2f ± %.2f tokens/s; %.2f s to encode",
			b.Encode, b.EncodeDeviation, float64(b.ImageTokens)/b.Encode)
	}
	if b.Generate > 0 {
		r.add(fmt.Sprint("decode ", b.Generate), "%.2f ± %.2f tokens/s", b.Decode, b.DecodeDeviation)
		r.add("memory", "decode reads %.1f GB/s of weights, %.0f%% of the measured read rate of %.1f GB/s",
			b.DecodeBytes/1e9, 100*b.DecodeBytes/b.ReadBytes, b.ReadBytes/1e9)
	}
	if rounds := b.Rounds; rounds != nil {
		r.add("drafting", "a round of %s takes %.2f times a plain step (%.1f against %.1f ms)",
			english.Plural(rounds.Drafts, "draft", ""), rounds.RoundSeconds/rounds.StepSeconds,
			1000*rounds.RoundSeconds, 1000*rounds.StepSeconds)
		r.add("", "projected: %.2f times the tokens/s, if %.0f%% of drafts are right",
			rounds.SpeedUp, 100*rounds.Acceptance)
	}
	if err := r.print(); err != nil {
		return err
	}
	profiles := profileTable("prefill", b.PrefillProfile) + profileTable("an image", b.EncodeProfile) +
		profileTable("decode", b.DecodeProfile)
	_, err := io.WriteString(os.Stdout, profiles)
	return err
}

func profileTable(part string, profile []measure.Share) string {
	if len(profile) == 0 {
		return ""
	}
	var table strings.Builder
	fmt.Fprintf(&table, "\n%-32s %7s %9s %7s %8s\n", "a token of "+part, "calls", "ms", "share", "balance")
	for _, line := range profile {
		fmt.Fprintf(&table, "  %-30s %7.3g %9.4f %6.1f%%",
			line.Operation, line.Calls, 1000*line.Seconds, 100*line.Share)
		if line.BusyPercent > 0 {
			fmt.Fprintf(&table, " %7d%%", line.BusyPercent)
		}
		table.WriteString("\n")
	}
	return table.String()
}
