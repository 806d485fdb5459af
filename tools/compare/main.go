// Command compare times prism beside its peers, in alternating runs, and prints the table of
// docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"

	"prism/internal/atomicfile"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var e engines
	flag.StringVar(&e.prism, "prism", "./prism", "the prism `program`")
	flag.StringVar(&e.ik, "peer", "",
		"ik_llama.cpp's llama-bench `program`, with llama-sweep-bench beside it")
	flag.StringVar(&e.fork, "fork", "", "the llama-bench `program` of PrismML's llama.cpp, if there is one")
	flag.StringVar(&e.folder, "models", "build/models", "the `folder` that keeps the random-weight files")
	flag.IntVar(&e.threads, "threads", 2, "threads for every engine")
	rounds := flag.Int("rounds", 3, "how often to run everything")
	expertLayers := flag.Int("expert-layers", 12, "how many layers of the 35B-A3B to time; 12 fit in 8 GB")
	only := flag.String("only", "", "a `regexp` that picks rows by name")
	chart := flag.String("chart", "", "write the chart to this SVG `file`")
	flag.Parse()

	pattern, err := regexp.Compile("(?i)" + *only)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(
		allRows(*expertLayers),
		func(r row) bool { return !pattern.MatchString(r.subject.work()) },
	)
	if e.ik == "" || len(rows) == 0 || *rounds < 1 {
		return errors.New("give -peer, at least one round, and an -only that matches a row")
	}
	results := timings{}
	for round := range *rounds {
		if err := results.addRound(ctx, e, rows, round); err != nil {
			return err
		}
	}
	var lines []line
	for _, r := range rows {
		lines = append(lines, results.summarize(r))
	}
	fmt.Print(table(lines))
	if *chart == "" {
		return nil
	}
	return atomicfile.Write(*chart, func(w io.Writer) error { return writeChart(w, lines) })
}

// timings holds each trial's result in each round.
type timings map[trial][]rates

func (results timings) addRound(ctx context.Context, e engines, rows []row, round int) error {
	for _, r := range rows {
		for _, t := range append([]trial{r.prefillPeer, r.subject}, r.decodePeers...) {
			timed := len(results[t]) > round // rows share their peers' trials
			if timed || (t.engine == fork && e.fork == "") {
				continue
			}
			measured, err := e.time(ctx, t)
			if err != nil {
				return fmt.Errorf("%s: %w", t, err)
			}
			fmt.Fprintf(os.Stderr, "round %d: %s: %.1f / %.2f tokens/s\n",
				round+1, t, measured.Prefill, measured.Decode)
			results[t] = append(results[t], measured)
		}
	}
	return nil
}
