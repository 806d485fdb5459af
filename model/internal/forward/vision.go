package forward

import (
	"fmt"
	"math"
	"slices"

	"prism"
	"prism/internal/arch"
	"prism/internal/picture"
)

const (
	// stagePatches is how many patches a stage takes: enough for fast products, in whole pages and tokens.
	stagePatches = 256
	// visionBase is the base of the encoder's RoPE, which its file does not hold.
	visionBase = 10000
)

// Encoding turns one picture into rows for the language model. It goes in short stages, so that other work
// can run between them. Every patch attends to all the others, so each layer sweeps over the patches twice:
// once to store their keys and values, and once to attend.
type Encoding struct {
	*Projector
	pixels picture.Pixels
	grid   picture.Grid
	stages []func(*prism.Runner)
	done   int

	memory []byte
	pages  [][]byte
	// These have a row for each patch. The patches of a token are adjacent.
	residual, queries, angles prism.Rows
	// These have room for the patches of one stage.
	pixelRows, normed, keys, values, hidden []float32

	output []float32
}

// A stretch is the patches that one stage takes.
type stretch struct{ first, count int }

func (s stretch) of(rows prism.Rows) prism.Rows { return rows.Slice(s.first, s.first+s.count) }

// in returns a row for each patch, at the start of a stage's room.
func (s stretch) in(room []float32, width int) prism.Rows { return prism.NewRows(room, s.count, width) }

// EncodingBytes returns the memory that an encoding of some tokens takes, its result included.
func EncodingBytes(c *arch.Projector, tokens int, exact bool) int {
	return scratchBytes(c, arch.MergedPatches*tokens, visionCache(c, exact)) + 4*tokens*c.OutputWidth
}

func scratchBytes(c *arch.Projector, patches int, cache prism.Cache) int {
	everyPatch := 2*alignFloats(c.Width) + alignFloats(c.HeadSize())
	stagePatch := alignFloats(c.PatchValues()) + 3*alignFloats(c.Width) + paddedWidth(c.FeedForward)
	return 4*(patches*everyPatch+stagePatches*stagePatch) + pagesFor(patches)*cache.PageBytes()
}

func pagesFor(patches int) int { return (patches + prism.PageTokens - 1) / prism.PageTokens }

// NewEncoding begins to encode a picture whose sides are whole tokens. The result must be closed.
func (p *Projector) NewEncoding(pixels picture.Pixels) (*Encoding, error) {
	side := p.Config.TokenSide()
	grid := picture.Grid{Columns: pixels.Width / side, Rows: pixels.Height / side}
	e := &Encoding{Projector: p, pixels: pixels, grid: grid}
	if err := e.allocate(); err != nil {
		return nil, err
	}
	e.addSweep(e.embed)
	for i := range p.layers {
		layer := &p.layers[i]
		e.addSweep(func(k *prism.Runner, s stretch) { e.store(k, s, layer) })
		e.addSweep(func(k *prism.Runner, s stretch) {
			e.attend(k, s, layer)
			e.feedForward(k, s, layer)
		})
	}
	e.addSweep(e.merge)
	return e, nil
}

func (e *Encoding) allocate() error {
	c := &e.Config
	tokens := e.grid.Tokens()
	patches := arch.MergedPatches * tokens
	e.output = make([]float32, tokens*c.OutputWidth)
	memory, err := prism.System.Alloc(scratchBytes(c, patches, e.cache))
	if err != nil {
		return err
	}
	e.memory = memory
	pageBytes := e.cache.PageBytes()
	allPages := pagesFor(patches) * pageBytes
	e.pages = slices.Collect(slices.Chunk(memory[:allPages], pageBytes))

	free := prism.Floats(memory[allPages:])
	take := func(count int) []float32 {
		taken := free[:count]
		free = free[alignFloats(count):]
		return taken
	}
	e.residual = prism.NewRows(take(patches*c.Width), patches, c.Width)
	e.queries = prism.NewRows(take(patches*c.Width), patches, c.Width)
	e.angles = prism.NewRows(take(patches*c.HeadSize()), patches, c.HeadSize())
	e.pixelRows = take(stagePatches * c.PatchValues())
	e.normed = take(stagePatches * c.Width)
	e.keys = take(stagePatches * c.Width)
	e.values = take(stagePatches * c.Width)
	e.hidden = take(stagePatches * paddedWidth(c.FeedForward))
	clear(e.hidden) // nothing writes the padding
	return nil
}

// addSweep adds the stages that do one thing to every patch.
func (e *Encoding) addSweep(run func(*prism.Runner, stretch)) {
	patches := e.residual.Count()
	for first := 0; first < patches; first += stagePatches {
		s := stretch{first: first, count: min(stagePatches, patches-first)}
		e.stages = append(e.stages, func(k *prism.Runner) { run(k, s) })
	}
}

// Advance runs the next stage. After an error the encoding can only be closed.
func (e *Encoding) Advance(k *prism.Runner) error {
	e.stages[e.done](k)
	e.done++
	return k.Err()
}

// Share returns how much is done, from 0 to 1.
func (e *Encoding) Share() float64 { return float64(e.done) / float64(len(e.stages)) }

// Done reports whether no stage is left.
func (e *Encoding) Done() bool { return e.done == len(e.stages) }

// Result returns a row for each token, once the encoding is done. It outlives Close.
func (e *Encoding) Result() ([]float32, error) {
	if !Finite(e.output...) {
		return nil, fmt.Errorf("an encoded image: %w", ErrNonFinite)
	}
	return e.output, nil
}

// Close frees the scratch space.
func (e *Encoding) Close() { prism.System.Free(e.memory) }

// embed starts the residual stream from the patches' pixels and places.
func (e *Encoding) embed(k *prism.Runner, s stretch) {
	pixelRows := s.in(e.pixelRows, e.Config.PatchValues())
	for i := range s.count {
		patch := s.first + i
		x, y := e.place(patch)
		e.fillPixels(pixelRows.Row(i), x, y)
		e.fillPosition(e.residual.Row(patch), x, y)
		fillPatchAngles(e.angles.Row(patch), x, y)
	}
	k.Project(pixelRows, e.patches.addedTo(s.of(e.residual)))
}

// place returns the column and the row of a patch.
func (e *Encoding) place(patch int) (x, y int) {
	token, within := patch/arch.MergedPatches, patch%arch.MergedPatches
	x = arch.MergeSide*(token%e.grid.Columns) + within%arch.MergeSide
	y = arch.MergeSide*(token/e.grid.Columns) + within/arch.MergeSide
	return x, y
}

// fillPixels writes a patch's normalised red values, then its green and its blue ones.
func (e *Encoding) fillPixels(out []float32, x, y int) {
	c := &e.Config
	side := c.PatchSide
	for row := range side {
		line := e.pixels.Data[picture.Channels*((y*side+row)*e.pixels.Width+x*side):]
		for column := range side {
			for colour := range picture.Channels {
				value := float32(line[picture.Channels*column+colour]) / 255
				out[(colour*side+row)*side+column] = (value - c.Mean[colour]) / c.Deviation[colour]
			}
		}
	}
}

// fillPosition interpolates in the table of positions, whose corners lie on the picture's corner patches.
func (e *Encoding) fillPosition(out []float32, x, y int) {
	side := e.Config.PositionSide
	left, right, across := between(x, arch.MergeSide*e.grid.Columns, side)
	top, bottom, down := between(y, arch.MergeSide*e.grid.Rows, side)
	topLeft, topRight := e.positions.Row(top*side+left), e.positions.Row(top*side+right)
	bottomLeft, bottomRight := e.positions.Row(bottom*side+left), e.positions.Row(bottom*side+right)
	for i := range out {
		upper := topLeft[i] + across*(topRight[i]-topLeft[i])
		lower := bottomLeft[i] + across*(bottomRight[i]-bottomLeft[i])
		out[i] = upper + down*(lower-upper)
	}
}

// between returns the two entries of a table between which one of count patches lies, and how far along.
func between(patch, count, entries int) (low, high int, share float32) {
	at := float64(patch*(entries-1)) / float64(count-1)
	low = int(at)
	return low, min(low+1, entries-1), float32(at - float64(low))
}

// fillPatchAngles writes RoPE's cosines, then its sines. Half of the pairs turn with the row, and the other
// half, at the same frequencies again, with the column.
func fillPatchAngles(out []float32, x, y int) {
	pairs := len(out) / 2
	each := pairs / 2
	for j := range each {
		frequency := math.Pow(visionBase, -float64(j)/float64(each))
		for axis, position := range [...]int{y, x} {
			sin, cos := math.Sincos(float64(position) * frequency)
			out[axis*each+j] = float32(cos)
			out[pairs+axis*each+j] = float32(sin)
		}
	}
}

func (e *Encoding) normalize(k *prism.Runner, s stretch, norm layerNorm) prism.Rows {
	normed := s.in(e.normed, e.Config.Width)
	k.LayerNorm(normed, s.of(e.residual), norm.weight, norm.bias, e.Config.Epsilon)
	return normed
}

func (e *Encoding) sequence(s stretch) []prism.Sequence {
	return []prism.Sequence{
		{Pages: e.pages, Position: s.first, RowCount: s.count, Visible: e.residual.Count()},
	}
}

// store keeps the patches' queries, keys and values.
func (e *Encoding) store(k *prism.Runner, s stretch, layer *visionLayer) {
	size := e.Config.HeadSize()
	queries := s.of(e.queries)
	keys := s.in(e.keys, e.Config.Width)
	values := s.in(e.values, e.Config.Width)
	normed := e.normalize(k, s, layer.attentionNorm)
	k.Project(normed, layer.query.into(queries), layer.key.into(keys), layer.value.into(values))
	k.RoPE(queries.Heads(size), s.of(e.angles), prism.SplitPairs)
	k.RoPE(keys.Heads(size), s.of(e.angles), prism.SplitPairs)
	k.StoreKV(e.cache, 0, e.sequence(s), keys.Heads(size), values.Heads(size))
}

func (e *Encoding) attend(k *prism.Runner, s stretch, layer *visionLayer) {
	mixed := s.of(e.queries) // the results replace the queries
	heads := mixed.Heads(e.Config.HeadSize())
	k.Attend(e.cache, 0, e.sequence(s), heads, heads)
	k.Project(mixed, layer.output.addedTo(s.of(e.residual)))
}

func (e *Encoding) feedForward(k *prism.Runner, s stretch, layer *visionLayer) {
	padded := s.in(e.hidden, paddedWidth(e.Config.FeedForward))
	hidden := padded.Columns(0, e.Config.FeedForward)
	k.Project(e.normalize(k, s, layer.feedForwardNorm), layer.up.into(hidden))
	k.GELU(hidden, hidden, prism.GELUTanh)
	k.Project(padded, layer.down.addedTo(s.of(e.residual)))
}

// merge joins the patches of each token, and turns them into a row of the language model.
func (e *Encoding) merge(k *prism.Runner, s stretch) {
	c := &e.Config
	tokens := stretch{first: s.first / arch.MergedPatches, count: s.count / arch.MergedPatches}
	e.normalize(k, s, e.postNorm)
	joined := tokens.in(e.normed, arch.MergedPatches*c.Width)
	hidden := tokens.in(e.keys, arch.MergedPatches*c.Width) // the keys are done with
	k.Project(joined, e.mergeUp.into(hidden))
	k.GELU(hidden, hidden, prism.GELUErf)
	k.Project(hidden, e.mergeDown.into(tokens.of(prism.NewRows(e.output, e.grid.Tokens(), c.OutputWidth))))
}
