package randommodel

import (
	"math/rand/v2"
	"strings"

	"prism/gguf"
	"prism/internal/arch"
)

// PublishedProjector returns the shape of the 27B's vision projector, for a model of some width.
func PublishedProjector(outputWidth int) arch.Projector {
	return arch.Projector{
		Layers: 27, Width: 1152, FeedForward: 4304, Heads: 16, OutputWidth: outputWidth,
		PatchSide: 16, PositionSide: 48, Epsilon: 1e-6,
		Mean: [3]float32{0.5, 0.5, 0.5}, Deviation: [3]float32{0.5, 0.5, 0.5},
	}
}

// TinyProjector returns a shape that encodes an image in milliseconds.
func TinyProjector(outputWidth int) arch.Projector {
	p := PublishedProjector(outputWidth)
	p.Layers = 1
	p.Width = 32
	p.FeedForward = 40
	p.Heads = 2
	p.PositionSide = 4
	return p
}

// OpenProjector is like [Open] for a vision projector.
func OpenProjector(shape arch.Projector, weights gguf.Type) (*gguf.File, error) {
	file, err := newProjectorImage(shape, weights)
	if err != nil {
		return nil, err
	}
	return gguf.Read(file, file.size)
}

// WriteProjector saves the projector that OpenProjector returns.
func WriteProjector(path string, shape arch.Projector, weights gguf.Type) error {
	file, err := newProjectorImage(shape, weights)
	if err != nil {
		return err
	}
	return file.save(path)
}

func newProjectorImage(shape arch.Projector, weights gguf.Type) (*image, error) {
	tensors := shape.Tensors(weights)
	stocks := make([]stock, len(tensors))
	for i, t := range tensors {
		stocks[i] = stock{
			values:  matrixValues,
			weights: t.Type,
			columns: t.Weights() / t.Shape[len(t.Shape)-1],
		}
		switch {
		case strings.HasSuffix(t.Name, ".bias"):
			stocks[i].values = gateValues // small, or the picture would be lost among them
			stocks[i].columns = shape.Width
		case len(t.Shape) == 1:
			stocks[i].values = normValues
		}
	}
	return fillImage(shape.Metadata(), tensors, stocks, rand.New(rand.NewPCG(1, 2)))
}
