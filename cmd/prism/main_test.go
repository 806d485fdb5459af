package main

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"prism/internal/npy"
)

const (
	denseModel  = "../../testdata/models/llama.Q8_0.gguf"
	hybridModel = "../../testdata/models/qwen35.Q1_0.gguf"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"prism": main})
}

// TestScripts runs testdata/script, with the reference models in $MODELS, an empty model cache and no hub.
func TestScripts(t *testing.T) {
	models, err := filepath.Abs("../../testdata/models")
	require.NoError(t, err)
	testdata, err := filepath.Abs("testdata")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"near":     near,
			"unescape": unescape,
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("MODELS", models)
			env.Setenv("TESTDATA", testdata)
			env.Setenv("HF_HOME", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("HF_HUB_OFFLINE", "1")
			return nil
		},
	})
}

func TestASignalThatArrivesTwiceCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, signal := context.WithCancel(t.Context())
		var fatal atomic.Bool // whether another signal would end the process
		afterEcho(ctx, func() { fatal.Store(true) })
		signal()
		time.Sleep(signalEcho / 2)
		require.False(t, fatal.Load())
		time.Sleep(signalEcho)
		require.True(t, fatal.Load())
	})
}

// near GOT WANT LIMIT checks the relative RMS error of two .npy files, averaged over their rows.
func near(ts *testscript.TestScript, _ bool, args []string) {
	got, err := npy.ReadFile(ts.MkAbs(args[0]))
	ts.Check(err)
	want, err := npy.ReadFile(ts.MkAbs(args[1]))
	ts.Check(err)
	limit, err := strconv.ParseFloat(args[2], 64)
	ts.Check(err)
	mean := 0.0
	for i, row := range want {
		var gaps, squares float64
		for j, value := range row {
			gap := float64(got[i][j] - value)
			gaps += gap * gap
			squares += float64(value * value)
		}
		mean += math.Sqrt(gaps/squares) / float64(len(want))
	}
	if len(got) != len(want) || math.IsNaN(mean) || mean > limit {
		ts.Fatalf("%d rows against %d, with an error of %g", len(got), len(want), mean)
	}
}

// unescape FILE TEXT writes bytes that an archive cannot hold, given in Go's string syntax.
func unescape(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
