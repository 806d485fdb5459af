package model

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"prism/internal/arch"
	"prism/internal/picture"
	"prism/model/internal/imaging"
	"prism/model/internal/state"
)

// Image is a picture for a prompt. It is immutable, and serves any number of requests and models.
type Image struct {
	file   *picture.File
	digest [sha256.Size]byte
}

// NewImage checks the header of a PNG, JPEG, WebP or GIF file, and keeps data, which must not change. The
// pixels are decoded only if a model has to encode them, so an image that it has read before costs next to
// nothing.
func NewImage(data []byte) (*Image, error) {
	file, err := picture.Open(data)
	if err != nil {
		return nil, err
	}
	return &Image{file: file, digest: sha256.Sum256(data)}, nil
}

// ImageError reports an image whose header is sound, but whose pixels cannot be decoded. It wraps
// [ErrInvalid].
type ImageError struct {
	Number int // among the session's images, from 1
	Err    error
}

func (e *ImageError) Error() string { return fmt.Sprintf("image %d: %v", e.Number, e.Err) }

// Unwrap returns the cause and [ErrInvalid].
func (e *ImageError) Unwrap() []error { return []error{e.Err, ErrInvalid} }

// Bytes returns the file that the image was made from, which must not be changed.
func (i *Image) Bytes() []byte { return i.file.Bytes() }

// Size returns the width and height in pixels, after any EXIF orientation.
func (i *Image) Size() (width, height int) { return i.file.Size() }

// Equal reports whether two images have the same file.
func (i *Image) Equal(other *Image) bool { return i.digest == other.digest }

// PromptLength returns how many positions a prompt takes in which each image has one placeholder. It fails as
// [Model.CheckRequest] does if the model cannot take the images.
func (m *Model) PromptLength(prompt []int32, images []*Image) (int, error) {
	if len(images) == 0 {
		return len(prompt), nil
	}
	if err := m.CheckVision(); err != nil {
		return 0, err
	}
	if slices.Contains(images, nil) {
		return 0, invalid("an image is nil")
	}
	v := m.vision.Load()
	if placeholders := len(indicesOf(v.placeholder, prompt)); placeholders != len(images) {
		return 0, invalid("the number of %s tokens in the prompt is %d, and that of images %d",
			arch.ImagePlaceholder, placeholders, len(images))
	}
	length := len(prompt)
	for _, image := range images {
		length += v.grid(image).Tokens() - 1
	}
	return length, nil
}

func indicesOf(token int32, tokens []int32) (indices []int) {
	for i, other := range tokens {
		if other == token {
			indices = append(indices, i)
		}
	}
	return indices
}

// A placedPrompt is a history that ends with a prompt.
type placedPrompt struct {
	history state.History
	start   int   // where the prompt begins
	images  []int // the indices of its placeholders
}

// place checks a prompt and returns h followed by it, with room for some more positions.
func (t *transaction) place(
	h state.History,
	prompt []int32,
	images []*Image,
	more int,
) (placedPrompt, error) {
	length, err := t.model.PromptLength(prompt, images)
	if err := cmp.Or(err, t.checkRoom(h.Len()+length+more), t.checkTokens(prompt)); err != nil {
		return placedPrompt{}, err
	}
	placed := placedPrompt{start: h.Len()}
	next := 0
	if len(images) > 0 {
		v, err := t.loadVision()
		if err != nil {
			return placedPrompt{}, err
		}
		if err := t.checkRoom(h.Len() + length + more); err != nil { // loading may have shortened the context
			return placedPrompt{}, err
		}
		placed.images = indicesOf(v.placeholder, prompt)
		for i, at := range placed.images {
			h = h.WithTokens(prompt[next:at]...).WithImage(v.describe(images[i], v.grid(images[i])))
			next = at + 1
		}
	}
	placed.history = h.WithTokens(prompt[next:]...)
	return placed, nil
}

// positions turns lengths of the prompt into rising, distinct lengths of the history.
func (p *placedPrompt) positions(lengths []int) []int {
	own := p.history.ImagesFrom(p.start)
	result := slices.Compact(slices.Sorted(slices.Values(lengths)))
	for i, length := range result {
		result[i] = p.start + length
		if before, _ := slices.BinarySearch(p.images, length); before > 0 {
			result[i] = own[before-1].End() + length - (p.images[before-1] + 1)
		}
	}
	return result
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
	if t.image.Name != image.Key {
		number := len(t.history.Images) - len(ahead) + 1
		encoded, err := t.imageRows(image, number)
		t.image = imaging.Encoded{Name: image.Key, Rows: encoded}
		return 0, cmp.Or(t.interrupted(), err)
	}
	if len(ahead) > 1 {
		return min(rows, ahead[1].Start-position), nil
	}
	return rows, nil
}

// Prompt returns the session's tokens as a request would give them, with a placeholder for each image.
func (s *Session) Prompt() (tokens []int32, images []*Image, err error) {
	err = s.use(func() error {
		all := s.Tokens()
		placeholder, _ := s.model.ImagePlaceholder()
		next := 0
		for _, held := range s.history.Images {
			image, err := NewImage(held.File)
			if err != nil {
				return err
			}
			images = append(images, image)
			tokens = append(append(tokens, all[next:held.Start]...), placeholder)
			next = held.End()
		}
		tokens = append(tokens, all[next:]...)
		return nil
	})
	return tokens, images, err
}

// checkSavedImages refuses a saved history whose images this model would not encode as they were encoded.
func (t *transaction) checkSavedImages(h state.History) error {
	if len(h.Images) == 0 {
		return nil
	}
	v, err := t.loadVision()
	if err != nil {
		return err
	}
	for _, saved := range h.Images {
		image, err := NewImage(saved.File)
		if err != nil || saved.End() > h.Len() {
			return fmt.Errorf("%w: an image is not whole", ErrDamaged)
		}
		if v.describe(image, picture.Grid{Columns: saved.Columns, Rows: saved.Rows}).Key != saved.Key {
			return fmt.Errorf("%w: its images were encoded by another projector", ErrMismatch)
		}
	}
	return nil
}
