package verify

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
)

func requirePass(t *testing.T, options Options) *Report {
	report, err := Run(t.Context(), options)
	require.NoError(t, err)
	for _, result := range report.Results {
		if result.Failure != nil {
			t.Errorf("%s\nprism verify --replay %s", result.Failure, result.Failure.File)
		}
	}
	require.NoError(t, report.Err())
	return report
}

// TestKernels runs every case of the command, under half of its schedules to save time.
func TestKernels(t *testing.T) {
	all := everySchedule
	everySchedule = []schedule{
		{threads: 1, batching: whole},
		{threads: 1, batching: single},
		{threads: 3, batching: growing},
	}
	defer func() { everySchedule = all }()
	report := requirePass(t, Options{})
	for _, saved := range regressions() {
		ran := slices.ContainsFunc(report.Results, func(r Result) bool { return r.Kernel == saved.Kernel })
		assert.True(t, ran, saved.Kernel)
	}
}

func TestModel(t *testing.T) {
	const file = "../../testdata/models/qwen35-rotated.PTQ1_0.gguf"
	report := requirePass(t, Options{Model: file, Kernel: "MODEL-*"})
	assert.Contains(t, report.Results[len(report.Results)-1].Note, "mean KL")
}

// The bounds must be tight enough to show the least change that the bytes of a matrix allow.
func TestOneWrongBitCannotHide(t *testing.T) {
	var c checker
	defer c.memory.close()
	defer c.packed.memory.close()
	for _, p := range products() {
		columns := 1024
		if p.exact || p.weights.BlockWeights() == 1 {
			columns = 256 // the bound of a float sum grows with its length
		}
		for seed := range uint64(20) {
			d := newDraw(Case{Seed: seed})
			w := p.matrix(d, 3, columns, randomBytes, similarScale)
			problem := exactProduct(d, w, windowRows)
			flipOneBit(d, w)
			run := &trial{ctx: t.Context(), schedule: everySchedule[0], memory: &c.memory, packed: &c.packed}
			require.ErrorContains(t, run.run(problem, 0, nil), "the reference gives", "%+v, seed %d", p, seed)
			c.packed.clear()
		}
	}
}

// flipOneBit changes a weight by at least 0.5% of the largest, which spares only the low bits of scales and
// floats.
func flipOneBit(d *draw, w *weights) {
	before := make([]float32, w.Rows*w.Columns)
	after := make([]float32, w.Rows*w.Columns)
	gguf.Decode(w.Type, before, w.data)
	minChange := max(slices.Max(before), -slices.Min(before)) / 200
	for {
		at := d.IntN(len(w.data))
		bit := byte(1) << d.IntN(6)
		w.data[at] ^= bit
		gguf.Decode(w.Type, after, w.data)
		if !slices.EqualFunc(before, after, func(a, b float32) bool { return max(a-b, b-a) < minChange }) {
			return
		}
		w.data[at] ^= bit
	}
}

// ownTempDir collects the replay files of failures that a test provokes.
func ownTempDir(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	return dir
}

// checkOne runs a kernel that has one case, and returns its first result.
func checkOne(t *testing.T, options Options, build func(*draw) *problem) Result {
	fake := kernel{name: "fake", generators: []generator{{name: "only", cases: 1, make: build}}}
	report, err := run(t.Context(), options, []kernel{fake})
	require.NoError(t, err)
	assert.Equal(t, report.Results[0].Status == Pass, report.Passed)
	return report.Results[0]
}

// copier is a kernel in Go that copies its input, and then commits a fault.
func copier(fault func(t *trial, output, input []float32)) func(*draw) *problem {
	return func(d *draw) *problem {
		length := d.length("length", 5, 50)
		input := d.vector("input", length, gaussian)
		output := d.vector("output", length, nil)
		want, bound := output.expect(0, 0)
		copy(want, input.at(0, 0))
		bound[1] = 1
		bound[2] = 1e38
		return &problem{run: func(t *trial) error {
			copy(t.floats(output), t.floats(input))
			fault(t, t.floats(output), t.floats(input))
			return nil
		}}
	}
}

func beside(values []float32, index int) *float32 {
	return (*float32)(unsafe.Add(unsafe.Pointer(&values[0]), 4*index))
}

func TestFaultsAreNamedAndReplayed(t *testing.T) {
	ownTempDir(t)
	for problem, fault := range map[string]func(*trial, []float32, []float32){
		"output[row 0, head 0, value 3] is 7, but the reference": func(_ *trial, out, _ []float32) {
			out[3] = 7
		},
		"value 2] is NaN":       func(t *trial, out, _ []float32) { out[2] = prism.Floats(t.junk(4))[0] },
		"but the first run":     func(t *trial, out, _ []float32) { out[1] += float32(t.threads/3) / 1024 },
		"input was overwritten": func(_ *trial, _, in []float32) { in[4] = 0 },
		"next to a block":       func(_ *trial, out, _ []float32) { *beside(out, -1) = 1 },
	} {
		failure := checkOne(t, Options{Seed: 5}, copier(fault)).Failure
		require.NotNil(t, failure, problem)
		assert.Contains(t, failure.String(), "fake on scalar, generator only, case 0, seed 5 (length=")
		assert.Contains(t, failure.Problem, problem)

		text, err := os.ReadFile(failure.File)
		require.NoError(t, err)
		saved, err := ParseFailure(string(text))
		require.NoError(t, err)
		assert.Equal(t, failure.String(), checkOne(t, Options{Replay: saved}, copier(fault)).Failure.String())
	}
}

func TestPassLeavesNoFiles(t *testing.T) {
	dir := ownTempDir(t)
	assert.Equal(t, Pass, checkOne(t, Options{}, copier(func(*trial, []float32, []float32) {})).Status)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestGuardPageNamesTheCase(t *testing.T) {
	if os.Getenv("PRISM_TEST_OVERRUN") != "" {
		checkOne(t, Options{}, copier(func(_ *trial, out, in []float32) { out[0] = *beside(in, len(in)) }))
		return
	}
	dir := ownTempDir(t)
	crash := exec.Command(os.Args[0], "-test.run", t.Name())
	crash.Env = append(os.Environ(), "PRISM_TEST_OVERRUN=1")
	output, err := crash.CombinedOutput()
	if crash.ProcessState == nil {
		t.Skip("this emulator cannot start programs:", err)
	}
	require.Error(t, err)
	files, _ := filepath.Glob(filepath.Join(dir, "*", "running.json"))
	require.Len(t, files, 1, "%s", output)
	text, err := os.ReadFile(files[0])
	require.NoError(t, err)
	failure, err := ParseFailure(string(text))
	require.NoError(t, err)
	assert.Regexp(t, `fake on scalar, generator only, case 0, .*threads 1, `, failure.String())
}

func TestOnlyAPassPasses(t *testing.T) {
	t.Setenv("PRISM_ISA", "scalar")
	withAVX2 := []prism.ISA{prism.Scalar, prism.AVX2}
	onNEON := &Failure{Case: Case{Kernel: "rope", Generator: "gaussian"}, Path: "neon"}
	for message, options := range map[string]Options{
		"the budget ran out":                {Budget: time.Nanosecond},
		"a required path did not run: avx2": {Kernel: "finite", Require: withAVX2},
		"a required path did not run: neon": {Replay: onNEON},
	} {
		report, err := Run(t.Context(), options)
		require.NoError(t, err)
		assert.ErrorContains(t, report.Err(), message)
		assert.False(t, report.Passed)
	}
	assert.ErrorContains(t, new(Report).Err(), "no case ran")

	ctx, cancel := context.WithCancel(t.Context())
	_, err := Run(ctx, Options{Progress: func(int, int) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestWideVNNIStandsIn(t *testing.T) {
	all := []prism.ISA{prism.Scalar, prism.AVX2, prism.AVXVNNI, prism.AVX512VNNI}
	cascadeLake := paths{
		listed:    all,
		supported: []prism.ISA{prism.Scalar, prism.AVX2, prism.AVX512VNNI},
		fastest:   prism.AVX512VNNI,
	}
	assert.True(t, cascadeLake.covers(prism.AVXVNNI))
	haswell := paths{listed: all, supported: all[:2], fastest: prism.AVX2}
	assert.False(t, haswell.covers(prism.AVXVNNI))
}

func TestEveryByteReachesEveryLane(t *testing.T) {
	w := newWeights(prism.MatrixSpec{Type: gguf.Q4_0, Rows: 256 * maxLanes, Columns: 32})
	everyByte(newDraw(Case{}), w)
	seen := map[[3]int]bool{} // by lane, byte of the block and value
	size := gguf.Q4_0.BlockBytes()
	for i, value := range w.data {
		seen[[3]int{i / size % maxLanes, i % size, int(value)}] = true
	}
	assert.Equal(t, maxLanes*size*256, len(seen))
}

// FuzzReplay checks that any replay file is refused or is a case that passes.
func FuzzReplay(f *testing.F) {
	f.Add(`{"kernel":"rope","generator":"gaussian","case":1,"seed":2,
		"sizes":{"width":9,"rows":3},"path":"scalar"}`)
	f.Add(`{"kernel":"product-q6_k","generator":"shapes","sizes":{"rows":99999999999},"path":"scalar"}`)
	f.Add(`{"kernel":"convolve","generator":"extreme","case":9223372036854775807,"path":"scalar"}`)
	kernels := allKernels()
	f.Fuzz(func(t *testing.T, text string) {
		failure, err := ParseFailure(text)
		if err != nil {
			return
		}
		report, err := run(t.Context(), Options{Replay: failure}, slices.Clone(kernels))
		if err == nil && report.Err() != nil {
			assert.ErrorContains(t, report.Err(), "a required path", "%v", report.Results[0].Failure)
		}
	})
}
