package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/picture"
	"prism/model/internal/forward"
	"prism/model/internal/imaging"
	"prism/model/internal/state"
)

const (
	// minImageTokens and maxImageTokens are the sizes that the projectors were trained for.
	minImageTokens     = 64
	maxImageTokens     = 16384
	defaultImageTokens = 1024

	// The cache of encoded images gets an eighth of what the prefix cache may hold, up to a limit.
	encodedShare    = 8
	maxEncodedBytes = 256 << 20
)

// ErrNoProjector is wrapped by errors about images for a model that could see them with [Model.SetProjector].
var ErrNoProjector = errors.New("images need the model's vision projector, and it has none")

// VisionOptions configures how a model sees. The zero value is right for photos.
type VisionOptions struct {
	// MaxTokens is about the most positions that an image takes, from 64 to 16,384 and by default 1,024. Each
	// covers 32 × 32 pixels, and a larger image is scaled down. The time to read an image grows with it.
	MaxTokens int
}

// A vision is a model's projector, and what it has encoded.
type vision struct {
	file        *gguf.File
	config      arch.Projector
	maxTokens   int
	placeholder int32

	// turn is held to load the weights or to encode. One image at a time is as fast, and bounds the memory.
	turn     chan struct{}
	withheld atomic.Int64 // the bytes that the pool of states has given up
	arena    prism.Arena
	loaded   atomic.Pointer[forward.Projector]
	encoded  imaging.Cache
}

// SetProjector lets a qwen35 model see images, with the vision projector in a GGUF file, whose name usually
// holds "mmproj". Only the header is read: the weights take no memory until the first image. It may be called
// while the model is at work, but only once.
func (m *Model) SetProjector(path string, options VisionOptions) error {
	file, err := gguf.Open(path)
	if err != nil {
		return err
	}
	if err := m.SetProjectorFile(file, options); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// SetProjectorFile is like [Model.SetProjector] for a file that is open already. It takes the file over, even
// if it fails.
func (m *Model) SetProjectorFile(file *gguf.File, options VisionOptions) error {
	err := m.lifetime.enter()
	if err == nil {
		defer m.lifetime.leave()
		err = m.setVision(file, options)
	}
	if err != nil {
		_ = file.Close() // it was only read
	}
	return err
}

// Validate reports options that no model could honour.
func (o VisionOptions) Validate() error {
	if o.MaxTokens != 0 && (o.MaxTokens < minImageTokens || o.MaxTokens > maxImageTokens) {
		return invalid("the most tokens for an image must be from %d to %d, not %d",
			minImageTokens, maxImageTokens, o.MaxTokens)
	}
	return nil
}

func (m *Model) setVision(file *gguf.File, options VisionOptions) error {
	if err := cmp.Or(options.Validate(), m.checkCanSee()); err != nil {
		return err
	}
	config, err := arch.ReadProjector(file)
	if err != nil {
		return err
	}
	if config.OutputWidth != m.info.Width {
		return invalid("the projector is another model's: its rows have %d values, and this model's have %d",
			config.OutputWidth, m.info.Width)
	}
	v := &vision{
		file:      file,
		config:    config,
		maxTokens: cmp.Or(options.MaxTokens, defaultImageTokens),
		turn:      make(chan struct{}, 1),
	}
	v.placeholder, _ = m.ImagePlaceholder()
	v.encoded.Limit = int(min(maxEncodedBytes, m.info.CacheBytes/encodedShare))
	if !m.vision.CompareAndSwap(nil, v) {
		return invalid("the model has a projector already")
	}
	return nil
}

// ImagePlaceholder returns the token that stands for an image in a prompt. ok is false for a model that no
// projector can make see.
func (m *Model) ImagePlaceholder() (token int32, ok bool) {
	token, ok = m.tokenizer.Lookup(arch.ImagePlaceholder)
	return token, ok && m.info.CouldSee()
}

// CouldSee reports whether the model is of a kind that takes a vision projector.
func (i Info) CouldSee() bool { return arch.FamilyOf(i.Architecture).Hybrid && i.Purpose == ForText }

// SeesImages reports whether the model has a projector.
func (m *Model) SeesImages() bool { return m.vision.Load() != nil }

func (m *Model) checkCanSee() error {
	if _, ok := m.ImagePlaceholder(); !ok {
		return invalid(
			"this model reads text only; images need one with a vision projector, such as Bonsai 2",
		)
	}
	return nil
}

// CheckVision says why the model would refuse any image. The error wraps [ErrInvalid], and [ErrNoProjector]
// if that is all that the model lacks.
func (m *Model) CheckVision() error {
	if m.SeesImages() {
		return nil
	}
	return cmp.Or(m.checkCanSee(), fmt.Errorf("%w: %w", ErrInvalid, ErrNoProjector))
}

func (v *vision) grid(image *Image) picture.Grid {
	width, height := image.Size()
	return picture.ChooseGrid(width, height, v.config.TokenSide(), minImageTokens, v.maxTokens)
}

// describe returns an image as a history holds it. The projector must be loaded.
func (v *vision) describe(image *Image, grid picture.Grid) state.Image {
	key := fmt.Appendf(nil, "%x %x %d %d", v.loaded.Load().Fingerprint, image.digest, grid.Columns, grid.Rows)
	return state.Image{
		Columns: grid.Columns,
		Rows:    grid.Rows,
		Key:     sha256.Sum256(key),
		File:    image.Bytes(),
	}
}

// takeTurn waits until no other call loads or encodes.
func (v *vision) takeTurn(ctx context.Context) error {
	select {
	case v.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *vision) endTurn() { <-v.turn }

// loadVision returns the model's projector, after reading its weights unless an earlier call has.
func (t *transaction) loadVision() (*vision, error) {
	err := t.model.CheckVision()
	v := t.model.vision.Load()
	if err == nil && v.loaded.Load() == nil {
		err = t.loadProjector(v)
	}
	return v, cmp.Or(t.interrupted(), err)
}

func (t *transaction) loadProjector(v *vision) error {
	// The memory may have to come from this very session's state.
	t.state.Leave()
	defer t.state.Return()
	if err := v.takeTurn(t.ctx); err != nil {
		return err
	}
	defer v.endTurn()
	if v.loaded.Load() != nil { // by the call that had the turn
		return nil
	}
	if err := t.withholdMemory(v); err != nil {
		return err
	}
	packer := t.model.packer()
	packer.Memory = &v.arena
	projector, err := forward.LoadProjector(t.ctx, v.file, v.config, packer)
	if err != nil {
		v.arena.Close()
		return fmt.Errorf("the vision projector: %w", err)
	}
	v.loaded.Store(projector)
	return nil
}

// withholdMemory keeps the model within the memory that it planned with, by shrinking the pool of states.
func (t *transaction) withholdMemory(v *vision) error {
	m := t.model
	if v.withheld.Load() > 0 || m.options.StateBytes != 0 {
		return nil
	}
	needed := v.file.Size + int64(forward.EncodingBytes(&v.config, v.maxTokens, m.options.Exact))
	bytes := needed + int64(v.encoded.Limit)
	// There must be room to read an image too, or the first one would leave the model of no use to anybody.
	reading := m.stack.Layout.SequenceBytes(min(2*v.maxTokens, m.info.Context))
	stateBytes := needed + reading
	refusal := &MemoryError{
		What:      "the vision projector",
		Needed:    bytes + reading,
		Available: m.info.StateBytes,
		// The cache's share grows with the memory.
		Total: m.fixedBytes() + stateBytes + min(stateBytes/(encodedShare-1), maxEncodedBytes),
	}
	if refusal.Needed > refusal.Available {
		return refusal
	}
	err := m.states.Withhold(t.ctx, bytes)
	if short, ok := errors.AsType[*state.ShortError](err); ok {
		refusal.Needed = short.Needed
		refusal.Available = short.Available
		return refusal
	}
	if err == nil {
		v.withheld.Store(bytes)
	}
	return err
}

// FitContext returns as much of a session's context as can still be filled. That is all of it, until the
// first image makes the projector take its memory.
func (m *Model) FitContext(tokens int) int {
	v := m.vision.Load()
	if v == nil || v.withheld.Load() == 0 {
		return tokens
	}
	return m.stack.Layout.TokensWithin(m.info.StateBytes-v.withheld.Load(), tokens)
}

// close accepts a model's lack of a projector.
func (v *vision) close() {
	if v != nil {
		v.arena.Close()
		_ = v.file.Close() // it was only read
	}
}

// imageRows finds or encodes the history's image of some number, counted from 1.
func (t *transaction) imageRows(image state.Image, number int) ([]float32, error) {
	v, err := t.loadVision()
	if err != nil {
		return nil, err
	}
	e := &encoder{model: t.model, vision: v, image: image, number: number, progress: make(chan float64, 1)}
	if !t.options.NoReuse {
		e.name = t.state.Key.ImageScope(t.history, image)
		e.shares = true
	}
	if rows := e.cached(); rows != nil {
		return rows, nil
	}
	if err := t.model.lifetime.enter(); err != nil {
		return nil, err
	}
	// On a goroutine of its own, the encoder does not keep its turn while a caller dawdles over the progress.
	go func() {
		defer t.model.lifetime.leave()
		defer close(e.progress)
		e.rows, e.err = e.run(t.ctx)
	}()
	for {
		select {
		case <-t.ctx.Done():
			return nil, t.ctx.Err()
		case share, running := <-e.progress:
			if !running {
				return e.rows, e.err
			}
			if t.imageProgress != nil {
				t.outside(func() { t.imageProgress(number, share) })
			}
		}
	}
}

// An encoder computes the rows of one image.
type encoder struct {
	model  *Model
	vision *vision
	image  state.Image
	number int
	shares bool
	name   [sha256.Size]byte // in the cache

	progress chan float64 // closed once rows and err are set
	rows     []float32
	err      error
}

func (e *encoder) cached() []float32 {
	if !e.shares {
		return nil
	}
	return e.vision.encoded.Find(e.name)
}

func (e *encoder) run(ctx context.Context) ([]float32, error) {
	v := e.vision
	if err := v.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer v.endTurn()
	if rows := e.cached(); rows != nil { // the call that had the turn brought the same image
		return rows, nil
	}
	pixels, err := e.pixels(ctx)
	if err != nil {
		return nil, err
	}
	encoding, err := v.loaded.Load().NewEncoding(pixels)
	if err != nil {
		return nil, err
	}
	defer encoding.Close()
	if err := imaging.RunStages(ctx, e.model.scheduler, encoding, e.progress); err != nil {
		return nil, err
	}
	rows, err := encoding.Result()
	if err == nil && e.shares {
		v.encoded.Add(imaging.Encoded{Name: e.name, Rows: rows})
	}
	return rows, err
}

func (e *encoder) pixels(ctx context.Context) (picture.Pixels, error) {
	file, err := picture.Open(e.image.File)
	var pixels picture.Pixels
	if err == nil {
		pixels, err = file.Decode(ctx)
	}
	if err != nil {
		return pixels, cmp.Or[error](ctx.Err(), &ImageError{Number: e.number, Err: err})
	}
	side := e.vision.config.TokenSide()
	return pixels.Resize(ctx, side*e.image.Columns, side*e.image.Rows)
}

// EncodeForTiming loads the projector and encodes images, so that a benchmark can time that. The session
// stays as it was. Unless it has NoReuse, an image that was encoded before is not encoded again.
func (s *Session) EncodeForTiming(ctx context.Context, images ...*Image) error {
	return s.transact(ctx, func(t *transaction) error {
		v, err := t.loadVision()
		for i := 0; i < len(images) && err == nil; i++ {
			_, err = t.imageRows(v.describe(images[i], v.grid(images[i])), i+1)
		}
		return cmp.Or(t.interrupted(), err)
	})
}
