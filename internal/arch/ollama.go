package arch

import (
	"slices"
	"strings"

	"prism/gguf"
)

// Ollama's converter writes Qwen3.5 with llama.cpp's numbers, value heads included, but in a form of its own.

// keyDeltaHeadsTiled says whether value head h belongs to key head h % KeyHeads, as in llama.cpp. Ollama too
// takes that for granted unless the key is false.
const keyDeltaHeadsTiled = "ssm.v_head_reordered"

// kvHeadsByLayer returns the key and value heads of each layer, with 0 for a recurrent one, or nil if the
// file gives a single number.
func kvHeadsByLayer(keys *Keys) []int {
	heads, err := gguf.Get[[]int](keys.Metadata, keys.Prefix+keyKVHeads)
	if err != nil {
		return nil
	}
	return heads
}

// readKVHeads reads the one number of key and value heads that all attention layers have.
func (c *Config) readKVHeads(keys *Keys) int {
	byLayer := kvHeadsByLayer(keys)
	if len(byLayer) == 0 {
		return keys.sizeOr(keyKVHeads, c.Heads)
	}
	heads := slices.Max(byLayer)
	keys.checkRange(keyKVHeads, heads, maxSize)
	keys.Check(len(byLayer) >= c.Layers, keyKVHeads, "has %d entries for %d layers", len(byLayer), c.Layers)
	for _, own := range byLayer {
		isRecurrent := own == 0 && FamilyOf(c.Architecture).Hybrid
		keys.Check(own == heads || isRecurrent, keyKVHeads, "differs from layer to layer")
	}
	return max(heads, 1)
}

// checkValueHeadOrder refuses the order of Hugging Face's weights, which has the same shapes.
func checkValueHeadOrder(keys *Keys, d DeltaNet) {
	ordersAgree := d.KeyHeads == 1 || d.KeyHeads == d.ValueHeads
	if !ordersAgree && !Optional(keys, keyDeltaHeadsTiled, true) {
		keys.Fail(Unsupported("its value heads are grouped by key head (%s%s is false); convert it again",
			keys.Prefix, keyDeltaHeadsTiled))
	}
}

// findTensor also finds the bias ssm_dt under that bare name.
func findTensor(file *gguf.File, name string) (gguf.Tensor, bool) {
	t, present := file.Tensor(name)
	if !present && strings.HasSuffix(name, ".ssm_dt.bias") {
		return file.Tensor(strings.TrimSuffix(name, ".bias"))
	}
	return t, present
}

// IsBundled reports whether a tensor belongs to a vision or drafting model that is packed, in Ollama's own
// form, into the same file. The text does not depend on it.
func IsBundled(c *Config, name string) bool {
	part, _, _ := strings.Cut(name, ".")
	return FamilyOf(c.Architecture).Hybrid && (part == "v" || part == "mm" || part == "mtp")
}
