package forward

import (
	"math"

	"prism/internal/arch"
)

// Pool adds to pooled, which begins as zeros, the share of one row that left the last layer. The row is at a
// position in a text of some length.
func (w *Weights) Pool(pooled, row []float32, position, length int) {
	share := w.poolingShare(position, length)
	if share == 0 {
		return
	}
	if w.encoder != nil { // its layers end with a norm
		for i, value := range row {
			pooled[i] += share * value
		}
		return
	}
	meanSquare := Dot(row, row) / float64(len(row))
	share /= float32(math.Sqrt(meanSquare + float64(w.Config.Epsilon)))
	for i, value := range row {
		pooled[i] += share * value * w.outputNorm.values[i]
	}
}

func (w *Weights) poolingShare(position, length int) float32 {
	pooling := w.Config.Retrieval.Pooling
	if pooling == arch.PoolMean {
		return 1 / float32(length)
	}
	chosen := length - 1
	if pooling == arch.PoolFirst || (pooling == arch.PoolRank && w.encoder != nil) {
		chosen = 0
	}
	if position == chosen {
		return 1
	}
	return 0
}

// Classify returns a reranker's log-odds that a document answers its query, given their pooled row.
func (w *Weights) Classify(pooled []float32) float64 {
	logit := func(label int) float64 {
		sum := Dot(pooled, w.classifier.values[label*len(pooled):])
		if bias := w.classifierBias.values; bias != nil {
			sum += float64(bias[label])
		}
		return sum
	}
	if w.Config.Retrieval.Labels == 1 {
		return logit(0)
	}
	const yes, no = 0, 1
	return logit(yes) - logit(no)
}

// Dot returns the dot product of a with the start of b.
func Dot(a, b []float32) (sum float64) {
	for i, value := range a {
		sum += float64(value) * float64(b[i])
	}
	return sum
}
