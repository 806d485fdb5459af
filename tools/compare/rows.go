package main

import (
	"cmp"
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
	layers                 int // if not all of the shape's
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

// generate gives every shape about the same time to decode in.
func (t trial) generate() int { return cmp.Or(map[string]int{"8b": 32, "27b": 16}[t.shape], 64) }

// work describes the trial apart from its engine.
func (t trial) work() string {
	text := strings.ToUpper(t.shape) + " " + t.weights
	if t.layers > 0 {
		text += fmt.Sprintf(", %d layers", t.layers)
	}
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

// against compares prism with ik_llama.cpp on weights of the given type.
func against(subject trial, peerWeights string) row {
	subject.engine = prism
	peer := trial{
		engine:  ik,
		shape:   subject.shape,
		weights: peerWeights,
		depth:   subject.depth,
		layers:  subject.layers,
	}
	return row{subject: subject, prefillPeer: peer, decodePeers: []trial{peer}}
}

// yardstick is ik_llama.cpp's own ternary type, which has the fastest ternary kernel known.
const yardstick = "IQ2_BN"

func allRows(expertLayers int) []row {
	var rows []row
	for _, shape := range []string{"27b", "8b"} {
		for _, weights := range []string{"PQ2_0", "PTQ1_0", "Q2_0_G128", "Q2_0"} {
			rows = append(rows, against(trial{shape: shape, weights: weights}, yardstick))
		}
		// Both peers read one-bit files, so that decoding is compared on the same bytes.
		oneBit := against(trial{shape: shape, weights: "Q1_0"}, yardstick)
		oneBit.decodePeers = []trial{
			{engine: ik, shape: shape, weights: "Q1_0", decodeOnly: true},
			{engine: fork, shape: shape, weights: "Q1_0", decodeOnly: true},
		}
		rows = append(rows, oneBit)
	}
	for _, subject := range []trial{
		{shape: "8b", weights: "PQ2_0", isa: "avx2"},
		{shape: "8b", weights: "Q1_0", isa: "avx2"},
		{shape: "8b", weights: "PQ2_0", depth: 4096},
		{shape: "8b", weights: "PQ2_0", depth: 16384},
		{shape: "bitnet", weights: "PQ2_0"},
		{shape: "1.7b", weights: "PQ2_0"},
		{shape: "1.7b", weights: "Q1_0"},
		{shape: "1.7b", weights: "PQ2_0", depth: 4096},
		{shape: "1.7b", weights: "PQ2_0", depth: 16384},
	} {
		rows = append(rows, against(subject, yardstick))
	}
	for _, weights := range []string{"Q8_0", "Q4_0", "Q4_K_M"} {
		rows = append(rows, against(trial{shape: "1.7b", weights: weights}, weights))
	}
	for _, weights := range []string{"Q4_0", "Q4_K_M"} {
		rows = append(rows, against(trial{shape: "35b-a3b", weights: weights, layers: expertLayers}, weights))
	}
	return rows
}
