// Command twin rewrites a small trained llama model as a fully ternary or one-bit model that still speaks.
//
//	go run ./tools/twin [-rotate] F16.gguf PQ2_0|Q1_0 OUT.gguf
//
// Random weights cannot show what rounding costs, because only trained activations have outliers. A twin has
// the activations of its source, and runs on the low-bit kernels alone. Each matrix becomes a sum of a few
// low-bit planes, laid side by side, and every vector that a matrix reads is repeated once for each plane.
package main

import (
	"errors"
	"flag"
	"log"

	"prism/gguf"
)

func main() {
	log.SetFlags(0)
	rotate := flag.Bool("rotate", false, "declare a Hadamard rotation in blocks of 128")
	flag.Parse()
	if err := run(flag.Args(), *rotate); err != nil {
		log.Fatal("twin: ", err)
	}
}

func run(args []string, rotate bool) error {
	if len(args) != 3 {
		return errors.New("usage: twin [-rotate] F16.gguf PQ2_0|Q1_0 OUT.gguf")
	}
	kind, err := gguf.ParseType(args[1])
	if err != nil {
		return err
	}
	return writeTwin(args[0], args[2], kind, rotate)
}
