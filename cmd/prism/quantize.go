package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"prism/cmd/prism/internal/terminal"
	"prism/gguf"
	"prism/internal/quantize"
)

// frontierRows is about the most plans that the table of trade-offs shows.
const frontierRows = 24

func init() { root.AddCommand(newQuantizeCommand()) }

type quantizeCommand struct {
	typeName, output, check string
	texts, heldOut          []string
	saved                   string // the measurements' file
	tokens, threads         int
	memoryBytes             int64
	frontier, asJSON        bool
	goal                    quantize.Goal

	uniform  gguf.Type // typeName, parsed
	source   *quantize.Source
	text     *quantize.Text
	progress *terminal.Progress
}

func newQuantizeCommand() *cobra.Command {
	var q quantizeCommand
	cmd := &cobra.Command{
		Use:   "quantize MODEL",
		Short: "Write the best file that fits a size, or repack a ternary one",
		Long: `Write the best file that fits a size, or repack a ternary one.

With --budget, each tensor's type is chosen by measuring the model on a text.
MODEL must then be F16, BF16 or Q8_0.`,
		Example: `  prism quantize f16.gguf --budget 4GB --text sample.txt --measurements f16.zip -o out.gguf
  prism quantize f16.gguf --frontier --text sample.txt --measurements f16.zip
  prism quantize f16.gguf --type q4_k --text sample.txt -o out.gguf
  prism quantize bonsai-PQ2_0.gguf --type ptq1_0 -o out.gguf`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := q.checkFlags(cmd.Flags()); err != nil {
				return usageError(cmd, err)
			}
			return q.run(cmd.Context(), args[0])
		},
	}
	q.register(cmd)
	return cmd
}

func (q *quantizeCommand) register(cmd *cobra.Command) {
	types := strings.ToLower(strings.Trim(fmt.Sprint(quantize.Types()), "[]"))
	flags := cmd.Flags()
	flags.Var((*sizeValue)(&q.goal.Budget), "budget",
		"largest `SIZE` of the whole file, such as 4GB or 3.5GiB")
	flags.StringVar(&q.typeName, "type", "", "one `TYPE` throughout: "+types)
	flags.StringVarP(&q.output, "output", "o", "", "GGUF `FILE` to write")
	flags.StringArrayVar(&q.texts, "text", nil,
		"calibration text `FILE`, like what the model will read; several are joined")
	flags.StringArrayVar(&q.heldOut, "held-out", nil,
		"text `FILE` to judge the result on; several are joined (default: an eighth of --text)")
	flags.IntVar(&q.tokens, "tokens", quantize.DefaultTokens, "most tokens to use of a text")
	flags.StringVar(&q.saved, "measurements", "",
		"`FILE` that keeps the measurements: read if it exists, else written")
	flags.BoolVar(&q.frontier, "frontier", false, "print the trade-offs between size, divergence and speed")
	flags.Float64Var(&q.goal.MinDecode, "min-decode", 0,
		"least predicted decoding speed, in `TOKENS_PER_SECOND`")
	flags.IntVar(&q.goal.MaxStates, "max-states", quantize.DefaultMaxStates,
		"most partial plans that the search may hold")
	flags.StringVar(&q.check, "check", "", "compare the plan in a quantized `FILE` with a fresh search")
	flags.IntVarP(&q.threads, "threads", "t", 0, "number of threads (default: the physical cores)")
	addMemoryFlag(cmd, &q.memoryBytes)
	flags.BoolVar(&q.asJSON, "json", false, "print the result as JSON")
	cmd.MarkFlagsOneRequired("budget", "type", "frontier", "check")
	cmd.MarkFlagsMutuallyExclusive("budget", "type", "check")
	cmd.MarkFlagsMutuallyExclusive("min-decode", "type", "check")
	cmd.MarkFlagsMutuallyExclusive("frontier", "type", "check")
	cmd.MarkFlagsMutuallyExclusive("frontier", "output", "check")
	cmd.MarkFlagsMutuallyExclusive("json", "check")
	cmd.MarkFlagsMutuallyExclusive("max-states", "type")
}

// checkFlags finds the mistakes that would otherwise show only after minutes of measuring, and the flags that
// would have no effect.
func (q *quantizeCommand) checkFlags(flags *pflag.FlagSet) error {
	if err := q.parseType(flags); err != nil {
		return err
	}
	needsText := slices.ContainsFunc([]string{"held-out", "tokens", "measurements"}, flags.Changed)
	hasText := len(q.texts) > 0
	switch {
	case !(q.goal.MinDecode >= 0) || q.goal.MaxStates < 1 || q.tokens < 1:
		return errors.New("--min-decode, --max-states and --tokens must be positive")
	case quantize.Repacks(q.uniform) && (hasText || needsText):
		return fmt.Errorf("repacking as %v changes no weight, so it takes no --text, --held-out, --tokens "+
			"or --measurements", q.uniform)
	case !hasText && (q.typeName == "" || needsText):
		return errors.New("give calibration text with --text FILE")
	case q.output == "" && !q.frontier && q.check == "":
		return errors.New("name the file to write with -o FILE")
	case q.output != "" && filepath.Clean(q.output) == filepath.Clean(q.saved):
		return errors.New("-o and --measurements name the same file")
	}
	for _, path := range []string{q.output, q.saved} {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder; name a file", path)
		}
	}
	return nil
}

// parseType reads --type. An empty one, as from an unset shell variable, is a mistake too.
func (q *quantizeCommand) parseType(flags *pflag.FlagSet) (err error) {
	if !flags.Changed("type") {
		return nil
	}
	q.uniform, err = gguf.ParseType(q.typeName)
	if err != nil {
		return fmt.Errorf("unknown type %q; choose from %v", q.typeName, quantize.Types())
	}
	return nil
}

func (q *quantizeCommand) run(ctx context.Context, name string) error {
	path, err := resolveModel(ctx, name)
	if err != nil {
		return err
	}
	inputs := slices.Concat(gguf.PartNames(path), q.texts, q.heldOut, []string{q.saved})
	if err := protectInputs(q.output, inputs); err != nil {
		return err
	}
	q.progress = terminal.NewProgress(os.Stderr)
	defer q.progress.Clear()
	options := quantize.Options{Threads: q.threads, MemoryBytes: q.memoryBytes, Progress: q.progress.Count}
	q.source, err = quantize.Open(path, options)
	if err != nil {
		return err
	}
	defer func() { _ = q.source.Close() }()
	switch {
	case q.typeName != "":
		return q.writeUniform(ctx)
	case q.check != "":
		return q.checkPlan(ctx)
	case q.frontier:
		return q.printFrontier(ctx)
	}
	m, err := q.measure(ctx)
	if err != nil {
		return err
	}
	plan, err := q.source.Search(ctx, m, q.goal)
	if err != nil {
		return err
	}
	return q.write(ctx, plan, m)
}

// measure reads the texts, and loads the measurements or takes them.
func (q *quantizeCommand) measure(ctx context.Context) (*quantize.Measurements, error) {
	if err := q.source.CheckBudget(cmp.Or(q.goal.Budget, math.MaxInt64)); err != nil {
		return nil, err
	}
	calibration, err := readProse(ctx, q.texts...)
	if err != nil {
		return nil, err
	}
	var heldOut *string
	if len(q.heldOut) > 0 {
		text, err := readProse(ctx, q.heldOut...)
		if err != nil {
			return nil, err
		}
		heldOut = &text
	}
	q.text, err = q.source.NewText(calibration, heldOut, q.tokens)
	if err != nil {
		return nil, err
	}
	switch {
	case q.saved == "" && q.typeName != "":
		return q.source.Calibrate(ctx, q.text)
	case q.saved == "":
		return q.source.Measure(ctx, q.text)
	}
	return q.source.MeasureOnce(ctx, q.text, q.saved)
}

func (q *quantizeCommand) writeUniform(ctx context.Context) error {
	plan, err := q.source.Uniform(q.uniform)
	if err != nil {
		return err
	}
	var m *quantize.Measurements
	if len(q.texts) > 0 {
		m, err = q.measure(ctx)
		if err != nil {
			return err
		}
	}
	return q.write(ctx, plan, m)
}

func (q *quantizeCommand) checkPlan(ctx context.Context) error {
	recorded, goal, err := quantize.Recorded(q.check)
	if err != nil {
		return err
	}
	q.goal.Budget = goal.Budget
	q.goal.MinDecode = goal.MinDecode
	m, err := q.measure(ctx)
	if err != nil {
		return err
	}
	fresh, err := q.source.Search(ctx, m, q.goal)
	if err != nil {
		return err
	}
	if fresh.Hash() != recorded.Hash() {
		return fmt.Errorf("%s has the plan %s, but a fresh search gives %s",
			q.check, recorded.Hash(), fresh.Hash())
	}
	q.progress.Clear()
	_, err = fmt.Printf("plan %s matches a fresh search\n", fresh.Hash())
	return err
}

func (q *quantizeCommand) write(ctx context.Context, plan quantize.Plan, m *quantize.Measurements) error {
	if err := q.source.Write(ctx, q.output, plan, q.goal, m); err != nil {
		return err
	}
	result, err := q.source.Report(ctx, q.output, plan, m, q.text)
	if err != nil {
		return fmt.Errorf("%s is complete, but could not be evaluated: %w", q.output, err)
	}
	q.progress.Clear()
	if q.asJSON {
		return printJSON(result)
	}
	var r report
	r.add("wrote", "%s, %s bytes (%s)", q.output, humanize.Comma(result.Bytes), byteSize(result.Bytes))
	r.add("plan", "%s", result.Plan)
	for _, share := range result.Types {
		r.add(share.Type, "%s in %d of %d tensors", byteSize(share.Bytes), share.Tensors, len(plan))
	}
	if p := result.Predicted; p != nil {
		r.add("predicted", "KL %.5f; at most %.1f tokens/s of prefill and %.1f of decode",
			p.KL, p.Prefill, p.Decode)
	}
	if h := result.HeldOut; h != nil {
		r.add("measured", "KL %.5f; the same top token at %.1f%% of %d held-out positions",
			h.KL, 100*h.Agreement, h.Tokens)
	}
	return r.print()
}

func (q *quantizeCommand) printFrontier(ctx context.Context) error {
	m, err := q.measure(ctx)
	if err != nil {
		return err
	}
	points, err := q.source.Frontier(ctx, m, q.goal)
	if err != nil {
		return err
	}
	q.progress.Clear()
	if q.asJSON {
		return printJSON(points)
	}
	shown := quantize.Overview(points, frontierRows)
	fmt.Fprintf(os.Stderr, "%d of the %d plans on the frontier; --json lists all\n", len(shown), len(points))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "size\tbytes\tKL\tprefill tokens/s\tdecode tokens/s\t")
	for _, p := range shown {
		_, _ = fmt.Fprintf(table, "%s\t%d\t%.5f\t%.1f\t%.1f\t\n",
			byteSize(p.Bytes), p.Bytes, p.KL, p.Prefill, p.Decode)
	}
	return table.Flush()
}
