package gguf

import (
	"cmp"
	"fmt"
	"slices"
)

// bitnet.cpp packs I2_S in runs of 128 weights on x86, as in the published files, and in runs of 64 on Arm.
// No key says which, and read the other way, three quarters of a matrix's columns change places.
//
// The weights tell. Training leaves some units of a feed-forward branch stronger than others. A strong one
// has more nonzero weights both in its row of ffn_up, which either packing leaves in place, and in its column
// of ffn_down. So those counts go together only if the columns are read rightly.
const (
	i2sUsualRun = 128
	i2sArmRun   = 64

	// decisiveLead is how far one reading's evidence must exceed the other's. A layer adds about 1 to each by
	// chance, and hundreds to the right one in most layers of a trained model.
	decisiveLead = 100
)

// i2sRun returns the length of the file's runs. The first call reads a few matrices.
func (f *File) i2sRun() (int, error) {
	f.i2s.once.Do(func() { f.i2s.run, f.i2s.err = f.findI2SRun() })
	return f.i2s.run, f.i2s.err
}

func (f *File) findI2SRun() (int, error) {
	armLead := 0.0
	for layer := 0; max(armLead, -armLead) < decisiveLead; layer++ {
		up, _ := f.Tensor(fmt.Sprintf("blk.%d.ffn_up.weight", layer))
		down, _ := f.Tensor(fmt.Sprintf("blk.%d.ffn_down.weight", layer))
		if !up.fromI2S || !down.fromI2S || up.Rows() != down.Columns() {
			break
		}
		ofRows, _, err := f.countNonzero(up)
		if err != nil {
			return 0, err
		}
		_, ofPlaces, err := f.countNonzero(down)
		if err != nil {
			return 0, err
		}
		armLead += evidence(ofRows, ofPlaces, i2sArmRun) - evidence(ofRows, ofPlaces, i2sUsualRun)
	}
	if armLead >= decisiveLead {
		return i2sArmRun, nil
	}
	return i2sUsualRun, nil
}

// countNonzero counts the nonzero weights in each row of an I2_S matrix, and at each place of its rows. Place
// 4*i + k is the k-th code of byte i, from the highest bits on.
func (f *File) countNonzero(t Tensor) (ofRows, ofPlaces []int, err error) {
	ofRows = make([]int, t.Rows())
	ofPlaces = make([]int, t.Columns())
	packed := make([]byte, t.Columns()/4)
	for row := range ofRows {
		if _, err := f.source.ReadAt(packed, t.Offset+int64(row*len(packed))); err != nil {
			return nil, nil, err
		}
		for place := range ofPlaces {
			code := packed[place/4] >> (6 - 2*(place%4))
			nonzero := int(^code & 1) // zero is code 1, between 0 and 2
			ofRows[row] += nonzero
			ofPlaces[place] += nonzero
		}
	}
	return ofRows, ofPlaces, nil
}

// evidence says how far from independent the two counts of a unit are, if runs have the given length. It is
// the chi-square of which side of their medians they lie on, so a few extreme units cannot decide.
func evidence(ofRows, ofPlaces []int, run int) float64 {
	rowMedian := median(ofRows)
	placeMedian := median(ofPlaces)
	agreement := 0
	for unit, count := range ofRows {
		inRun := unit % run
		runBytes := run / 4
		place := unit - inRun + 4*(inRun%runBytes) + inRun/runBytes
		agreement += cmp.Compare(count, rowMedian) * cmp.Compare(ofPlaces[place], placeMedian)
	}
	return float64(agreement) * float64(agreement) / float64(len(ofRows))
}

func median(values []int) int { return slices.Sorted(slices.Values(values))[len(values)/2] }
