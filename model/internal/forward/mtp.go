package forward

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
)

// The block for multi-token prediction (MTP) reads pairs: a token, and the final hidden row of the position
// before it. It attends to earlier pairs through one more layer of the sequence's own pages, so its state is
// reused, rewound and saved with the rest. The pair of position p is kept in place p-1, as position 0 has
// none. RoPE sees only distances, so it may turn a pair by the position of its token.

// mtpBlock is the block. It embeds weights of its own, which keeps it out of the model's fingerprint,
// adapters and variants. Its embedding, output norm and head are the model's unless the file has others.
type mtpBlock struct {
	*Weights
	embeddingNorm, hiddenNorm *vector
	join                      *linear
	layer                     layer
}

// BindMTP gives the model the block in a file: its own, or a side file. Stacks made afterwards run it.
func (w *Weights) BindMTP(file *gguf.File) error {
	tensors, err := arch.BindMTP(file, &w.Config)
	if err != nil {
		return err
	}
	rotations, err := readMTPRotations(file, &w.Config)
	if err != nil {
		return err
	}
	own := newWeights(w.Config, file)
	own.Config.Recurrent = append(slices.Clone(w.Config.Recurrent), false)
	own.divisors = &vector{}
	own.embedding = w.embedding
	own.outputNorm = w.outputNorm
	own.head = w.head

	b := binder{weights: own, tensors: tensors, rotations: rotations, layer: w.Config.Layers}
	if tensor, present := tensors.Weight(b.layer, arch.Embedding); present {
		own.embedding = &embedding{tensor: tensor}
	}
	if _, present := tensors.Weight(b.layer, arch.OutputNorm); present {
		own.outputNorm = b.vector(arch.OutputNorm)
	}
	if _, present := tensors.Weight(b.layer, arch.Head); present {
		own.head = b.linear(arch.Head)
	}
	w.mtp = &mtpBlock{
		Weights:       own,
		embeddingNorm: b.vector(arch.MTPEmbeddingNorm),
		hiddenNorm:    b.vector(arch.MTPHiddenNorm),
		join:          b.linear(arch.MTPJoin),
		layer:         b.bindLayer(),
	}
	return nil
}

// readMTPRotations returns the rotations of those of the block's matrices that the file lists.
func readMTPRotations(file *gguf.File, c *arch.Config) (map[string]*prism.Rotation, error) {
	const list = "weight_names"
	r := newRotationReader(file, c)
	listed := arch.Optional[[]string](r.keys, list, nil)
	rotated := slices.DeleteFunc(arch.MTPTensors(c), func(t arch.Tensor) bool {
		return !slices.Contains(listed, t.Name)
	})
	if len(rotated) == 0 {
		return nil, r.keys.Err
	}
	return r.read(r.readTransform, r.readSigns, func() {
		for _, t := range rotated {
			r.keys.Check(t.Rotatable(), list, "holds %q, which cannot be rotated", t.Name)
			r.add(list, t.Name)
		}
	})
}

// HasMTP reports whether BindMTP has succeeded.
func (w *Weights) HasMTP() bool { return w.mtp != nil }

// MTPBytes is like [Weights.Bytes] for the block, which that leaves out.
func (w *Weights) MTPBytes(isa prism.ISA, exact bool) (int64, error) {
	if w.mtp == nil {
		return 0, nil
	}
	return w.mtp.Bytes(isa, exact)
}

// LoadMTP reads the block, if there is one.
func (w *Weights) LoadMTP(ctx context.Context, packer Packer) error {
	if w.mtp == nil {
		return nil
	}
	err := w.mtp.LoadVectors()
	if err == nil && w.mtp.embedding != w.embedding {
		err = w.mtp.LoadEmbedding(ctx)
	}
	if err == nil {
		err = w.mtp.LoadMatrices(ctx, packer)
	}
	if err != nil {
		return fmt.Errorf("the MTP block: %w", err)
	}
	return nil
}

// MTPFingerprint tells loaded blocks apart. It is 0 only if there is none.
func (w *Weights) MTPFingerprint() uint32 {
	if w.mtp == nil {
		return 0
	}
	sum := w.mtp.Fingerprint()
	return binary.LittleEndian.Uint32(sum[:]) | 1
}

// beginPairs fills in the tokens' half of the step's pairs. The residual stream must still hold the
// embeddings.
func (p *Pass) beginPairs(block *mtpBlock) {
	width := p.config.Width
	count := p.residual.Count()
	p.pairValues = slices.Grow(p.pairValues[:0], count*2*width)
	p.pairs = prism.NewRows(p.pairValues[:count*2*width], count, 2*width)
	embedded := p.residual
	if block.embedding != p.weights.embedding {
		embedded = p.normed
		for _, part := range p.parts {
			part.fail(p.embed(part, block.embedding, embedded))
		}
	}
	p.runner.RMSNorm(p.pairs.Columns(0, width), embedded, block.embeddingNorm.values, p.config.Epsilon)
}

func (p *Pass) hiddenHalves() prism.Rows { return p.pairs.Columns(p.config.Width, 2*p.config.Width) }

// joinPairs turns pairs, whose hidden rows have been through an output norm, into the input of the layer.
func (p *Pass) joinPairs(block *mtpBlock, joined prism.Rows) {
	hidden := p.hiddenHalves()
	p.runner.RMSNorm(hidden, hidden, block.hiddenNorm.values, p.config.Epsilon)
	p.project(p.pairs, into{block.join, joined})
}

// storePairs follows the last layer, and keeps the step's pairs for later guesses. That takes only their keys
// and values, which depend on no other pair.
func (p *Pass) storePairs(block *mtpBlock) {
	p.inMTP = true
	defer func() { p.inMTP = false }()
	hidden := p.hiddenHalves()
	for _, part := range p.parts {
		rows := part.of(hidden)
		// A dense model that resumes in the middle of a prefix lacks the row. Zeros only worsen a guess.
		clear(rows.Row(0))
		copy(rows.Row(0), part.plan.Previous)
		copyRows(rows.Slice(1, part.count), part.of(p.residual).Slice(0, part.count-1))
	}
	p.runner.RMSNorm(hidden, hidden, p.weights.outputNorm.values, p.config.Epsilon)
	joined := p.normed
	p.joinPairs(block, joined)

	p.free = p.branch
	p.runner.RMSNorm(joined, joined, block.layer.mixerNorm.values, p.config.Epsilon)
	a := block.layer.mixer.(*attention)
	keys, values := p.keyRows(), p.keyRows()
	p.project(joined, into{a.key, keys}, into{a.value, values})
	a.store(p, keys, values, p.stack.mtpSlot())
}

// runMTP runs the whole block on the last token of each part's input.
func (p *Pass) runMTP(block *mtpBlock) {
	p.inMTP = true
	defer func() { p.inMTP = false }()
	p.readInputs()
	p.beginPairs(block)
	for _, part := range p.parts {
		previous, norm := part.plan.Previous, p.weights.outputNorm
		// The model has not seen a guessed token, so the block's own last row stands in for the model's.
		if previous == nil {
			previous, norm = part.Hidden, block.outputNorm
		}
		row := prism.NewRows(previous, 1, p.config.Width)
		p.runner.RMSNorm(part.of(p.hiddenHalves()), row, norm.values, p.config.Epsilon)
	}
	p.joinPairs(block, p.residual)
	block.layer.run(p, p.stack.mtpSlot(), false)
}

// mtpSlot returns the block's layer of the pages.
func (s *Stack) mtpSlot() int { return s.Layout.Cache.Layers - 1 }
