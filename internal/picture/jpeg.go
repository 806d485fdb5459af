package picture

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"io"
)

// maxScans limits the passes of a progressive JPEG. Encoders write about ten, and each costs a pass over all
// the pixels, however few bytes it has. The rest allows for the marker's bytes occurring in metadata.
const maxScans = 500

var scanMarker = []byte{0xff, 0xda}

func decodeJPEG(r io.Reader) (image.Image, error) { return jpeg.Decode(&scanCounter{reader: r}) }

// A scanCounter sees only what the decoder reads, and so not the video that a phone may append.
type scanCounter struct {
	reader io.Reader
	scans  int
}

func (s *scanCounter) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	s.scans += bytes.Count(p[:n], scanMarker)
	if s.scans > maxScans {
		return 0, fmt.Errorf("it has over %d scans", maxScans)
	}
	return n, err
}
