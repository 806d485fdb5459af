package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"prism"
	"prism/internal/picture"
	"prism/model/internal/forward"
	"prism/model/internal/schedule"
	"prism/model/internal/state"
)

// An encoder keeps the threads for as long as it waited for them, within these limits. So it shares them
// evenly with the replies in progress, however long their steps are.
const (
	minEncodingSlice = 20 * time.Millisecond
	maxEncodingSlice = 250 * time.Millisecond
)

// An encodedImage is the rows of an image.
type encodedImage struct {
	name [sha256.Size]byte
	rows []float32
}

// encodedImages is a cache by [state.Key.ImageScope].
type encodedImages struct {
	limit int // in bytes

	mu     sync.Mutex
	images []encodedImage // least recently used first
	bytes  int
}

func (c *encodedImages) find(name [sha256.Size]byte) []float32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.images, func(e encodedImage) bool { return e.name == name })
	if i < 0 {
		return nil
	}
	found := c.images[i]
	c.images = append(slices.Delete(c.images, i, i+1), found)
	return found.rows
}

func (c *encodedImages) add(image encodedImage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.images = append(c.images, image)
	c.bytes += 4 * len(image.rows)
	for c.bytes > c.limit {
		c.bytes -= 4 * len(c.images[0].rows)
		c.images = slices.Delete(c.images, 0, 1)
	}
}

// admitImages returns how many of some rows, from a position of the history on, the next step can take: a
// step reads from one image at most. If that image is not at hand, it is encoded and the answer is 0, since
// the state may have changed meanwhile and must be prepared again.
func (t *transaction) admitImages(position, rows int) (int, error) {
	ahead := t.history.ImagesFrom(position)
	if len(ahead) == 0 {
		return rows, nil
	}
	image := ahead[0]
	if image.Start > position { // the text comes first, since other calls may be waiting for it
		return min(rows, image.Start-position), nil
	}
	if t.image.name != image.Key {
		number := len(t.history.Images) - len(ahead) + 1
		encoded, err := t.imageRows(image, number)
		t.image = encodedImage{name: image.Key, rows: encoded}
		return 0, cmp.Or(t.interrupted(), err)
	}
	if len(ahead) > 1 {
		return min(rows, ahead[1].Start-position), nil
	}
	return rows, nil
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
	return e.vision.encoded.find(e.name)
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
	if err := e.compute(ctx, encoding); err != nil {
		return nil, err
	}
	rows, err := encoding.Result()
	if err == nil && e.shares {
		v.encoded.add(encodedImage{name: e.name, rows: rows})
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

// compute runs the stages in slices of time, between the steps of other calls.
func (e *encoder) compute(ctx context.Context, encoding *forward.Encoding) error {
	var asked time.Time
	var failed error
	runSlice := func(runner *prism.Runner) {
		end := time.Now().Add(min(max(time.Since(asked), minEncodingSlice), maxEncodingSlice))
		for more := true; more; {
			failed = encoding.Advance(runner)
			more = failed == nil && !encoding.Done() && time.Now().Before(end)
		}
	}
	scheduler := e.model.scheduler
	job := &schedule.Job[*forward.Segment]{Work: &forward.Segment{Task: runSlice}, Left: 1, Max: 1}
	defer scheduler.Leave(job)
	defer context.AfterFunc(ctx, scheduler.Wake)()
	for !encoding.Done() {
		select {
		case e.progress <- encoding.Share():
		default: // the caller has yet to take the last one
		}
		asked = time.Now()
		if err := cmp.Or(scheduler.Run(ctx, job), failed); err != nil {
			return err
		}
	}
	return nil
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
