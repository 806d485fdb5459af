package arch

import (
	"fmt"
	"math"
	"slices"

	"prism/gguf"
)

// ImagePlaceholder is the token that stands for an image in a prompt.
const ImagePlaceholder = "<|image_pad|>"

const (
	// ProjectorArchitecture is the general.architecture of a vision projector's file.
	ProjectorArchitecture = "clip"
	projectorType         = "qwen3vl_merger"

	// MergeSide is how many patches a token covers in each direction.
	MergeSide = 2
	// MergedPatches is how many it covers in all.
	MergedPatches = MergeSide * MergeSide

	colours = 3
	// maxProjectorLayers and maxPatchSide bound what is built from a header before any tensor is checked.
	maxProjectorLayers = 1024
	maxPatchSide       = 64
)

// The tensors of a projector. Each has a ".weight" and, but for the positions, a ".bias". Those of a layer
// follow [ProjectorLayer].
const (
	VisionPatches   = "v.patch_embd"
	VisionPositions = "v.position_embd"
	VisionPostNorm  = "v.post_ln"
	VisionMergeUp   = "mm.0"
	VisionMergeDown = "mm.2"

	VisionAttentionNorm   = "ln1"
	VisionQKV             = "attn_qkv"
	VisionAttentionOutput = "attn_out"
	VisionFeedForwardNorm = "ln2"
	VisionUp              = "ffn_up"
	VisionDown            = "ffn_down"

	// VisionSecondFrame is the whole name of the weights for a video's second frame.
	VisionSecondFrame = VisionPatches + ".weight.1"
)

// ProjectorLayer returns the prefix of a layer's tensors.
func ProjectorLayer(index int) string { return fmt.Sprintf("v.blk.%d.", index) }

// Projector is the shape of the vision encoder that turns a picture into rows for a qwen35 model.
type Projector struct {
	Layers, Width, FeedForward, Heads int
	OutputWidth                       int // the language model's
	PatchSide                         int // in pixels
	PositionSide                      int // of the square table of positions
	Epsilon                           float32
	Mean, Deviation                   [colours]float32 // of red, green and blue, from 0 to 1
}

// HeadSize returns the number of values in a head.
func (p *Projector) HeadSize() int { return p.Width / p.Heads }

// PatchValues returns the number of values in a patch of pixels.
func (p *Projector) PatchValues() int { return colours * p.PatchSide * p.PatchSide }

// TokenSide returns how many pixels a token covers in each direction.
func (p *Projector) TokenSide() int { return MergeSide * p.PatchSide }

// ReadProjector checks a projector's keys and tensors.
func ReadProjector(file *gguf.File) (Projector, error) {
	if err := checkProjectorType(file.Metadata); err != nil {
		return Projector{}, err
	}
	keys := &Keys{Metadata: file.Metadata, Prefix: "clip.vision."}
	p := Projector{
		Layers:      keys.Size("block_count"),
		Width:       keys.Size("embedding_length"),
		FeedForward: keys.Size("feed_forward_length"),
		Heads:       keys.Size("attention.head_count"),
		OutputWidth: keys.Size("projection_dim"),
		PatchSide:   keys.Size("patch_size"),
		Epsilon:     Required[float32](keys, "attention.layer_norm_epsilon"),
		Mean:        readColours(keys, "image_mean"),
		Deviation:   readColours(keys, "image_std"),
	}
	p.PositionSide = keys.Size("image_size") / p.PatchSide
	keys.checkRange("block_count", p.Layers, maxProjectorLayers)
	keys.checkRange("patch_size", p.PatchSide, maxPatchSide)
	keys.checkPositive("attention.layer_norm_epsilon", float64(p.Epsilon))
	keys.checkPositive("image_std", float64(slices.Min(p.Deviation[:])))
	keys.Check(p.PositionSide >= 1, "image_size", "is less than a patch")
	keys.Check(p.Width%(4*p.Heads) == 0,
		"attention.head_count", "is %d, which does not divide %d into heads that 4 divides", p.Heads, p.Width)
	if merge := keys.sizeOr("spatial_merge_size", MergeSide); merge != MergeSide {
		keys.Fail(Unsupported("it merges %d patches in each direction, not %d", merge, MergeSide))
	}
	if slices.Contains(Optional[[]bool](keys, "is_deepstack_layers", nil), true) {
		keys.Fail(Unsupported("it has deepstack layers, as those of Qwen3-VL do"))
	}
	if keys.Err != nil {
		return Projector{}, keys.Err
	}
	return p, p.checkTensors(file)
}

func checkProjectorType(metadata gguf.Metadata) error {
	keys := &Keys{Metadata: metadata}
	architecture := Optional(keys, "general.architecture", "")
	kind := Optional(keys, "clip.projector_type", Optional(keys, "clip.vision.projector_type", ""))
	switch {
	case keys.Err != nil:
		return keys.Err
	case architecture != ProjectorArchitecture:
		return fmt.Errorf("it is no vision projector: its architecture is %.40q", architecture)
	case kind != projectorType:
		return Unsupported("its type of projector is %.40q, and only %s can be run", kind, projectorType)
	}
	return nil
}

func readColours(keys *Keys, name string) (values [colours]float32) {
	stored := Required[[]float32](keys, name)
	notFinite := func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }
	keys.Check(
		len(stored) == colours && !slices.ContainsFunc(stored, notFinite),
		name,
		"is not three numbers",
	)
	copy(values[:], stored)
	return values
}

func (p *Projector) checkTensors(file *gguf.File) error {
	known := map[string]bool{}
	for _, want := range p.Tensors(gguf.F32) {
		known[want.Name] = true
		found, present := file.Tensor(want.Name)
		if !present {
			return fmt.Errorf("tensor %q is missing", want.Name)
		}
		if !HasShape(found, want.Shape...) {
			return fmt.Errorf("tensor %q has shape %v where the metadata calls for %v",
				want.Name, found.Shape, want.Shape)
		}
	}
	for _, t := range file.Tensors {
		if !known[t.Name] {
			return Unsupported("it has a tensor %q that is no part of a %s projector", t.Name, projectorType)
		}
	}
	return nil
}

// Tensors lists the tensors of a file whose matrices have the given type, or F16 if their rows do not suit
// it.
func (p *Projector) Tensors(matrices gguf.Type) []gguf.Tensor {
	var tensors []gguf.Tensor
	add := func(name string, kind gguf.Type, shape ...int) {
		tensors = append(tensors, gguf.Tensor{Name: name, Type: kind, Shape: shape})
	}
	addNorm := func(name string) {
		add(name+".weight", gguf.F32, p.Width)
		add(name+".bias", gguf.F32, p.Width)
	}
	addMatrix := func(name string, inputs, outputs int) {
		kind := matrices
		if inputs%kind.BlockWeights() != 0 {
			kind = gguf.F16
		}
		add(name+".weight", kind, inputs, outputs)
		add(name+".bias", gguf.F32, outputs)
	}
	add(VisionPatches+".weight", gguf.F32, p.PatchSide, p.PatchSide, colours, p.Width)
	add(VisionSecondFrame, gguf.F32, p.PatchSide, p.PatchSide, colours, p.Width)
	add(VisionPatches+".bias", gguf.F32, p.Width)
	add(VisionPositions+".weight", gguf.F32, p.Width, p.PositionSide*p.PositionSide)
	for index := range p.Layers {
		layer := ProjectorLayer(index)
		addNorm(layer + VisionAttentionNorm)
		addMatrix(layer+VisionQKV, p.Width, 3*p.Width)
		addMatrix(layer+VisionAttentionOutput, p.Width, p.Width)
		addNorm(layer + VisionFeedForwardNorm)
		addMatrix(layer+VisionUp, p.Width, p.FeedForward)
		addMatrix(layer+VisionDown, p.FeedForward, p.Width)
	}
	addNorm(VisionPostNorm)
	addMatrix(VisionMergeUp, MergedPatches*p.Width, MergedPatches*p.Width)
	addMatrix(VisionMergeDown, MergedPatches*p.Width, p.OutputWidth)
	return tensors
}

// Metadata returns the keys that [ReadProjector] reads, and those that llama.cpp needs besides.
func (p *Projector) Metadata() gguf.Metadata {
	return gguf.Metadata{
		"general.architecture":                     ProjectorArchitecture,
		"general.type":                             "mmproj",
		"clip.projector_type":                      projectorType,
		"clip.has_vision_encoder":                  true,
		"clip.use_gelu":                            true,
		"clip.vision.block_count":                  uint32(p.Layers),
		"clip.vision.embedding_length":             uint32(p.Width),
		"clip.vision.feed_forward_length":          uint32(p.FeedForward),
		"clip.vision.attention.head_count":         uint32(p.Heads),
		"clip.vision.attention.layer_norm_epsilon": p.Epsilon,
		"clip.vision.projection_dim":               uint32(p.OutputWidth),
		"clip.vision.patch_size":                   uint32(p.PatchSide),
		"clip.vision.spatial_merge_size":           uint32(MergeSide),
		"clip.vision.image_size":                   uint32(p.PatchSide * p.PositionSide),
		"clip.vision.image_mean":                   p.Mean[:],
		"clip.vision.image_std":                    p.Deviation[:],
	}
}
