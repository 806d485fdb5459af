package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A comparison holds medians over the rounds. Ratios are taken within each round, where the runs were
// neighbours.
type comparison struct {
	ours, theirs       float64
	ratio              float64
	minRatio, maxRatio float64
}

// A line is a row's result.
type line struct {
	name            string
	prefill, decode comparison
	readShare       float64 // of the machine's read rate that decoding's weights reach
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (results timings) compare(subject trial, peers []trial, rate func(rates) float64) comparison {
	var ours, theirs, ratios []float64
	for round, measured := range results[subject] {
		fastest := 0.0
		for _, peer := range peers {
			if len(results[peer]) > 0 {
				fastest = max(fastest, rate(results[peer][round]))
			}
		}
		ours = append(ours, rate(measured))
		theirs = append(theirs, fastest)
		ratios = append(ratios, rate(measured)/fastest)
	}
	return comparison{
		ours:     median(ours),
		theirs:   median(theirs),
		ratio:    median(ratios),
		minRatio: slices.Min(ratios),
		maxRatio: slices.Max(ratios),
	}
}

func (results timings) summarize(r row) line {
	var readShares []float64
	for _, measured := range results[r.subject] {
		readShares = append(readShares, measured.DecodeBytes/measured.ReadBytes)
	}
	prefill := func(r rates) float64 { return r.Prefill }
	decode := func(r rates) float64 { return r.Decode }
	return line{
		name:      r.subject.work(),
		prefill:   results.compare(r.subject, []trial{r.prefillPeer}, prefill),
		decode:    results.compare(r.subject, r.decodePeers, decode),
		readShare: median(readShares),
	}
}

func (c comparison) cells() string {
	return fmt.Sprintf("%.1f | %.1f | **%.2f×** (%.2f–%.2f)", c.ours, c.theirs, c.ratio, c.minRatio,
		c.maxRatio)
}

func table(lines []line) string {
	var text strings.Builder
	text.WriteString(
		"| Work | Prefill | Peer | Ratio (range) | Decode | Peer | Ratio (range) | Of read rate |\n",
	)
	text.WriteString("|---|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, l := range lines {
		fmt.Fprintf(&text, "| %s | %s | %s | %.0f%% |\n",
			l.name, l.prefill.cells(), l.decode.cells(), 100*l.readShare)
	}
	return text.String()
}

// writeChart draws the ratios as two panels of bars on one scale, with the peer's speed as a line through
// each.
func writeChart(w io.Writer, lines []line) error {
	const ( // in pixels
		width   = 780
		labels  = 210 // the width of the rows' names
		panel   = 285
		barRoom = 230 // the longest bar
		top     = 52
		pitch   = 19 // from row to row
	)
	largest := 1.0
	for _, l := range lines {
		largest = max(largest, l.prefill.ratio, l.decode.ratio)
	}
	unit := barRoom / largest
	bottom := top + pitch*len(lines)

	var svg strings.Builder
	text := func(x float64, y int, style, content string) {
		fmt.Fprintf(&svg, "<text x='%.0f' y='%d' %s>%s</text>\n", x, y, style, content)
	}
	fmt.Fprintf(&svg, "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "+
		"font-family='sans-serif' font-size='12' fill='#1f2328'>\n", width, bottom+26)
	svg.WriteString("<rect width='100%' height='100%' fill='white'/>\n")
	text(12, 20, "font-size='14' font-weight='bold'", "prism's speed as a multiple of its fastest peer's")
	for i, l := range lines {
		text(labels-8, top+pitch*i+11, "text-anchor='end'", l.name)
	}
	for p, title := range []string{"Prefill", "Decode"} {
		left := float64(labels + p*panel)
		text(left, top-8, "font-weight='bold'", title)
		for i, l := range lines {
			ratio := []comparison{l.prefill, l.decode}[p].ratio
			fmt.Fprintf(&svg, "<rect x='%.0f' y='%d' width='%.0f' height='14' fill='#5b9bd5'/>\n",
				left, top+pitch*i, ratio*unit)
			text(left+max(ratio, 1)*unit+5, top+pitch*i+11, "", fmt.Sprintf("%.1f×", ratio))
		}
		fmt.Fprintf(&svg, "<path d='M%.0f %dV%d' stroke='#1f2328' stroke-dasharray='3 2'/>\n",
			left+unit, top-2, bottom)
		text(left+unit, bottom+14, "text-anchor='middle'", "peer")
	}
	_, err := io.WriteString(w, svg.String()+"</svg>\n")
	return err
}
