package picture

import (
	"bytes"
	"image"

	"github.com/bep/imagemeta"
)

// An orientation turns stored pixels upright: it reverses their axes first, and then exchanges them.
type orientation struct{ reverseX, reverseY, transposed bool }

// orientations is keyed by the value of EXIF's Orientation tag. Any other value leaves a picture as it is.
var orientations = map[uint16]orientation{
	2: {reverseX: true},
	3: {reverseX: true, reverseY: true},
	4: {reverseY: true},
	5: {transposed: true},
	6: {reverseY: true, transposed: true},
	7: {reverseX: true, reverseY: true, transposed: true},
	8: {reverseX: true, transposed: true},
}

func readOrientation(data []byte, format imagemeta.ImageFormat) orientation {
	var found orientation
	// Viewers show a picture whose metadata is damaged as it is stored, so an error here is none.
	_, _ = imagemeta.Decode(imagemeta.Options{
		R:           bytes.NewReader(data),
		ImageFormat: format,
		Sources:     imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool {
			return tag.Tag == "Orientation" && tag.Namespace == "IFD0" // IFD1 is the thumbnail
		},
		HandleTag: func(tag imagemeta.TagInfo) error {
			value, _ := tag.Value.(uint16)
			found = orientations[value]
			return imagemeta.ErrStopWalking
		},
	})
	return found
}

// index returns where the pixel at x, y of a picture of the stored size comes in the upright one.
func (o orientation) index(stored image.Point, x, y int) int {
	if o.reverseX {
		x = stored.X - 1 - x
	}
	if o.reverseY {
		y = stored.Y - 1 - y
	}
	if o.transposed {
		return x*stored.Y + y
	}
	return y*stored.X + x
}
