package picture

import (
	"bytes"
	"context"
	"image"
	"image/draw"
	"io"
)

// Channels is the number of bytes in a pixel: red, green and blue.
const Channels = 3

// Pixels is a picture, row after row.
type Pixels struct {
	Width, Height int
	Data          []uint8
}

func newPixels(width, height int) Pixels {
	return Pixels{Width: width, Height: height, Data: make([]uint8, Channels*width*height)}
}

// Decode returns the upright picture, over white where it is transparent. Of an animation it takes the first
// frame.
func (f *File) Decode(ctx context.Context) (Pixels, error) {
	decoded, err := f.format.decode(interruptible{ctx: ctx, reader: bytes.NewReader(f.data)})
	if ctx.Err() != nil {
		return Pixels{}, ctx.Err()
	}
	if err != nil {
		return Pixels{}, f.format.unreadable(err)
	}
	upright := newPixels(f.Size())
	// One row at a time, which spares a copy of the whole picture.
	row := image.NewRGBA(image.Rect(0, 0, f.stored.X, 1))
	for y := 0; y < f.stored.Y && ctx.Err() == nil; y++ {
		draw.Draw(row, row.Rect, image.White, image.Point{}, draw.Src)
		draw.Draw(row, row.Rect, decoded, image.Pt(0, y), draw.Over)
		for x := range f.stored.X {
			at := Channels * f.orientation.index(f.stored, x, y)
			*(*[Channels]uint8)(upright.Data[at:]) = [Channels]uint8(row.Pix[4*x:])
		}
	}
	return upright, ctx.Err()
}

// interruptible reads until its context ends.
type interruptible struct {
	ctx    context.Context
	reader io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.reader.Read(p)
}

// toLevel rounds a value to the nearest that a byte holds.
func toLevel(value float32) uint8 { return uint8(min(max(int32(value+0.5), 0), 255)) }
