package measure

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

func softmax(logits []float32) []float64 {
	p, total := make([]float64, len(logits)), 0.0
	for i, logit := range logits {
		p[i] = math.Exp(float64(logit))
		total += p[i]
	}
	for i := range p {
		p[i] /= total
	}
	return p
}

func TestKLAndSurpriseFollowTheirDefinitions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, noise := range []float64{0, 0.01, 1, 30} {
		reference, logits := make([]float32, 1000), make([]float32, 1000)
		for i := range logits {
			reference[i] = float32(5 * random.NormFloat64())
			logits[i] = reference[i] + float32(noise*random.NormFloat64())
		}
		p, q, want := softmax(reference), softmax(logits), 0.0
		for i := range p {
			want += p[i] * math.Log(p[i]/q[i])
		}
		assert.InDelta(t, want, KL(reference, logits), 1e-7)
		assert.InDelta(t, -math.Log(q[7]), Surprise(logits, 7), 1e-7)
	}
}

func TestANonFiniteLogitIsNotHidden(t *testing.T) {
	broken := []float32{1, float32(math.NaN())}
	assert.True(t, math.IsNaN(KL([]float32{1, 2}, broken)))
	assert.True(t, math.IsNaN(Surprise(broken, 0)))
}

func TestDivergenceSumsPositions(t *testing.T) {
	var s Divergence
	s.Add([]float32{1, 2}, []float32{11, 12})
	s.Add([]float32{1, 0}, []float32{0, 1})
	assert.InDelta(t, math.Tanh(0.5), s.MaxKL, 1e-8)
	assert.InDelta(t, s.MaxKL/2, s.MeanKL(), 1e-8)
	assert.InDelta(t, 0.5, s.Agreement(), 0)
}
