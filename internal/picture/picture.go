// Package picture turns image files into the pixels that a vision encoder reads, as transformers does:
// upright, over white, and stretched to a grid of tokens.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"

	"github.com/bep/imagemeta"
	"github.com/gabriel-vasile/mimetype"
)

const (
	// MaxBytes limits a file.
	MaxBytes = 64 << 20
	// MaxPixels limits the size that a file declares. It is above a 64-megapixel photo's.
	MaxPixels = 8192 * 8192
	// MaxRatio limits how many times longer one side is than the other.
	MaxRatio = 200
)

// A format is a kind of file that can be read.
type format struct {
	name     string
	config   func(io.Reader) (image.Config, error)
	decode   func(io.Reader) (image.Image, error)
	metadata imagemeta.ImageFormat
}

// formats is keyed by media type.
var formats = map[string]*format{
	"image/png":  {name: "PNG", config: png.DecodeConfig, decode: png.Decode, metadata: imagemeta.PNG},
	"image/jpeg": {name: "JPEG", config: jpeg.DecodeConfig, decode: decodeJPEG, metadata: imagemeta.JPEG},
	"image/webp": {name: "WebP", config: webPConfig, decode: decodeWebP, metadata: imagemeta.WebP},
	"image/gif":  {name: "GIF", config: gif.DecodeConfig, decode: gif.Decode, metadata: imagemeta.GIF},
}

// File is an image file whose header has been checked. It is immutable.
type File struct {
	data        []byte
	format      *format
	stored      image.Point // the size before the orientation applies
	orientation orientation
}

// Open checks a file's format and size without decoding its pixels. It keeps data, which must not change.
func Open(data []byte) (*File, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the image has over %d MiB", MaxBytes>>20)
	}
	format, err := detect(data)
	if err != nil {
		return nil, err
	}
	config, err := format.config(bytes.NewReader(data))
	if err != nil {
		return nil, format.unreadable(err)
	}
	if err := checkSize(config.Width, config.Height); err != nil {
		return nil, err
	}
	return &File{
		data:        data,
		format:      format,
		stored:      image.Pt(config.Width, config.Height),
		orientation: readOrientation(data, format.metadata),
	}, nil
}

// Bytes returns the file as it was given.
func (f *File) Bytes() []byte { return f.data }

// Size returns the width and height of the upright picture.
func (f *File) Size() (width, height int) {
	if f.orientation.transposed {
		return f.stored.Y, f.stored.X
	}
	return f.stored.X, f.stored.Y
}

func detect(data []byte) (*format, error) {
	if len(data) == 0 {
		return nil, errors.New("the image is empty")
	}
	detected := mimetype.Detect(data)
	for kind := detected; kind != nil; kind = kind.Parent() { // an animated PNG is a PNG
		if format := formats[kind.String()]; format != nil {
			return format, nil
		}
	}
	const readable = "PNG, JPEG, WebP and GIF can be read"
	name := strings.ToUpper(strings.TrimPrefix(detected.Extension(), "."))
	if name == "" {
		return nil, fmt.Errorf("the image is in no known format; %s", readable)
	}
	return nil, fmt.Errorf("the image is in %s format; only %s", name, readable)
}

func checkSize(width, height int) error {
	shorter, longer := min(width, height), max(width, height)
	switch {
	case shorter < 1:
		return errors.New("the image has no pixels")
	case longer > MaxPixels/shorter:
		return fmt.Errorf("the image has %d × %d pixels, over the limit of %d million in all",
			width, height, MaxPixels/1_000_000)
	case longer > MaxRatio*shorter:
		return fmt.Errorf("the image has %d × %d pixels, and one side may be at most %d times the other",
			width, height, MaxRatio)
	}
	return nil
}

func (f *format) unreadable(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the %s image is cut short", f.name)
	}
	return fmt.Errorf("the %s image cannot be read: %w", f.name, err)
}
