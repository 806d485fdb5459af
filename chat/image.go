package chat

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"prism/internal/picture"
	"prism/model"
)

// Image is a picture in a [Message]. Make one with [NewImage], [ReadImage] or [ParseImage].
type Image struct {
	Picture *model.Image
	// At is how many bytes of the message's Content come before the image.
	At int
	// Err says why there is no Picture. An image that cannot be read, or that the model cannot see, is
	// refused in the question. Elsewhere the model is told that it is missing, so that a conversation can go
	// on.
	Err error
}

// NewImage returns the image in the bytes of a PNG, JPEG, WebP or GIF file, which must not change afterwards.
// An error wraps [ErrInvalid].
func NewImage(data []byte) (Image, error) {
	image, err := model.NewImage(data)
	if err != nil {
		return Image{}, modelRefusal{err}
	}
	return Image{Picture: image}, nil
}

// ReadImage returns the image in a file.
func ReadImage(path string) (Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return Image{}, err
	}
	defer func() { _ = file.Close() }() // It was only read.
	data, err := io.ReadAll(io.LimitReader(file, picture.MaxBytes+1))
	if err != nil {
		return Image{}, err
	}
	image, err := NewImage(data)
	if err != nil {
		return Image{}, fmt.Errorf("%s: %w", path, err)
	}
	return image, nil
}

var errNotInline = errors.New("an image must be sent as base64, alone or in a data: URL; " +
	"no other URL is fetched and no path is read")

// ParseImage returns the image in base64 text or a base64 data: URL, whatever media type that claims. It
// fetches no URL and reads no path. Any fault is left in [Image.Err].
func ParseImage(text string) Image {
	text = strings.TrimSpace(text)
	header, rest, _ := strings.Cut(text, ",")
	if strings.HasPrefix(header, "data:") && strings.HasSuffix(header, ";base64") {
		text = rest
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return Image{Err: errNotInline}
	}
	image, err := model.NewImage(data)
	return Image{Picture: image, Err: err}
}

// AddImage puts an image after the content that the message has so far.
func (m *Message) AddImage(image Image) {
	image.At = len(m.Content)
	m.Images = append(m.Images, image)
}
