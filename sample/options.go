package sample

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// ErrOption is wrapped by every error about a value in Options or a stop string.
var ErrOption = errors.New("invalid sampling option")

const defaultPenaltyWindow = 64

// Options sets up the chain. The zero value decodes greedily; start from
// Defaults, or from a model's own defaults, to sample.
type Options struct {
	// Temperature divides the logits that pass the filters. 0 picks the best token.
	Temperature float64
	// TopK keeps the K best tokens. 0 or -1 keeps all.
	TopK int
	// TopP keeps the fewest best tokens whose probabilities reach P. 0 or 1 keeps all.
	TopP float64
	// MinP keeps the tokens at least MinP times as probable as the best.
	MinP float64

	// RepeatPenalty divides the positive logits of recent tokens and multiplies
	// their negative ones. 0 or 1 is off.
	RepeatPenalty float64
	// PresencePenalty is subtracted once from the logit of each recent token.
	PresencePenalty float64
	// FrequencyPenalty is subtracted once for each recent occurrence.
	FrequencyPenalty float64
	// PenaltyWindow is how many tokens are recent, the prompt's included.
	// 0 means 64, and -1 all.
	PenaltyWindow int
	// DRY penalises repeated runs of tokens.
	DRY DRY
	// LogitBias is added to the logits first. Negative infinity bans a token.
	LogitBias map[int32]float32

	// Seed restarts the random generator. With nil it carries on, from a random start.
	Seed *uint64

	// Grammar, if set, is the form that the answer must have.
	Grammar *Grammar
	// Reasoning, if set, describes a block that may come before the answer.
	Reasoning *Reasoning
}

// Defaults returns llama.cpp's defaults, for a model that recommends nothing.
func Defaults() Options {
	return Options{
		Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05,
		RepeatPenalty: 1, PenaltyWindow: defaultPenaltyWindow,
	}
}

// SetTopP sets TopP as Overrides mean it: 0 keeps only the best token.
func (o *Options) SetTopP(p float64) { o.TopP = cmp.Or(p, math.SmallestNonzeroFloat32) }

// SetPenaltyWindow sets PenaltyWindow as Overrides mean it: 0 turns off the penalties set so far.
func (o *Options) SetPenaltyWindow(tokens int) {
	o.PenaltyWindow = tokens
	if tokens == 0 {
		o.RepeatPenalty = 1
		o.PresencePenalty = 0
		o.FrequencyPenalty = 0
	}
}

// Validate reports a value that is out of range, or a grammar that nothing
// matches. Token ids are checked by Sampler.Start, which knows the vocabulary.
func (o Options) Validate() error {
	err := cmp.Or(
		checkRange("temperature", o.Temperature, 0, 1000),
		checkRange("top-k", float64(o.TopK), -1, math.MaxInt32),
		checkRange("top-p", o.TopP, 0, 1),
		checkRange("min-p", o.MinP, 0, 1),
		checkRange("repeat penalty", o.RepeatPenalty, 0, 1000),
		checkRange("presence penalty", o.PresencePenalty, -1000, 1000),
		checkRange("frequency penalty", o.FrequencyPenalty, -1000, 1000),
		checkRange("penalty window", float64(o.PenaltyWindow), -1, math.MaxInt32),
		o.DRY.validate(),
		checkBiases(o.LogitBias),
		o.Reasoning.validate(),
	)
	if err != nil || o.Grammar == nil {
		return err
	}
	return o.Grammar.compile()
}

func checkRange(name string, value, lo, hi float64) error {
	if math.IsNaN(value) || value < lo || value > hi {
		return fmt.Errorf("%w: %s must be from %.0f to %.0f, not %v", ErrOption, name, lo, hi, value)
	}
	return nil
}

func checkBiases(biases map[int32]float32) error {
	for id, bias := range biases {
		if !isFinite(bias) && bias != minusInfinity {
			return fmt.Errorf("%w: the logit bias of token %d is %v", ErrOption, id, bias)
		}
	}
	return nil
}

func (o *Options) penalizes() bool {
	return cmp.Or(o.RepeatPenalty, 1) != 1 || o.PresencePenalty != 0 || o.FrequencyPenalty != 0
}

func (o *Options) cutsByTopP() bool { return o.TopP > 0 && o.TopP < 1 }
