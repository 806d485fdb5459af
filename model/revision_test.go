// With GOAMD64=v3, Go fuses multiplications and additions, which may change a last bit.
//go:build !amd64.v3

package model

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/model/internal/state"
)

const pinsPath = "internal/state/revision.json"

var repin = flag.Bool("repin", false, "record this CPU's arithmetic in "+pinsPath)

// State that was saved with other arithmetic must be computed again, and only state.Revision tells.
func TestRevisionCoversTheArithmetic(t *testing.T) {
	pins := map[string]string{}
	require.NoError(t, json.Unmarshal(readFile(t, pinsPath), &pins))
	supported, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, isa := range supported {
		t.Run(isa.String(), func(t *testing.T) {
			name := runtime.GOARCH + "/" + isa.String()
			switch {
			case *repin:
				pins[name] = arithmeticDigest(t, isa)
			case pins[name] == "":
				t.Skipf("%s has no digest for %s; -repin adds one", pinsPath, name)
			default:
				assert.Equal(t, pins[name], arithmeticDigest(t, isa),
					"The bits of state or logits have changed. If that is meant, raise state.Revision "+
						"(now %d) unless it has risen since the last release, and then run\n\n"+
						"\tgo test ./model -run TestRevisionCoversTheArithmetic -repin", state.Revision)
			}
		})
	}
	if *repin {
		text, err := json.MarshalIndent(pins, "", "  ")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(pinsPath, append(text, '\n'), 0o666))
	}
}

// arithmeticDigest hashes saved sessions, which hold the revision, and their logits. Between them they have
// each kind of product, cache and layer.
func arithmeticDigest(t *testing.T, isa prism.ISA) string {
	sum := sha256.New()
	for _, c := range []struct {
		path    string
		options Options
		tokens  int
	}{
		{path: fixtures + "qwen3-yarn.Q1_0.gguf", tokens: 4*prism.PageTokens + 3}, // two runs of pages
		{path: denseModel, options: Options{KV: prism.CacheQ4}, tokens: 9},
		{path: denseModel, options: Options{Exact: true}, tokens: 9},
		{path: fixtures + "llama.Q8_0.gguf", options: Options{KV: prism.CacheF16}, tokens: 9},
		{path: expertModel, options: Options{KV: prism.CacheQ8}, tokens: 9},
		{path: changed(t, mtpModel, fixGates), tokens: 9},
	} {
		c.options.ISA = isa
		s := newSession(t, open(t, c.path, c.options), SessionOptions{}, randomTokens(1, c.tokens)...)
		_, _ = sum.Write(saved(t, s))
		require.NoError(t, binary.Write(sum, binary.LittleEndian, logitsOf(t, s)))
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// fixGates keeps the C library out of the digest, since its last bits differ between systems. The recurrent
// layers then ask it only for exp(0) and exp(-1/4), on which all agree.
func fixGates(d *draftFile) {
	values := map[string]float32{
		"ssm_alpha.weight": 0,
		"ssm_beta.weight":  0,
		"ssm_dt.bias":      32, // its softplus is itself
		"ssm_a":            -1.0 / 128,
	}
	for _, tensor := range slices.Clone(d.tensors) {
		for suffix, value := range values {
			if strings.HasSuffix(tensor.Name, suffix) {
				d.set(tensor.Name, tensor.Shape, value)
			}
		}
	}
}
