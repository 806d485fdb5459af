package convert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/atomicfile"
)

const (
	visionPrefix = "model.visual."
	// videoFrames is how many frames the convolution over patches takes.
	videoFrames = 2
	// maxVisionSize bounds the sizes in a config, so that nothing large is built from them unchecked.
	maxVisionSize = 1 << 16
)

// ErrNoVision reports a model that has no vision encoder to convert.
var ErrNoVision = errors.New("the model has no vision encoder")

// visionOrigins renames a projector's tensors to what transformers calls them.
var visionOrigins = strings.NewReplacer(
	arch.VisionSecondFrame, "patch_embed.proj.weight",
	arch.VisionPatches, "patch_embed.proj",
	arch.VisionPositions, "pos_embed",
	arch.VisionPostNorm, "merger.norm",
	arch.VisionMergeUp, "merger.linear_fc1",
	arch.VisionMergeDown, "merger.linear_fc2",
	"v.blk.", "blocks.",
	arch.VisionAttentionNorm, "norm1",
	arch.VisionQKV, "attn.qkv",
	arch.VisionAttentionOutput, "attn.proj",
	arch.VisionFeedForwardNorm, "norm2",
	arch.VisionUp, "mlp.linear_fc1",
	arch.VisionDown, "mlp.linear_fc2",
)

type visionConfig struct {
	Layers      int    `json:"depth"`
	Width       int    `json:"hidden_size"`
	FeedForward int    `json:"intermediate_size"`
	Heads       int    `json:"num_heads"`
	OutputWidth int    `json:"out_hidden_size"`
	PatchSide   int    `json:"patch_size"`
	Positions   int    `json:"num_position_embeddings"`
	MergeSide   int    `json:"spatial_merge_size"`
	Activation  string `json:"hidden_act"`
	Deepstack   []int  `json:"deepstack_visual_indexes"`
}

// Projector writes the vision encoder of the model in dir to the file out, as [Convert] writes the rest.
func Projector(ctx context.Context, dir, out string, kind gguf.Type, options Options) error {
	shape, err := readProjector(dir)
	if err != nil {
		return err
	}
	shards, err := shardNames(dir)
	if err != nil {
		return err
	}
	weights, err := openCheckpoint(shards, openIn(dir), isVisual)
	if err != nil {
		return err
	}
	defer weights.close()
	plan, err := planProjector(shape, weights, kind)
	if err != nil {
		return err
	}
	metadata := shape.Metadata()
	metadata["general.file_type"] = fileTypes[kind]
	if err := checkProjector(metadata, plan); err != nil {
		return err
	}
	if err := checkNotSource(out, dir, slices.Concat(SettingsFiles(), shards)); err != nil {
		return err
	}
	return atomicfile.Write(out, func(w io.Writer) error {
		return writeModel(ctx, w, metadata, plan, options.Progress)
	})
}

func isVisual(name string) bool { return strings.HasPrefix(name, visionPrefix) }

func readProjector(dir string) (*arch.Projector, error) {
	var settings struct {
		Vision *visionConfig `json:"vision_config"`
	}
	if err := readJSON(dir, ConfigFile, &settings); err != nil {
		return nil, err
	}
	v := settings.Vision
	if v == nil {
		return nil, ErrNoVision
	}
	sizes := []int{v.Layers, v.Width, v.FeedForward, v.Heads, v.OutputWidth, v.PatchSide, v.Positions}
	switch {
	case slices.Min(sizes) < 1 || slices.Max(sizes) > maxVisionSize:
		return nil, fmt.Errorf("a size in the vision_config of %s is missing or out of range", ConfigFile)
	case v.MergeSide != arch.MergeSide || len(v.Deepstack) > 0 || v.Activation != "gelu_pytorch_tanh":
		return nil, fmt.Errorf("the vision_config of %s describes another encoder than Qwen3.5's", ConfigFile)
	}
	colours := struct {
		Mean      [3]float32 `json:"image_mean"`
		Deviation [3]float32 `json:"image_std"`
	}{Mean: [3]float32{0.5, 0.5, 0.5}, Deviation: [3]float32{0.5, 0.5, 0.5}} // Qwen3.5's
	if err := optional(readJSON(dir, preprocessorFile, &colours)); err != nil {
		return nil, err
	}
	return &arch.Projector{
		Layers:       v.Layers,
		Width:        v.Width,
		FeedForward:  v.FeedForward,
		Heads:        v.Heads,
		OutputWidth:  v.OutputWidth,
		PatchSide:    v.PatchSide,
		PositionSide: int(math.Sqrt(float64(v.Positions))),
		Epsilon:      1e-6, // transformers has no setting for it
		Mean:         colours.Mean,
		Deviation:    colours.Deviation,
	}, nil
}

// planProjector takes every tensor from weights, and fails if any is left.
func planProjector(shape *arch.Projector, weights *checkpoint, kind gguf.Type) ([]step, error) {
	if len(weights.tensors) == 0 {
		return nil, ErrNoVision
	}
	side := shape.PatchSide
	const firstFrame = arch.VisionPatches + ".weight"
	frames, err := weights.take(visionOrigin(firstFrame), []int{shape.Width, 3, videoFrames, side, side})
	if err != nil {
		return nil, err
	}
	// A row is then one frame of one colour, and the two frames take turns.
	frames.rows = 3 * shape.Width
	frames.columns = side * side

	var plan []step
	for _, t := range shape.Tensors(kind) {
		next := step{tensor: t, source: frames}
		if frame := slices.Index([]string{firstFrame, arch.VisionSecondFrame}, t.Name); frame >= 0 {
			next.change.row = func(row int) int { return videoFrames*row + frame }
		} else {
			sourceShape := slices.Clone(t.Shape)
			slices.Reverse(sourceShape)
			next.source, err = weights.take(visionOrigin(t.Name), sourceShape)
		}
		if err != nil {
			return nil, err
		}
		plan = append(plan, next)
	}
	return plan, weights.checkUsedUp("vision encoder")
}

func visionOrigin(name string) string { return visionPrefix + visionOrigins.Replace(name) }

// checkProjector refuses to write a file that could not be run.
func checkProjector(metadata gguf.Metadata, plan []step) error {
	outline, err := gguf.Outline(metadata, outputTensors(plan))
	if err == nil {
		_, err = arch.ReadProjector(outline)
	}
	return err
}
