package forward

import (
	"cmp"
	"fmt"
	"slices"

	"prism"
	"prism/internal/arch"
	"prism/model/internal/state"
)

// Observer sees the input that some matrices share, a row for each position of the step.
type Observer = func(tensors []string, inputs []float32)

// Segment is one sequence's share of a step. The pass changes only Err, State and what the slices hold.
type Segment struct {
	Stack    *Stack
	Adapters []ScaledAdapter
	Observe  Observer

	// State is advanced towards the end of Input. If it is nil, only the output head runs, on Final.
	State *state.Sequence
	Input state.History
	Final prism.Rows
	// Image has all the rows of the one image that the step reads from, if there is one.
	Image []float32
	// Rows is how many positions the step takes.
	Rows int

	// ReadFrom is the first position whose final hidden row is wanted. Hidden, if not nil, receives those.
	ReadFrom int
	Hidden   []float32
	// Logits receives, once a step reaches the input's end, those of as many last positions as it holds.
	Logits []float32
	// LogitCount, if not 0, says that only so many of each position's logits are wanted.
	LogitCount int

	// MTP runs the block for multi-token prediction in place of the layers, on Input's last token alone, and
	// leaves State where it is. Hidden carries the block's row from one such step to the next.
	MTP bool

	// Task, if set, is other work for the threads, which takes a step to itself. A [Pass] does not run it.
	Task func(*prism.Runner)

	Err error
}

// CanShare reports whether two segments can be in one step.
func (s *Segment) CanShare(other *Segment) bool {
	if s.Task != nil || other.Task != nil {
		return false
	}
	sameModel := s.Stack.Weights == other.Stack.Weights
	sameLayers := sameModel && s.Stack.From == other.Stack.From && s.Stack.To == other.Stack.To
	sameKind := (s.State == nil) == (other.State == nil) && s.MTP == other.MTP
	return sameLayers && sameKind && s.Observe == nil && other.Observe == nil
}

// A part is a segment as the running step sees it.
type part struct {
	*Segment
	plan state.Plan
	// first and count say where the segment's rows are in the step. They change as rows are dropped.
	first, count int
	readRows     int        // how many of its last rows leave the last layer
	logitRows    int        // how many of those get logits
	final        prism.Rows // the rows that left the last layer
}

// of returns the part's share of rows that belong to the whole step.
func (p *part) of(rows prism.Rows) prism.Rows { return rows.Slice(p.first, p.first+p.count) }

// fail keeps the first error.
func (p *part) fail(err error) { p.Err = cmp.Or(p.Err, err) }

// Pass runs steps, one at a time. In steady use it allocates nothing.
type Pass struct {
	weights    *Weights
	config     *arch.Config
	runner     *prism.Runner
	angleTable *angleTable

	stack *Stack  // of the running step
	parts []*part // of the running step
	scratch
	pairs prism.Rows // the step's inputs to the MTP block
	inMTP bool       // that block is running

	// These are kept only to be used again.
	partStore  []part
	encodedRow []byte
	logits     []float32
	pairValues []float32
	sequences  []prism.Sequence
	routes     routes
	targets    [maxProducts]prism.Target
}

// NewPass returns a pass over loaded weights. Whoever aborts the runner must also reset it.
func (w *Weights) NewPass(runner *prism.Runner) *Pass {
	angles := newAngleTable(&w.Config.RoPE, w.frequencies)
	return &Pass{weights: w, config: &w.Config, runner: runner, angleTable: angles}
}

// Close frees the scratch space.
func (p *Pass) Close() { p.release() }

// Run computes a step for segments that can share one. It leaves each either advanced or with an error, and
// one segment's error does not disturb the others.
func (p *Pass) Run(segments []*Segment) {
	rows := p.gather(segments)
	if rows == 0 {
		return
	}
	err := p.resize(p.config, rows)
	if err == nil {
		p.compute()
		err = p.runner.Err()
	}
	for _, part := range p.parts {
		p.conclude(part, err)
	}
	clear(p.partStore)
}

// gather makes room in each segment's state, and lays their rows end to end.
func (p *Pass) gather(segments []*Segment) (rows int) {
	p.stack = segments[0].Stack
	p.parts = p.parts[:0]
	p.partStore = slices.Grow(p.partStore[:0], len(segments))[:len(segments)]
	for i, segment := range segments {
		next := &p.partStore[i]
		*next = part{Segment: segment, first: rows, count: segment.Rows}
		segment.Err = p.begin(next)
		if segment.Err == nil {
			p.parts = append(p.parts, next)
			rows += segment.Rows
		}
	}
	return rows
}

func (p *Pass) begin(part *part) error {
	logitRows := len(part.Logits) / p.config.Vocabulary
	if part.State == nil {
		part.readRows = part.count
		part.logitRows = logitRows
		return nil
	}
	var plan state.Plan
	var err error
	if part.MTP {
		plan, err = part.State.BeginGuess(part.Input.Len() - 1)
	} else {
		plan, err = part.State.Begin(part.count)
	}
	if err != nil {
		return err
	}
	end := plan.Position + part.count
	part.plan = plan
	part.readRows = min(max(end-part.ReadFrom, 0), part.count)
	if p.stack.Layout.MTP { // the block reads every row
		part.readRows = part.count
	}
	if end == part.Input.Len() {
		part.logitRows = logitRows
	}
	return nil
}

func (p *Pass) compute() {
	ends := p.weights // whose output norm and head apply
	switch first := p.parts[0]; {
	case first.State == nil:
		for _, part := range p.parts {
			copyRows(part.of(p.residual), part.Final)
		}
	case first.MTP:
		ends = p.weights.mtp.Weights
		p.runMTP(p.weights.mtp)
	default:
		p.runLayers()
	}
	for _, part := range p.parts {
		part.final = part.of(p.residual).Slice(part.count-part.readRows, part.count)
		p.requireFinite(part, part.final, "an activation")
	}
	p.runHead(ends.outputNorm, ends.head)
}

// readInputs starts the residual stream, and computes RoPE's angles.
func (p *Pass) readInputs() {
	for _, part := range p.parts {
		part.fail(p.embed(part, p.weights.embedding, p.residual))
		p.angleTable.fill(part.of(p.angles), part.Input, part.plan.Position)
	}
}

func (p *Pass) runLayers() {
	p.readInputs()
	if p.stack.Layout.MTP {
		p.beginPairs(p.weights.mtp)
	}
	last := len(p.stack.layers) - 1
	for i := range p.stack.layers {
		p.stack.layers[i].run(p, p.stack.slots[i], i == last)
	}
	if p.stack.Layout.MTP {
		p.storePairs(p.weights.mtp)
	}
}

// beginBranch returns the normed residual stream. The branch takes over the scratch rows of the one before.
func (p *Pass) beginBranch(norm *vector) prism.Rows {
	p.free = p.branch
	normed := p.normed.Slice(0, p.residual.Count())
	p.runner.RMSNorm(normed, p.residual, norm.values, p.config.Epsilon)
	return normed
}

// dropUnreadRows closes up the residual stream and mixed, keeping the rows of each part that are read.
func (p *Pass) dropUnreadRows(mixed prism.Rows) prism.Rows {
	kept := 0
	for _, part := range p.parts {
		end := part.first + part.count
		from := end - part.readRows
		// These rows have left their mark on the state, and this is the last chance to check them.
		p.requireFinite(part, p.residual.Slice(part.first, from), "an activation")
		part.first = kept
		part.count = part.readRows
		if from != kept {
			copyRows(part.of(p.residual), p.residual.Slice(from, end))
			copyRows(part.of(mixed), mixed.Slice(from, end))
		}
		kept += part.count
	}
	p.residual = p.residual.Slice(0, kept)
	return mixed.Slice(0, kept)
}

// runHead turns the last final rows of each part into logits.
func (p *Pass) runHead(norm *vector, head *linear) {
	vocabulary := p.config.Vocabulary
	total, wanted := 0, 0
	for _, part := range p.parts {
		wanted = max(wanted, cmp.Or(part.LogitCount, vocabulary))
		part.first = total
		part.count = part.logitRows
		total += part.count
		last := part.final.Slice(part.readRows-part.logitRows, part.readRows)
		p.runner.RMSNorm(part.of(p.normed), last, norm.values, p.config.Epsilon)
	}
	// A lone segment gets its logits written in place.
	buffer := p.parts[0].Logits
	shared := len(p.parts) > 1
	if shared {
		p.logits = slices.Grow(p.logits[:0], total*vocabulary)
		buffer = p.logits[:total*vocabulary]
	}
	logits := prism.NewRows(buffer, total, vocabulary).Columns(0, wanted)
	p.project(p.normed.Slice(0, total), into{head.top(wanted), logits})
	for _, part := range p.parts {
		p.requireFinite(part, part.of(logits), "a logit")
		if shared {
			copyRows(prism.NewRows(part.Logits, part.count, vocabulary), part.of(logits))
		}
	}
}

func (p *Pass) conclude(part *part, err error) {
	part.Err = cmp.Or(err, part.Err)
	switch {
	case part.State == nil:
	case part.Err != nil:
		part.State.Abandon()
	case part.MTP:
		copy(part.Hidden, part.final.Row(0))
	default:
		part.State.Commit(part.final)
		if part.Hidden != nil {
			copyRows(prism.NewRows(part.Hidden, part.readRows, p.config.Width), part.final)
		}
	}
}

func (p *Pass) requireFinite(part *part, rows prism.Rows, what string) {
	if part.Err == nil && rows.Count() > 0 && !p.runner.Finite(rows) {
		part.Err = fmt.Errorf("%s: %w", what, ErrNonFinite)
	}
}

func copyRows(dst, src prism.Rows) {
	for i := range src.Count() {
		copy(dst.Row(i), src.Row(i))
	}
}
