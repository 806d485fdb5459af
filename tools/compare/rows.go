package main

import (
	"fmt"
	"strings"
)

// The engines.
const (
	prism = "prism"
	ik    = "ik_llama.cpp"
	fork  = "PrismML's llama.cpp"
)

// A trial is one engine timed on one file.
type trial struct {
	engine, shape, weights string
	isa                    string // caps prism's kernels
	depth                  int
	decodeOnly             bool
}

// prompt is shorter for the largest shape, where the peers take seconds a token.
func (t trial) prompt() int {
	switch {
	case t.decodeOnly:
		return 0
	case t.shape == "27b":
		return 128
	}
	return 512
}

func (t trial) generate() int { return map[string]int{"1.7b": 64, "8b": 32, "27b": 16}[t.shape] }

// work describes the trial apart from its engine.
func (t trial) work() string {
	text := strings.ToUpper(t.shape) + " " + t.weights
	if t.depth > 0 {
		text += fmt.Sprint(" at depth ", t.depth)
	}
	if t.isa != "" {
		text += ", " + t.isa
	}
	return text
}

func (t trial) String() string { return t.engine + " on " + t.work() }

// A row compares prism with a peer's prefill, and with the fastest of some peers' decoding.
type row struct {
	subject, prefillPeer trial
	decodePeers          []trial
}

// againstYardstick compares with ik_llama.cpp on its own ternary type, the fastest ternary kernel known.
func againstYardstick(subject trial) row {
	yardstick := trial{engine: ik, shape: subject.shape, weights: "IQ2_BN", depth: subject.depth}
	return row{subject, yardstick, []trial{yardstick}}
}

func allRows() (rows []row) {
	add := func(t trial) { t.engine = prism; rows = append(rows, againstYardstick(t)) }
	for _, shape := range []string{"27b", "8b"} {
		for _, weights := range []string{"PQ2_0", "PTQ1_0", "Q2_0_G128", "Q2_0", "Q1_0"} {
			add(trial{shape: shape, weights: weights})
		}
		// Both peers read one-bit files, so that decoding is compared on the same bytes.
		rows[len(rows)-1].decodePeers = []trial{
			{engine: ik, shape: shape, weights: "Q1_0", decodeOnly: true},
			{engine: fork, shape: shape, weights: "Q1_0", decodeOnly: true},
		}
	}
	add(trial{shape: "8b", weights: "PQ2_0", isa: "avx2"})
	add(trial{shape: "8b", weights: "Q1_0", isa: "avx2"})
	add(trial{shape: "1.7b", weights: "PQ2_0"})
	add(trial{shape: "1.7b", weights: "Q1_0"})
	add(trial{shape: "1.7b", weights: "PQ2_0", depth: 4096})
	for _, weights := range []string{"Q8_0", "Q4_0", "Q4_K_M"} {
		peer := trial{engine: ik, shape: "1.7b", weights: weights}
		rows = append(rows, row{trial{engine: prism, shape: "1.7b", weights: weights}, peer, []trial{peer}})
	}
	return rows
}
