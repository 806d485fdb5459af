package convert

import (
	"fmt"
	"slices"
	"strings"

	"prism/internal/arch"
)

// Transformers keeps a block for multi-token prediction (MTP) apart from the model, under these prefixes.
const (
	mtpPrefix      = "mtp."
	mtpLayerPrefix = "mtp.layers.0."
)

// mtpEnds are the block's tensors outside its layer.
var mtpEnds = map[string]arch.Role{
	"mtp.fc.weight":                    arch.MTPJoin,
	"mtp.pre_fc_norm_embedding.weight": arch.MTPEmbeddingNorm,
	"mtp.pre_fc_norm_hidden.weight":    arch.MTPHiddenNorm,
	"mtp.norm.weight":                  arch.OutputNorm,
}

// settleMTP renames the block's tensors as those of one more layer, and drops any others under its prefix.
// The weights decide whether there is a block: fine-tuning often drops it and leaves the config as it was.
func settleMTP(model *config, weights *checkpoint) {
	model.hasMTP = model.hybrid() && weights.has("mtp.fc.weight")
	for name, tensor := range weights.tensors {
		if !strings.HasPrefix(name, mtpPrefix) {
			continue
		}
		delete(weights.tensors, name)
		inLayer, isLayers := strings.CutPrefix(name, mtpLayerPrefix)
		role, isEnd := mtpEnds[name]
		switch {
		case !model.hasMTP:
		case isLayers:
			weights.tensors[fmt.Sprintf("model.layers.%d.%s", model.Layers, inLayer)] = tensor
		case isEnd:
			place := arch.Tensor{Layer: model.Layers, Role: role, Kind: arch.Norm}
			weights.tensors[sourceName(place)] = tensor
		}
	}
}

// tensorsToWrite lists the model's tensors and those of any block, which shares the model's two tables.
func tensorsToWrite(c *arch.Config) []arch.Tensor {
	if c.Blocks <= c.Layers {
		return arch.Tensors(c)
	}
	isTable := func(t arch.Tensor) bool { return t.Role == arch.Embedding || t.Role == arch.Head }
	return slices.Concat(arch.Tensors(c), slices.DeleteFunc(arch.MTPTensors(c), isTable))
}
