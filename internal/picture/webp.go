package picture

import (
	"bufio"
	"errors"
	"image"
	"io"

	"golang.org/x/image/webp"
)

// webPConfig refuses an animation by name. The decoder would only call it invalid.
func webPConfig(r io.Reader) (image.Config, error) {
	const chunkAt, flagsAt, animated = 12, 20, 1 << 1
	buffered := bufio.NewReader(r)
	header, err := buffered.Peek(flagsAt + 1)
	if err == nil && string(header[chunkAt:][:4]) == "VP8X" && header[flagsAt]&animated != 0 {
		return image.Config{}, errors.New("it is animated; save one frame of it")
	}
	return webp.DecodeConfig(buffered)
}

// decodeWebP mends the colours of lossy files. Those have video's range of levels, from 16 for black to 235
// for white, where package image assumes JPEG's full range.
func decodeWebP(r io.Reader) (image.Image, error) {
	decoded, err := webp.Decode(r)
	switch lossy := decoded.(type) {
	case *image.YCbCr:
		widenLevels(lossy)
	case *image.NYCbCrA:
		widenLevels(&lossy.YCbCr)
	}
	return decoded, err
}

func widenLevels(picture *image.YCbCr) {
	for i, level := range picture.Y {
		picture.Y[i] = toLevel((float32(level) - 16) * 255 / 219)
	}
	for _, plane := range [][]uint8{picture.Cb, picture.Cr} {
		for i, level := range plane {
			plane[i] = toLevel((float32(level)-128)*255/224 + 128)
		}
	}
}
