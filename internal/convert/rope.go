package convert

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"prism/internal/arch"
)

// rope is the rope_parameters or rope_scaling object of a config.
type rope struct {
	Type            string  `json:"rope_type"`
	OldType         string  `json:"type"`
	Theta           float64 `json:"rope_theta"`
	RotaryFraction  float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	OriginalContext uint32  `json:"original_max_position_embeddings"`
	Sections        []int   `json:"mrope_section"`

	LowFrequency  float64 `json:"low_freq_factor"`
	HighFrequency float64 `json:"high_freq_factor"`

	AttentionFactor float64 `json:"attention_factor"`
	BetaFast        float64 `json:"beta_fast"`
	BetaSlow        float64 `json:"beta_slow"`
	MScaleAll       float64 `json:"mscale_all_dim"`
	Truncate        *bool   `json:"truncate"`
}

// settleRope gathers the settings of any version of transformers in c.Rope, and refuses those that GGUF
// cannot express.
func (c *config) settleRope() error {
	r := &c.Rope
	// Save these two from c.Rope, which the older object replaces.
	c.Theta = cmp.Or(r.Theta, c.Theta, 10000)
	c.RotaryFraction = cmp.Or(r.RotaryFraction, c.RotaryFraction)
	if c.RopeScaling != nil {
		*r = *c.RopeScaling
	}
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	r.Theta = cmp.Or(r.Theta, c.Theta)
	r.OriginalContext = cmp.Or(r.OriginalContext, c.Context)
	usualFraction := 1.0
	if c.hybrid() {
		usualFraction = 0.25
	}
	r.RotaryFraction = cmp.Or(r.RotaryFraction, c.RotaryFraction, usualFraction)
	if r.RotaryFraction != 1 && !c.hybrid() {
		return errors.New("partial_rotary_factor is supported only for Qwen3.5")
	}
	if r.RotaryFraction < 0 || r.RotaryFraction > 1 || r.Theta <= 1 {
		return errors.New("partial_rotary_factor or rope_theta is out of range")
	}
	return r.checkScaling()
}

func (r *rope) checkScaling() error {
	switch r.Type {
	case "default", "dynamic": // Dynamic scaling begins only past the model's context length.
		return nil
	case "linear":
	case "yarn":
		usualRamp := cmp.Or(r.BetaFast, 32) == 32 && cmp.Or(r.BetaSlow, 1) == 1
		truncated := r.Truncate == nil || *r.Truncate
		if !usualRamp || !truncated || r.MScaleAll != 0 {
			return errors.New("YaRN with its own beta_fast, beta_slow, mscale_all_dim or truncate " +
				"is not supported")
		}
	case "llama3":
		if r.LowFrequency <= 0 || r.HighFrequency < r.LowFrequency {
			return errors.New("llama3 RoPE needs 0 < low_freq_factor <= high_freq_factor")
		}
	default:
		return fmt.Errorf("RoPE type %.40q is not supported", r.Type)
	}
	if r.Factor < 1 {
		return fmt.Errorf("%s RoPE needs a factor of at least 1", r.Type)
	}
	return nil
}

func (c *config) rotaryDimensions() int { return int(float64(c.HeadSize) * c.Rope.RotaryFraction) }

func (c *config) describeRope() arch.RoPE {
	r := c.Rope
	described := arch.RoPE{Dimensions: c.rotaryDimensions(), Base: r.Theta}
	if r.Type == "linear" || r.Type == "yarn" {
		described.Scaling = r.Type
		described.Factor = r.Factor
		described.OriginalContext = int(r.OriginalContext)
	}
	if r.Type == "yarn" {
		described.Magnitude = r.AttentionFactor
	}
	if c.hybrid() {
		described.Sections = [4]int{11, 11, 10, 0}
		copy(described.Sections[:], r.Sections)
	}
	return described
}

// llama3Divisors returns the number by which Llama 3 slows each pair: 1 for short wavelengths, rising to the
// factor for long ones.
func (c *config) llama3Divisors() []float32 {
	r := c.Rope
	divisors := make([]float32, c.rotaryDimensions()/2)
	for i := range divisors {
		wavelength := 2 * math.Pi * math.Pow(r.Theta, float64(i)/float64(len(divisors)))
		turns := float64(r.OriginalContext) / wavelength
		kept := min(max((turns-r.LowFrequency)/(r.HighFrequency-r.LowFrequency), 0), 1)
		divisors[i] = float32(1 / ((1-kept)/r.Factor + kept))
	}
	return divisors
}
