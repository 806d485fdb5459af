package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"prism": main})
}

// TestScripts runs testdata/script, with the reference models in $MODELS, an empty model cache and no hub.
func TestScripts(t *testing.T) {
	models, err := filepath.Abs("../../testdata/models")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("MODELS", models)
			env.Setenv("HF_HOME", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("HF_HUB_OFFLINE", "1")
			return nil
		},
	})
}
