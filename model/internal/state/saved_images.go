package state

import (
	"crypto/sha256"
	"encoding/binary"
)

// maxSavedSide bounds an image's side in tokens, so that no product of two overflows.
const maxSavedSide = 1 << 16

// A savedImage precedes the image's file, which may be left out.
type savedImage struct {
	Columns, Rows, FileBytes uint32
	Key                      [sha256.Size]byte
}

// imageParts returns what a saved sequence holds of the images, and its size.
func imageParts(images []Image) (parts []any, size uint64) {
	for _, image := range images {
		record := savedImage{
			Columns:   uint32(image.Columns),
			Rows:      uint32(image.Rows),
			FileBytes: uint32(len(image.File)),
			Key:       image.Key,
		}
		parts = append(parts, record, image.File)
		size += uint64(binary.Size(record) + len(image.File))
	}
	return parts, size
}

// readImage reads the next image, which begins where the tokens do.
func (f *Saved) readImage(tokens []int32) (Image, error) {
	var record savedImage
	if err := f.read(&record); err != nil {
		return Image{}, err
	}
	size := uint64(binary.Size(record)) + uint64(record.FileBytes)
	if size > f.imageBytes || min(record.Columns, record.Rows) < 1 ||
		max(record.Columns, record.Rows) > maxSavedSide {
		return Image{}, damaged("the size of an image is wrong")
	}
	f.imageBytes -= size
	image := Image{
		Columns: int(record.Columns),
		Rows:    int(record.Rows),
		Key:     record.Key,
		File:    make([]byte, record.FileBytes),
	}
	for _, token := range tokens[:min(image.End(), len(tokens))] {
		if token != ImageToken {
			return Image{}, damaged("an image has too few positions")
		}
	}
	return image, f.read(image.File)
}
