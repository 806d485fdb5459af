package randommodel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/arch"
	"prism/tokenize"
)

const chatTemplate = "{% for m in messages %}" +
	"<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

func (s Shape) metadata(random *rand.Rand) gguf.Metadata {
	metadata := arch.Metadata(s.config())
	metadata["general.name"] = "random weights"
	metadata["tokenizer.chat_template"] = chatTemplate
	add := func(prefix string, keys gguf.Metadata) {
		for key, value := range keys {
			metadata[prefix+"."+key] = value
		}
	}
	add("tokenizer.ggml", s.tokenizer())
	if s.RotationBlock != 0 {
		add("prism.hadamard", s.rotation(random))
	}
	return metadata
}

// tokenizer has the 256 bytes under their own ids, then a few merges, the ChatML tokens and filler words.
func (s Shape) tokenizer() gguf.Metadata {
	const normal, control, userDefined = 1, 3, 4
	var tokens []string
	var kinds []int32
	add := func(kind int32, spellings ...string) {
		for _, spelling := range spellings {
			tokens = append(tokens, spelling)
			kinds = append(kinds, kind)
		}
	}
	for _, r := range tokenize.Alphabet() {
		add(normal, string(r))
	}
	merges := []string{"Ġ t", "h e", "i n", "Ġ a", "Ġt he", "e r", "o n", "r e"}
	for _, merge := range merges {
		add(normal, strings.ReplaceAll(merge, " ", ""))
	}
	add(control, "<|endoftext|>", "<|im_start|>", "<|im_end|>")
	add(userDefined, "<think>", "</think>", "<tool_call>", "</tool_call>")
	for id := len(tokens); id < s.Vocabulary; id++ {
		add(normal, fmt.Sprint("Ġw", id))
	}
	if s.Sees {
		tokens = tokens[:len(tokens)-3]
		kinds = kinds[:len(tokens)]
		add(control, "<|vision_start|>", arch.ImagePlaceholder, "<|vision_end|>")
	}
	return gguf.Metadata{
		"model":         "gpt2",
		"pre":           "qwen2",
		"tokens":        tokens,
		"token_type":    kinds,
		"merges":        merges,
		"eos_token_id":  uint32(slices.Index(tokens, "<|im_end|>")),
		"add_bos_token": false,
	}
}

// rotation declares every matrix rotated, as Bonsai 2 does.
func (s Shape) rotation(random *rand.Rand) gguf.Metadata {
	var names []string
	var widths, signs []int32
	for _, t := range s.tensors() {
		if !t.Rotatable() {
			continue
		}
		names = append(names, t.Name)
		if width := int32(t.Shape[0]); !slices.Contains(widths, width) {
			widths = append(widths, width)
			for range width {
				signs = append(signs, 2*random.Int32N(2)-1)
			}
		}
	}
	keys := gguf.Metadata{
		"version":              uint32(1),
		"block_size":           uint32(s.RotationBlock),
		"gdn_v_grouped":        s.hybrid(),
		"transform":            "normalized-sylvester-walsh-hadamard",
		"axis":                 "input-last-dimension",
		"sign_mode":            "explicit",
		"sign_widths":          widths,
		"sign_values":          signs,
		"weight_names":         names,
		"inverse_weight_names": []string{arch.EmbeddingName},
	}
	if s.Tied {
		keys["version"] = uint32(2)
		keys["tied_output"] = true
	}
	return keys
}
