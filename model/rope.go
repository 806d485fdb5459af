package model

import "math"

// RoPE describes a model's rotary position embedding.
type RoPE struct {
	Dimensions      int // how many of a head's values turn
	Base            float64
	Scaling         string // none, linear or yarn
	Factor          float64
	OriginalContext int     // the context before YaRN stretched it
	Magnitude       float64 // multiplies queries and keys; includes YaRN's correction
	sections        [4]int  // pairs per axis in multi-axis RoPE, or zero
}

func readRoPE(k *keys, c *Config) RoPE {
	r := RoPE{
		Dimensions:      k.sizeOr("rope.dimension_count", c.HeadSize),
		Base:            k.positive("rope.freq_base", optional(k, "rope.freq_base", 10000.0)),
		Scaling:         optional(k, "rope.scaling.type", "linear"),
		Factor:          optional(k, "rope.scaling.factor", optional(k, "rope.scale_linear", 0.0)),
		OriginalContext: k.sizeOr("rope.scaling.original_context_length", c.Context),
		Magnitude:       k.positive("rope.scaling.attn_factor", optional(k, "rope.scaling.attn_factor", 1.0)),
	}
	k.check(r.Dimensions%2 == 0 && r.Dimensions <= c.HeadSize, "rope.dimension_count", "is %d, not an even part of a head of %d", r.Dimensions, c.HeadSize)
	k.check(r.Base > 1, "rope.freq_base", "is %v, not above 1", r.Base)
	k.check(r.Scaling == "none" || r.Scaling == "linear" || r.Scaling == "yarn", "rope.scaling.type", "is %.40q, not none, linear or yarn", r.Scaling)
	if r.Scaling == "none" || r.Factor == 0 || r.Factor == 1 {
		r.Scaling, r.Factor = "none", 1
	}
	k.positive("rope.scaling.factor", r.Factor)
	if r.Scaling == "yarn" && r.Factor > 1 {
		r.Magnitude *= 1 + 0.1*math.Log(r.Factor)
	}
	copy(r.sections[:], optional[[]int](k, "rope.dimension_sections", nil))
	for _, n := range r.sections {
		k.check(n >= 0 && n <= maxSize, "rope.dimension_sections", "holds %d", n)
	}
	return r
}

// frequencies returns the angle by which each pair turns per position. divisors is the file's rope_freqs, if any.
func (r *RoPE) frequencies(divisors []float32) []float64 {
	frequencies := make([]float64, r.Dimensions/2)
	for i := range frequencies {
		if !r.followsText(i) {
			continue
		}
		stretched := r.stretchedShare(i)
		frequencies[i] = math.Pow(r.Base, -2*float64(i)/float64(r.Dimensions)) * (1 - stretched + stretched/r.Factor)
		if divisors != nil {
			frequencies[i] /= float64(divisors[i])
		}
	}
	return frequencies
}

// followsText reports whether a pair belongs to one of the three axes that text positions advance.
func (r *RoPE) followsText(pair int) bool {
	total := r.sections[0] + r.sections[1] + r.sections[2] + r.sections[3]
	if total == 0 {
		return true
	}
	z := pair % total
	return z < 3*r.sections[z%3]
}

// stretchedShare is YaRN's ramp: pairs that turn often within the original context keep their speed (0),
// and those that turn less than once are slowed by the whole factor (1).
func (r *RoPE) stretchedShare(pair int) float64 {
	if r.Scaling != "yarn" {
		return 1
	}
	pairTurning := func(times float64) float64 {
		return float64(r.Dimensions) * math.Log(float64(r.OriginalContext)/(2*math.Pi*times)) / (2 * math.Log(r.Base))
	}
	low := max(0, math.Floor(pairTurning(32)))
	high := min(float64(r.Dimensions-1), math.Ceil(pairTurning(1)))
	return min(max((float64(pair)-low)/max(0.001, high-low), 0), 1)
}
