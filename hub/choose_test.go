package hub

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChoose(t *testing.T) {
	const (
		ternary = "mmproj-Q8_0 dspark-Q4_1 F16 Q2_0 Q2_0_g64 Q2_0-mtp PQ2_0"
		drafted = "PTQ1_0 PQ2_0 PQ2_0-MTP-Q8_0 DFlash2-Q8_0 DFlash2-BF16"
		split   = "Q8_0-00001-of-00002 Q8_0-00002-of-00002"
	)
	for _, c := range []struct{ repo, tags, tag, want string }{
		{"Ternary-Bonsai-8B", ternary, "Q2_0", "Q2_0"},
		{"Ternary-Bonsai-8B", ternary, "q2_0", "Q2_0"},
		{"Ternary-Bonsai-8B", ternary, "Q2_0_G64", "Q2_0_g64"},
		{"Ternary-Bonsai-8B", ternary, "q2_0-mtp", "Q2_0-mtp"},
		{"Ternary-Bonsai-8B", ternary, "Ternary-Bonsai-8B-F16.gguf", "F16"},
		{"Ternary-Bonsai-8B", ternary, "", "PQ2_0"},
		{"bitnet", "i2_s F16", "I2_S", "i2_s"},
		{"Ternary-Bonsai-8B", ternary + " PTQ1_0 Q1_0", "", "PTQ1_0"},
		{"Ternary-Bonsai-8B", ternary, "Q8_0", ""},
		{"Ternary-Bonsai-8B", ternary, "Q4_1", ""},
		{"Ternary-Bonsai-8B", ternary, "Q2", ""},
		{"Ternary-Bonsai-8B", ternary, "Ternary-Bonsai-8B-mmproj-Q8_0.gguf", ""},
		{"Bonsai-27B", "F16 Q1_0 mmproj-Q8_0", "", "Q1_0"},
		{"Qwen3-4B", "Q2_0 Q4_K_M Q8_0 mmproj-Q8_0", "", "Q8_0"},
		{"Qwen3-4B", "Q4_K_M mmproj-Q8_0", "", "Q4_K_M"},
		{"Qwen3-4B", "Q4_K_M Q4_K_S", "", ""},
		{"Qwen3-4B", "Q4_K_M " + split, "", "Q8_0-00001-of-00002"},
		{"Qwen3-4B", "Q4_K_M " + split, "Qwen3-4B-Q8_0-00002-of-00002.gguf", "Q8_0-00001-of-00002"},
		{"Qwen3-4B", "Q4_K_M Q8_0 " + split, "q8_0", "Q8_0"},
		{"Ternary-Bonsai-2-9B", drafted, "Q8_0", ""},
		{"Ternary-Bonsai-2-9B", drafted, "BF16", ""},
		{"Ternary-Bonsai-2-9B", drafted, "MTP-Q8_0", ""},
		{"Ternary-Bonsai-2-9B", drafted, "DFlash2-Q8_0", ""},
		{"Ternary-Bonsai-2-9B", drafted, "PQ2_0", "PQ2_0"},
		{"Ternary-Bonsai-2-9B", drafted, "pq2_0-mtp-q8_0", "PQ2_0-MTP-Q8_0"},
		{"Qwen3-4B", "Q4_K_M UD-Q4_K_M", "Q4_K_M", ""},
		{"Qwen3-4B", "Q4_K_M UD-Q4_K_XL", "UD-Q4_K_XL", "UD-Q4_K_XL"},
	} {
		var names []string
		for tag := range strings.FieldsSeq(c.tags) {
			names = append(names, c.repo+"-"+tag+".gguf")
		}
		files := modelsAmong(names)
		got, err := choose("owner/"+c.repo, files, c.tag)
		if c.want != "" {
			assert.Equal(t, c.repo+"-"+c.want+".gguf", got, c)
			continue
		}
		var choice *ChoiceError
		require.ErrorAs(t, err, &choice, c)
		for i, tag := range choice.Choices {
			got, _ := choose("owner/"+c.repo, files, tag)
			assert.Equal(t, files[i], got, "every choice offered must work")
		}
	}
}

func TestTagOf(t *testing.T) {
	for name, want := range map[string]string{
		"m-PQ2_0-MTP-Q8_0.gguf":          "PQ2_0-MTP-Q8_0",
		"PQ2_0-MTP-Q8_0.gguf":            "PQ2_0-MTP-Q8_0",
		"m-BF16-MTP-Q8_0.gguf":           "BF16-MTP-Q8_0",
		"m-Q4_0-output-F16.gguf":         "Q4_0-output-F16",
		"m-MTP-Q8_0.gguf":                "Q8_0",
		"m-bf16-Q4_K_M.gguf":             "Q4_K_M",
		"m-Q2.5-14B.IQ4_XS.gguf":         "IQ4_XS",
		"m-Q2.5-14B-f16.gguf":            "f16",
		"m-q4.gguf":                      "q4",
		"m.gguf":                         "m",
		"Q6_K/model-00001-of-00002.gguf": "Q6_K",
	} {
		assert.Equal(t, want, tagOf(name), name)
	}
}

func TestAuxiliaryFilesAreNoModels(t *testing.T) {
	assert.Empty(t, modelsAmong([]string{
		"m-DFlash2-BF16.gguf", "m-dflash.gguf", "m-DSpark3-Q4_1.gguf", "dflash2/m-Q8_0.gguf",
		"mmproj-F16.gguf", "m-EAGLE3-Q8_0.gguf", "mtp-m-Q8_0.gguf", "imatrix.gguf",
	}))
	models := []string{"Eagle-7B-Q8_0.gguf", "m-PQ2_0-mtp.gguf", "m-imatrix-Q4_0.gguf", "mdflashy-Q8_0.gguf"}
	assert.Equal(t, models, modelsAmong(models))
}
