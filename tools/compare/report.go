package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A comparison holds medians over the rounds. The ratio is taken within each round, where the runs were neighbours.
type comparison struct{ ours, theirs, ratio float64 }

type line struct {
	name            string
	prefill, decode comparison
	readShare       float64 // of the machine's read rate that decoding's weights reach
}

func median(rounds int, value func(round int) float64) float64 {
	values := make([]float64, rounds)
	for i := range values {
		values[i] = value(i)
	}
	slices.Sort(values)
	return (values[(rounds-1)/2] + values[rounds/2]) / 2
}

func (results timings) compare(subject trial, peers []trial, rate func(rates) float64) comparison {
	rounds := len(results[subject])
	ours := func(round int) float64 { return rate(results[subject][round]) }
	theirs := func(round int) (fastest float64) {
		for _, peer := range peers {
			if len(results[peer]) > 0 {
				fastest = max(fastest, rate(results[peer][round]))
			}
		}
		return fastest
	}
	return comparison{median(rounds, ours), median(rounds, theirs), median(rounds, func(i int) float64 { return ours(i) / theirs(i) })}
}

func (results timings) summarize(r row) line {
	own := results[r.subject]
	return line{
		name:      r.subject.work(),
		prefill:   results.compare(r.subject, []trial{r.prefillPeer}, func(r rates) float64 { return r.Prefill }),
		decode:    results.compare(r.subject, r.decodePeers, func(r rates) float64 { return r.Decode }),
		readShare: median(len(own), func(i int) float64 { return own[i].DecodeBytes / own[i].ReadBytes }),
	}
}

func table(lines []line) string {
	var text strings.Builder
	text.WriteString("| Work | Prefill | Peer | Ratio | Decode | Peer | Ratio | Of read rate |\n|---|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, l := range lines {
		fmt.Fprintf(&text, "| %s | %.1f | %.1f | **%.2f×** | %.1f | %.1f | **%.2f×** | %.0f%% |\n", l.name,
			l.prefill.ours, l.prefill.theirs, l.prefill.ratio, l.decode.ours, l.decode.theirs, l.decode.ratio, 100*l.readShare)
	}
	return text.String()
}

// writeChart draws the ratios as two panels of bars on one scale, with the peer's speed as a line through each.
func writeChart(w io.Writer, lines []line) error {
	const width, labels, panel, barRoom, top, pitch = 760, 190, 285, 230, 52, 19
	largest := 1.0
	for _, l := range lines {
		largest = max(largest, l.prefill.ratio, l.decode.ratio)
	}
	unit, bottom := barRoom/largest, top+pitch*len(lines)

	var svg strings.Builder
	text := func(x float64, y int, style, content string) {
		fmt.Fprintf(&svg, "<text x='%.0f' y='%d' %s>%s</text>\n", x, y, style, content)
	}
	fmt.Fprintf(&svg, "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='12' fill='#1f2328'>\n", width, bottom+26)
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
			fmt.Fprintf(&svg, "<rect x='%.0f' y='%d' width='%.0f' height='14' fill='#5b9bd5'/>\n", left, top+pitch*i, ratio*unit)
			text(left+max(ratio, 1)*unit+5, top+pitch*i+11, "", fmt.Sprintf("%.1f×", ratio))
		}
		fmt.Fprintf(&svg, "<path d='M%.0f %dV%d' stroke='#1f2328' stroke-dasharray='3 2'/>\n", left+unit, top-2, bottom)
		text(left+unit, bottom+14, "text-anchor='middle'", "peer")
	}
	_, err := io.WriteString(w, svg.String()+"</svg>\n")
	return err
}
