package randommodel

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"prism/gguf"
	"prism/tokenize"
)

const chatTemplate = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

func (s Shape) metadata(random *rand.Rand) gguf.Metadata {
	metadata := gguf.Metadata{
		"general.architecture":    s.Architecture,
		"general.name":            "random weights",
		"tokenizer.chat_template": chatTemplate,
	}
	add := func(prefix string, keys gguf.Metadata) {
		for key, value := range keys {
			metadata[prefix+"."+key] = value
		}
	}
	add(s.Architecture, s.sizes())
	add("tokenizer.ggml", s.tokenizer())
	if s.RotationBlock != 0 {
		add("prism.hadamard", s.rotation(random))
	}
	return metadata
}

func (s Shape) sizes() gguf.Metadata {
	keys := gguf.Metadata{
		"block_count": uint32(s.Layers), "context_length": uint32(s.Context),
		"embedding_length": uint32(s.Width), "feed_forward_length": uint32(s.FeedForward),
		"attention.head_count": uint32(s.Heads), "attention.head_count_kv": uint32(s.KVHeads),
		"attention.key_length": uint32(s.HeadSize), "attention.value_length": uint32(s.HeadSize),
		"attention.layer_norm_rms_epsilon": float32(1e-6), "rope.freq_base": float32(1e6),
	}
	if s.hybrid() {
		maps.Copy(keys, gguf.Metadata{
			"rope.freq_base": float32(1e7), "rope.dimension_count": uint32(64), "rope.dimension_sections": []int32{11, 11, 10, 0},
			"ssm.conv_kernel": uint32(convolutionTaps), "ssm.state_size": uint32(stateSize),
			"ssm.group_count": uint32(s.KeyHeads), "ssm.time_step_rank": uint32(s.ValueHeads),
			"ssm.inner_size": uint32(s.ValueHeads * stateSize), "full_attention_interval": uint32(attentionInterval),
		})
	}
	return keys
}

// tokenizer has the 256 bytes under their own ids, then a few merges, the ChatML tokens and filler words.
func (s Shape) tokenizer() gguf.Metadata {
	const normal, control, userDefined = 1, 3, 4
	var tokens []string
	var kinds []int32
	add := func(kind int32, spellings ...string) {
		for _, spelling := range spellings {
			tokens, kinds = append(tokens, spelling), append(kinds, kind)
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
	return gguf.Metadata{
		"model": "gpt2", "pre": "qwen2", "tokens": tokens, "token_type": kinds, "merges": merges,
		"eos_token_id": uint32(slices.Index(tokens, "<|im_end|>")), "add_bos_token": false,
	}
}

// rotation declares every matrix rotated, as Bonsai 2 does.
func (s Shape) rotation(random *rand.Rand) gguf.Metadata {
	var names []string
	var widths, signs []int32
	for _, p := range s.parts() {
		if p.role != matrix || p.name == "token_embd.weight" {
			continue
		}
		names = append(names, p.name)
		if width := int32(p.shape[0]); !slices.Contains(widths, width) {
			widths = append(widths, width)
			for range width {
				signs = append(signs, 2*random.Int32N(2)-1)
			}
		}
	}
	keys := gguf.Metadata{
		"version": uint32(1), "block_size": uint32(s.RotationBlock), "gdn_v_grouped": s.hybrid(),
		"transform": "normalized-sylvester-walsh-hadamard", "axis": "input-last-dimension",
		"sign_mode": "explicit", "sign_widths": widths, "sign_values": signs,
		"weight_names": names, "inverse_weight_names": []string{"token_embd.weight"},
	}
	if s.Tied {
		keys["version"], keys["tied_output"] = uint32(2), true
	}
	return keys
}
