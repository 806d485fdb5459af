package model

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// These digests are in users' files. The models have every optional tensor and setting between them.
func TestFingerprintsNeverChange(t *testing.T) {
	want := map[string]string{
		"llama":  "cfc89d5f800afa8b2a87404029d7f4a6632c95c35f897e4e860f70249bb65525",
		"qwen2":  "fb95afe4de9b5cec0531b2df48d9887600d628a2e371ca43482d3d291010d229",
		"qwen3":  "43124f02c736fde443810ae38e047b2389edfdc15a9826c11790fb5ee095bed4",
		"qwen35": "d160c353b2079ce94060762dacd3fca29680bd9c0a66e73b827733ae7139a78a",
	}
	for name := range architectures {
		m := open(t, "testdata/v1/"+name+".gguf", Options{})
		assert.Equal(t, want[name], fmt.Sprintf("%x", m.fingerprint), name)
	}
}
