package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

// TestHubScripts runs testdata/hub against a hub whose repository owner/repo has $MODEL in two parts.
func TestHubScripts(t *testing.T) {
	whole, err := filepath.Abs("../../testdata/models/qwen35-rotated.PQ2_0.gguf")
	require.NoError(t, err)
	server := httptest.NewServer(grudgingHub(splitInTwo(t, whole)))
	t.Cleanup(server.Close)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/hub",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("MODEL", whole)
			env.Setenv("HF_HOME", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("HF_ENDPOINT", server.URL)
			return nil
		},
	})
}

// splitInTwo returns the parts of a model by name.
func splitInTwo(t *testing.T, path string) map[string][]byte {
	whole, err := gguf.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, whole.Close()) }()
	copyData := func(w io.Writer, tensor gguf.Tensor) error {
		_, err := io.Copy(w, whole.Data(tensor))
		return err
	}
	parts := map[string][]byte{}
	for i, tensors := range [][]gguf.Tensor{whole.Tensors[:9], whole.Tensors[9:]} {
		metadata := gguf.Metadata{
			"split.no":            uint16(i),
			"split.count":         uint16(2),
			"split.tensors.count": int32(len(whole.Tensors)),
		}
		if i == 0 {
			maps.Copy(metadata, whole.Metadata)
		}
		var part bytes.Buffer
		require.NoError(t, gguf.Write(&part, metadata, tensors, copyData))
		parts[fmt.Sprintf("m-PQ2_0-%05d-of-00002.gguf", i+1)] = part.Bytes()
	}
	return parts
}

// grudgingHub serves files, but refuses every token and answers its first request with a rate limit.
func grudgingHub(files map[string][]byte) http.HandlerFunc {
	var listing []map[string]any
	for name, content := range files {
		hash := fmt.Sprintf("%x", sha256.Sum256(content))
		entry := map[string]any{"type": "file", "path": name, "size": len(content), "oid": hash}
		listing = append(listing, entry)
	}
	var requests atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case requests.Add(1) == 1:
			w.Header().Set("RateLimit", `"api";r=0;t=1`)
			w.WriteHeader(http.StatusTooManyRequests)
		case r.Header.Get("Authorization") != "":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/revision/"):
			_ = json.NewEncoder(w).Encode(map[string]string{"sha": strings.Repeat("a", 40)})
		case strings.Contains(r.URL.Path, "/tree/"):
			_ = json.NewEncoder(w).Encode(listing)
		default:
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(files[filepath.Base(r.URL.Path)]))
		}
	}
}
