package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// engines says where the programs are and how to run them.
type engines struct {
	prism, ik, fork string
	folder          string // of the model files
	threads         int
}

// rates are a trial's result. The names in JSON are those of prism bench.
type rates struct {
	Prefill     float64 `json:"prefill_tokens_per_second"`
	Decode      float64 `json:"decode_tokens_per_second"`
	DecodeBytes float64 `json:"decode_bytes_per_second"`
	ReadBytes   float64 `json:"read_bytes_per_second"`
}

func (e engines) time(ctx context.Context, t trial) (rates, error) {
	path, err := modelFile(e.folder, t.shape, t.weights, t.layers)
	if err != nil {
		return rates{}, err
	}
	sizes := []any{"-t", e.threads, "-p", t.prompt(), "-n", t.generate(), "-r", 1}
	switch {
	case t.engine == prism:
		return prismBench(ctx, t, e.prism, append([]any{"bench", path}, sizes...))
	case t.depth > 0:
		return e.sweep(ctx, t, path)
	case t.engine == ik:
		return llamaBench(ctx, t, e.ik, append(sizes, "-m", path, "-rtr", 1)) // repacked at run time
	}
	return llamaBench(ctx, t, e.fork, append(sizes, "-m", path))
}

func prismBench(ctx context.Context, t trial, program string, args []any) (rates, error) {
	output, _, err := execute(ctx, t, program, append(args, "-d", t.depth, "--fill", "copy", "--json")...)
	if err != nil {
		return rates{}, err
	}
	var measured rates
	err = json.Unmarshal(output, &measured)
	return measured, err
}

func llamaBench(ctx context.Context, t trial, program string, args []any) (measured rates, err error) {
	output, _, err := execute(ctx, t, program, append(args, "-o", "json")...)
	if err != nil {
		return rates{}, err
	}
	var tests []struct {
		Generated int     `json:"n_gen"`
		Rate      float64 `json:"avg_ts"`
	}
	// ik_llama.cpp reports its repacking on the same stream, just inside the array.
	objects := output[max(bytes.IndexByte(output, '{'), 0):]
	if err := json.Unmarshal(append([]byte("["), objects...), &tests); err != nil {
		return rates{}, fmt.Errorf("read the output of %s: %w", program, err)
	}
	for _, test := range tests {
		if test.Generated > 0 {
			measured.Decode = test.Rate
		} else {
			measured.Prefill = test.Rate
		}
	}
	return measured, nil
}

// sweep times ik_llama.cpp at a depth, which its llama-bench cannot do for prefill, with the cache type at
// which it is fastest there. The peer has to compute its way to the depth. The stride spares it only the
// decoding at each prompt on the way.
func (e engines) sweep(ctx context.Context, t trial, path string) (rates, error) {
	program := filepath.Join(filepath.Dir(e.ik), "llama-sweep-bench")
	_, log, err := execute(ctx, t, program,
		"-m", path, "-t", e.threads, "-rtr",
		"-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0",
		"-c", t.depth+t.prompt(), "-ub", t.prompt(), "-n", t.generate(), "--sweep-stride", t.depth/t.prompt(),
		"--output-format", "jsonl", "--log-file", filepath.Join(e.folder, "sweep"))
	if err != nil {
		return rates{}, err
	}
	for text := range bytes.Lines(log) {
		var step struct {
			Depth   int     `json:"n_kv"`
			Prefill float64 `json:"speed_pp"`
			Decode  float64 `json:"speed_tg"`
		}
		if json.Unmarshal(text, &step) == nil && step.Depth == t.depth {
			return rates{Prefill: step.Prefill, Decode: step.Decode}, nil
		}
	}
	return rates{}, fmt.Errorf("%s did not report depth %d", program, t.depth)
}

func execute(ctx context.Context, t trial, program string, args ...any) (stdout, stderr []byte, err error) {
	command := exec.CommandContext(ctx, program)
	for _, arg := range args {
		command.Args = append(command.Args, fmt.Sprint(arg))
	}
	var log bytes.Buffer
	command.Env = append(os.Environ(), "PRISM_ISA="+t.isa)
	command.Stderr = &log
	stdout, err = command.Output()
	if err != nil {
		return nil, nil, fmt.Errorf("%w\n%s", err, &log)
	}
	return stdout, log.Bytes(), nil
}
