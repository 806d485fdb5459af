package sample

import (
	"cmp"
	"math"
)

// scatter is 2^64 divided by the golden ratio. Multiplying by it sends close numbers far apart.
const scatter = 0x9e3779b97f4a7c15

type candidate struct {
	id     int32
	logit  float32
	weight float32 // probability, relative to the best candidate's
}

// outranks orders candidates by logit, and equals by id, as greedy decoding does.
func (c candidate) outranks(other candidate) bool {
	return c.logit > other.logit || (c.logit == other.logit && c.id < other.id)
}

func compareRank(a, b candidate) int {
	return cmp.Or(cmp.Compare(b.logit, a.logit), cmp.Compare(a.id, b.id))
}

// partition moves a pivot to its rank, the better candidates before it and the
// worse after, and returns that rank.
func partition(c []candidate) int {
	last := len(c) - 1
	// A scattered choice keeps ordered logits from taking quadratic time.
	chosen := int(uint64(len(c)) * scatter >> 32 % uint64(len(c)))
	c[chosen], c[last] = c[last], c[chosen]
	pivot := c[last]
	rank := 0
	for i := range c[:last] {
		if c[i].outranks(pivot) {
			c[i], c[rank] = c[rank], c[i]
			rank++
		}
	}
	c[rank], c[last] = c[last], c[rank]
	return rank
}

// keepBest returns the k best candidates in linear time. If it drops any, the
// worst that it keeps comes last.
func keepBest(c []candidate, k int) []candidate {
	if len(c) <= k {
		return c
	}
	lo, hi := 0, len(c) // the k-th best is among these
	for {
		rank := lo + partition(c[lo:hi])
		switch {
		case rank < k-1:
			lo = rank + 1
		case rank > k-1:
			hi = rank
		default:
			return c[:k]
		}
	}
}

// keepNucleus returns the fewest best candidates that have the needed weight,
// in linear time.
func keepNucleus(c []candidate, needed float64) []candidate {
	lo, hi := 0, len(c) // those before lo are kept, and needed is what they still lack
	for lo < hi {
		rank := lo + partition(c[lo:hi])
		above := 0.0
		for _, better := range c[lo:rank] {
			above += float64(better.weight)
		}
		if above >= needed {
			hi = rank
			continue
		}
		needed -= above + float64(c[rank].weight)
		if needed <= 0 {
			return c[:rank+1]
		}
		lo = rank + 1
	}
	return c[:hi]
}

// weigh sets the candidates' weights at a temperature and returns their sum.
func weigh(c []candidate, best float32, temperature float64) (total float64) {
	scale := min(1/temperature, math.MaxFloat32) // finite, since the best is 0 times this
	for i := range c {
		c[i].weight = float32(exp((float64(c[i].logit) - float64(best)) * scale))
		total += float64(c[i].weight)
	}
	return total
}

// exp returns e^x for x <= 0 to float32 precision, several times as fast as
// math.Exp. Negligible results are 0.
func exp(x float64) float64 {
	if x < -negligible {
		return 0
	}
	// The table gives e^x at the step above, and a Taylor series covers the remainder r.
	steps := int(x * -expSteps)
	r := x + float64(steps)/expSteps
	return expTable[steps] * (1 + r*(1+r*(1.0/2+r*(1.0/6))))
}

// expSteps is the number of table entries for each unit of x.
const expSteps = 32

var expTable = func() (table [negligible*expSteps + 1]float64) {
	for i := range table {
		table[i] = math.Exp(-float64(i) / expSteps)
	}
	return table
}()
