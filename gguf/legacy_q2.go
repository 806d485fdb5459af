package gguf

import (
	"errors"
	"slices"
)

// Type id 42 has had three layouts, and no key says which one a file has:
//
//   - groups of 64 weights, today's Q2_0;
//   - groups of 128, in the first Ternary Bonsai files, whose bytes are those of PQ2_0;
//   - groups of 128 with the scale after the codes, which is refused.

// settleQ2 tells the group size by the room that the tensors take, and retypes groups of 128 as PQ2_0.
func settleQ2(sorted []extent, alignment int64) (legacy bool, err error) {
	fitsModern := fillsRoom(sorted, Q2_0, alignment)
	fitsLegacy := fillsRoom(sorted, PQ2_0, alignment)
	// A legacy tensor is the smaller one, so at the end of a file it also looks like a modern one cut short.
	cutIfModern := slices.ContainsFunc(sorted, func(e extent) bool {
		return e.Type == Q2_0 && e.room < e.Size()
	})
	switch {
	case !fitsModern && !fitsLegacy:
		return false, errors.New("its Q2_0 tensors have the size of neither the group-64 nor the group-128 " +
			"layout; download the file again")
	case !fitsLegacy, fitsModern && !cutIfModern:
		return false, nil
	}
	for _, e := range sorted {
		if e.Type == Q2_0 {
			e.Type = PQ2_0
		}
	}
	return true, nil
}

// fillsRoom reports whether all tensors with id 42, read as layout, take the room they have, padding aside.
// A shortfall in the last tensor passes: it is reported later, as a file cut short.
func fillsRoom(sorted []extent, layout Type, alignment int64) bool {
	for i, e := range sorted {
		if e.Type != Q2_0 {
			continue
		}
		padded := alignUp(Tensor{Type: layout, Shape: e.Shape}.Size(), alignment)
		cutShort := i == len(sorted)-1 && e.room < padded
		if e.Columns()%layout.BlockWeights() != 0 || (e.room != padded && !cutShort) {
			return false
		}
	}
	return true
}

// checkScalesComeFirst refuses the third layout, which would run and give nonsense. Ternary codes are never
// 3 and a scale's bit pairs often are, so a sample of blocks shows which end holds the scale.
func (f *File) checkScalesComeFirst() error {
	const (
		sampleBlocks = 256
		blockBytes   = 34
		scaleBytes   = 2
	)
	i := slices.IndexFunc(f.Tensors, func(t Tensor) bool {
		return t.Type == PQ2_0 && t.Size() >= sampleBlocks*blockBytes
	})
	if !f.LegacyQ2 || i < 0 {
		return nil
	}
	sample := make([]byte, sampleBlocks*blockBytes)
	if _, err := f.Data(f.Tensors[i]).ReadAt(sample, 0); err != nil {
		return err
	}
	threesAtEnd := 0
	for at, b := range sample {
		hasThree := b&(b>>1)&0b01010101 != 0
		if !hasThree {
			continue
		}
		if at%blockBytes < blockBytes-scaleBytes {
			return nil
		}
		threesAtEnd++
	}
	if threesAtEnd > sampleBlocks/8 {
		return errors.New("its Q2_0 blocks store the scale last, which is no standard layout; " +
			"use a PQ2_0 file of this model")
	}
	return nil
}
