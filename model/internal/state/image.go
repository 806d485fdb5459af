package state

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
)

// ImageToken is the token of each position that an image takes. Every image has the same, so histories must
// be compared with [History.Match].
const ImageToken = math.MinInt32

// Image is a picture in a history. Its rows are not kept there: a step that needs them is given them.
type Image struct {
	Start         int // its first position
	Columns, Rows int // in tokens
	// Key covers all that its rows depend on.
	Key [sha256.Size]byte
	// File is what its rows can be computed from again. The prefix cache does not keep it.
	File []byte
}

// End returns the position after the image's last. A history that was shortened may end before it.
func (i Image) End() int { return i.Start + i.Columns*i.Rows }

// WithImage returns the history followed by an image, whose Start it sets.
func (h History) WithImage(image Image) History {
	image.Start = h.Len()
	h.Images = append(h.Images, image)
	h.Tokens = append(h.Tokens, slices.Repeat([]int32{ImageToken}, image.End()-image.Start)...)
	return h
}

// ImagesFrom returns the images that have a position at or after the given one.
func (h History) ImagesFrom(position int) []Image {
	for i, image := range h.Images {
		if image.End() > position {
			return h.Images[i:]
		}
	}
	return nil
}

// Place returns what RoPE sees of a position: its time, its height and its width. For text the three are the
// same. An image is one moment, and moves what follows on by its longer side rather than by its tokens.
func (h History) Place(position int) [3]int {
	skipped := 0
	for _, image := range h.Images {
		if position < image.Start {
			break
		}
		if position < image.End() {
			moment, token := image.Start-skipped, position-image.Start
			return [3]int{moment, moment + token/image.Columns, moment + token%image.Columns}
		}
		skipped += image.Columns*image.Rows - max(image.Columns, image.Rows)
	}
	moment := position - skipped
	return [3]int{moment, moment, moment}
}

// imagesBefore returns the images that begin within the first n positions.
func (h History) imagesBefore(n int) []Image {
	count := 0
	for count < len(h.Images) && h.Images[count].Start < n {
		count++
	}
	return h.Images[:count]
}

// matchImages shortens a run of tokens that two histories begin with to where their images first differ.
func (h History) matchImages(other History, common int) int {
	for i, image := range h.imagesBefore(common) {
		if i == len(other.Images) || image.Key != other.Images[i].Key {
			return image.Start
		}
	}
	return common
}

// withoutFiles returns a history that can be compared, and keeps no file alive.
func (h History) withoutFiles() History {
	h.Images = slices.Clone(h.Images)
	for i := range h.Images {
		h.Images[i].File = nil
	}
	return h
}

// ImageScope returns a name that two images have in common only if the rows of one may serve for the other.
// The time that this saves must tell no more than the prefix cache would. So where strangers share a scope,
// the name covers all of the history up to the first cut point after the image.
func (k Key) ImageScope(h History, image Image) [sha256.Size]byte {
	hash := sha256.New()
	write := func(value any) { _ = binary.Write(hash, binary.LittleEndian, value) } // a hash takes anything
	write(image.Key)
	write(sha256.Sum256([]byte(k.Scope)))
	write(k.AtCutPoints)
	if k.AtCutPoints {
		if ahead := beyond(h.Cuts, image.End()-1); len(ahead) > 0 {
			h = h.Prefix(ahead[0])
		}
		write(int64(h.Len()))
		write(h.Tokens)
		for _, other := range h.Images {
			write(other.Key)
		}
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
