package arch

import (
	"math"
	"slices"

	"prism/gguf"
)

const (
	keyRoPEDimensions      = "rope.dimension_count"
	keyRoPEBase            = "rope.freq_base"
	keyRoPESections        = "rope.dimension_sections"
	keyRoPEScaling         = "rope.scaling.type"
	keyRoPEFactor          = "rope.scaling.factor"
	keyRoPEOldFactor       = "rope.scale_linear"
	keyRoPEOriginalContext = "rope.scaling.original_context_length"
	keyRoPEMagnitude       = "rope.scaling.attn_factor"
)

// RoPE describes a model's rotary position embedding.
type RoPE struct {
	Dimensions      int // how many of a head's values turn
	Base            float64
	Scaling         string // none, linear or yarn
	Factor          float64
	OriginalContext int     // the context before YaRN stretched it
	Magnitude       float64 // multiplies queries and keys; includes YaRN's correction
	Sections        [4]int  // pairs per axis in multi-axis RoPE, or zero
}

func readRoPE(keys *Keys, c *Config) RoPE {
	r := RoPE{
		Dimensions:      keys.sizeOr(keyRoPEDimensions, c.HeadSize),
		Base:            Optional(keys, keyRoPEBase, 10000.0),
		Scaling:         Optional(keys, keyRoPEScaling, "linear"),
		Factor:          Optional(keys, keyRoPEFactor, Optional(keys, keyRoPEOldFactor, 0.0)),
		OriginalContext: keys.sizeOr(keyRoPEOriginalContext, c.Context),
		Magnitude:       Optional(keys, keyRoPEMagnitude, 1.0),
	}
	keys.checkPositive(keyRoPEBase, r.Base)
	keys.checkPositive(keyRoPEMagnitude, r.Magnitude)
	keys.Check(r.Dimensions%2 == 0 && r.Dimensions <= c.HeadSize,
		keyRoPEDimensions, "is %d, not an even part of a head of %d", r.Dimensions, c.HeadSize)
	keys.Check(r.Base > 1, keyRoPEBase, "is %v, not above 1", r.Base)
	scalings := []string{"none", "linear", "yarn"}
	keys.Check(slices.Contains(scalings, r.Scaling),
		keyRoPEScaling, "is %.40q, not %s", r.Scaling, anyOf(scalings))

	// Files say "not stretched" in all three ways.
	if r.Scaling == "none" || r.Factor == 0 || r.Factor == 1 {
		r.Scaling = "none"
		r.Factor = 1
	}
	keys.checkPositive(keyRoPEFactor, r.Factor)
	r.Magnitude *= r.yarnCorrection()

	copy(r.Sections[:], Optional[[]int](keys, keyRoPESections, nil))
	for _, pairs := range r.Sections {
		keys.Check(pairs >= 0 && pairs <= maxSize, keyRoPESections, "holds %d", pairs)
	}
	return r
}

// addKeys leaves out the keys of fields that are zero, so that readers take their defaults.
func (r *RoPE) addKeys(keys gguf.Metadata) {
	keys[keyRoPEDimensions] = uint32(r.Dimensions)
	keys[keyRoPEBase] = float32(r.Base)
	if r.Scaling == "linear" || r.Scaling == "yarn" {
		keys[keyRoPEScaling] = r.Scaling
		keys[keyRoPEFactor] = float32(r.Factor)
		keys[keyRoPEOriginalContext] = uint32(r.OriginalContext)
	}
	if r.Magnitude != 0 {
		keys[keyRoPEMagnitude] = float32(r.Magnitude / r.yarnCorrection())
	}
	if r.Sections != [4]int{} {
		var sections []int32
		for _, pairs := range r.Sections {
			sections = append(sections, int32(pairs))
		}
		keys[keyRoPESections] = sections
	}
}

// yarnCorrection is the part of Magnitude that a file leaves unsaid: it sharpens attention, which a longer
// context would otherwise spread thin.
func (r *RoPE) yarnCorrection() float64 {
	if r.Scaling == "yarn" && r.Factor > 1 {
		return 1 + 0.1*math.Log(r.Factor)
	}
	return 1
}

// Frequencies returns the angle by which each pair turns per position. divisors holds the file's
// [RoPEDivisors], or is nil.
func (r *RoPE) Frequencies(divisors []float32) []float64 {
	frequencies := make([]float64, r.Dimensions/2)
	for pair := range frequencies {
		if !r.followsText(pair) {
			continue
		}
		plain := math.Pow(r.Base, -2*float64(pair)/float64(r.Dimensions))
		stretched := r.stretchedShare(pair)
		frequencies[pair] = plain * (1 - stretched + stretched/r.Factor)
		if divisors != nil {
			frequencies[pair] /= float64(divisors[pair])
		}
	}
	return frequencies
}

// Axis returns which of time, height and width a pair turns with, if it turns. They take pairs in turn.
func (r *RoPE) Axis(pair int) int {
	if r.sectionPairs() == 0 {
		return 0
	}
	return pair % r.sectionPairs() % 3
}

func (r *RoPE) sectionPairs() int {
	return r.Sections[0] + r.Sections[1] + r.Sections[2] + r.Sections[3]
}

// followsText reports whether a pair belongs to one of the three axes that text positions advance. Each takes
// pairs until it has its section's number; the fourth axis gets the rest.
func (r *RoPE) followsText(pair int) bool {
	return r.sectionPairs() == 0 || pair%r.sectionPairs() < 3*r.Sections[r.Axis(pair)]
}

// stretchedShare is YaRN's ramp: pairs that turn often within the original context keep their speed (0),
// and those that turn less than once are slowed by the whole factor (1).
func (r *RoPE) stretchedShare(pair int) float64 {
	if r.Scaling != "yarn" {
		return 1
	}
	pairTurning := func(times float64) float64 {
		positionsPerRadian := float64(r.OriginalContext) / (2 * math.Pi * times)
		return float64(r.Dimensions) * math.Log(positionsPerRadian) / (2 * math.Log(r.Base))
	}
	low := max(0, math.Floor(pairTurning(32)))
	high := min(float64(r.Dimensions-1), math.Ceil(pairTurning(1)))
	return min(max((float64(pair)-low)/max(0.001, high-low), 0), 1)
}
