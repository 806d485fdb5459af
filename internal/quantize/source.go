// Package quantize writes a model again with smaller tensor types: the best mix for a byte budget, one type
// throughout, or another packing of ternary weights.
//
// For a budget, Source.Measure prices every type for every matrix, Source.Search picks a Plan, Source.Write
// encodes it, and Source.Report compares the result with the source on text that played no part.
package quantize

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/quantize/encoder"
	"prism/model"
)

// chunkWeights is about how much one worker converts at a time.
const chunkWeights = 1 << 17

// Options configures a Source. The zero value suits this machine.
type Options struct {
	Threads int
	// MemoryBytes is the memory with which each model is loaded, or 0 for what is available.
	MemoryBytes int64
	// Progress, if set, is told how far each long task has come.
	Progress func(task string, done, total int)
}

// Source is a model file to quantize. It is only ever read.
type Source struct {
	path     string
	file     *gguf.File
	binding  *arch.Binding
	info     model.Info
	progress func(task string, done, total int)

	memoryBytes int64
}

// Open reads the header of a model file. The caller must close the result.
func Open(path string, options Options) (*Source, error) {
	info, err := model.Inspect(path, model.Options{Threads: options.Threads, NoMTP: true})
	if err != nil {
		return nil, err
	}
	if info.Experts.Count > 0 {
		return nil, arch.Unsupported("%s is a mixture of experts, which prism runs but cannot quantize; "+
			"use llama-quantize", path)
	}
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	binding, err := bind(file)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if options.Progress == nil {
		options.Progress = func(string, int, int) {}
	}
	return &Source{
		path: path, file: file, binding: binding, info: info,
		progress: options.Progress, memoryBytes: options.MemoryBytes,
	}, nil
}

func bind(file *gguf.File) (*arch.Binding, error) {
	config, err := arch.ReadConfig(file)
	if err != nil {
		return nil, err
	}
	return arch.Bind(file, &config)
}

// Close releases the file.
func (s *Source) Close() error { return s.file.Close() }

// checkPrecision fails if the source is no place to start rounding from.
func (s *Source) checkPrecision() error {
	for _, t := range s.file.Tensors {
		switch {
		case t.Type.IsLowBit():
			return fmt.Errorf("tensor %q is %v already: a Bonsai model can only be repacked, "+
				"with --type pq2_0, ptq1_0 or q2_0", t.Name, t.Type)
		case t.Type.BlockWeights() > 1 && t.Type != gguf.Q8_0:
			return fmt.Errorf("tensor %q is %v already, and rounding twice adds up the errors: "+
				"start from an F16, BF16 or Q8_0 file", t.Name, t.Type)
		}
	}
	if len(s.measured()) == 0 {
		return fmt.Errorf("%s has no matrix whose rows are a multiple of 32 weights", s.path)
	}
	return nil
}

// isMatrix reports whether a tensor can be rounded to blocks. Those of draft blocks go by their shape alone.
func (s *Source) isMatrix(t gguf.Tensor) bool {
	if row, runs := s.binding.Row(t.Name); runs && row.Kind != arch.Matrix {
		return false
	}
	return len(t.Shape) == 2 && fits(gguf.Q8_0, t)
}

// isMeasured reports whether a tensor is a matrix that prism runs, which those of draft blocks are not.
func (s *Source) isMeasured(t gguf.Tensor) bool {
	_, runs := s.binding.Row(t.Name)
	return runs && s.isMatrix(t)
}

func (s *Source) measured() []gguf.Tensor {
	unmeasured := func(t gguf.Tensor) bool { return !s.isMeasured(t) }
	return slices.DeleteFunc(slices.Clone(s.file.Tensors), unmeasured)
}

func fits(typ gguf.Type, t gguf.Tensor) bool { return t.Columns()%typ.BlockWeights() == 0 }

// bits returns the bits that a type spends on a weight.
func bits(t gguf.Type) float64 { return 8 * float64(t.BlockBytes()) / float64(t.BlockWeights()) }

// choices lists the types that a search may give a tensor, from the smallest up.
func (s *Source) choices(t gguf.Tensor) []gguf.Type {
	switch {
	case !s.isMatrix(t):
		return []gguf.Type{t.Type}
	case !s.isMeasured(t):
		return []gguf.Type{gguf.Q8_0}
	}
	types := slices.DeleteFunc(encoder.Types(), func(typ gguf.Type) bool {
		return !fits(typ, t) || typ == t.Type
	})
	slices.SortStableFunc(types, func(a, b gguf.Type) int { return cmp.Compare(bits(a), bits(b)) })
	return append(types, t.Type)
}

// convert returns the tensor's data as another type, which recode makes from a few whole rows at a time.
func (s *Source) convert(
	ctx context.Context, t gguf.Tensor, to gguf.Type, recode func(dst, src []byte) error,
) ([]byte, error) {
	chunkRows := (chunkWeights + t.Columns() - 1) / t.Columns()
	chunks := (t.Rows() + chunkRows - 1) / chunkRows
	rowBytes := to.RowBytes(t.Columns())
	data := make([]byte, t.Rows()*rowBytes)
	err := s.parallel(ctx, chunks, func(chunk int) error {
		first := chunk * chunkRows
		rows := min(chunkRows, t.Rows()-first)
		src := make([]byte, rows*t.RowBytes())
		if _, err := s.file.Data(t).ReadAt(src, int64(first*t.RowBytes())); err != nil {
			return err
		}
		return recode(data[first*rowBytes:][:rows*rowBytes], src)
	})
	if err != nil {
		return nil, fmt.Errorf("tensor %q as %v: %w", t.Name, to, err)
	}
	return data, nil
}

// encode returns the tensor's data rounded to another type.
func (s *Source) encode(
	ctx context.Context, t gguf.Tensor, to gguf.Type, packed encoder.PackedMetric,
) ([]byte, error) {
	metric, err := packed.Unpack(t.Columns())
	if err != nil {
		return nil, err
	}
	return s.convert(ctx, t, to, func(dst, src []byte) error {
		weights := make([]float32, len(src)/t.RowBytes()*t.Columns())
		gguf.Decode(t.Type, weights, src)
		_, err := encoder.Encode(to, dst, weights, metric)
		return err
	})
}

// parallel runs jobs 0 to n-1 until one fails.
func (s *Source) parallel(ctx context.Context, n int, job func(i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(s.info.Threads)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return job(i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// hash returns the SHA-256 of the whole file, or of a split model's files one after the other.
func (s *Source) hash(ctx context.Context) (string, error) {
	sum := sha256.New()
	for _, path := range gguf.PartNames(s.path) {
		if err := copyFile(ctx, sum, path); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func copyFile(ctx context.Context, w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return copyAll(ctx, w, file)
}

// copyAll is an io.Copy that stops when ctx ends.
func copyAll(ctx context.Context, w io.Writer, r io.Reader) error {
	for ctx.Err() == nil {
		if n, err := io.Copy(w, io.LimitReader(r, 16<<20)); n == 0 || err != nil {
			return err
		}
	}
	return ctx.Err()
}
