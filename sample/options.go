package sample

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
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
	// LogitBias is added to the logits first. Negative infinity bans a token.
	LogitBias map[int32]float32

	// Seed restarts the random generator. With nil it carries on, from a random start.
	Seed *uint64

	// Grammar, if set, is the form that the answer must have.
	Grammar *Grammar
	// Reasoning, if set, describes a block that may come before the answer.
	Reasoning *Reasoning
}

// Reasoning describes the block in which a model thinks before it answers.
// Options.Grammar does not bind the block, and while a grammar waits, an end
// token inside it is replaced by Closing.
type Reasoning struct {
	// Start and End are the tokens around the block, such as <think> and </think>.
	Start, End int32
	// Open says that the prompt has opened the block. Otherwise the model may
	// open it before it writes anything else.
	Open bool
	// Budget is the number of tokens after which the block is closed for the
	// model, once the character in progress is whole. 0 is no limit.
	Budget int
	// Closing is forced when the budget is spent, for example "\n</think>\n\n".
	// It must contain End; empty means End alone. Under a grammar, the part after
	// End is also forced when the model closes the block itself.
	Closing []int32
}

// Defaults returns llama.cpp's defaults, for a model that recommends nothing.
func Defaults() Options {
	return Options{Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, RepeatPenalty: 1, PenaltyWindow: defaultPenaltyWindow}
}

// SetTopP sets TopP as flags and requests mean it: 0 keeps only the best token.
func (o *Options) SetTopP(p float64) { o.TopP = cmp.Or(p, math.SmallestNonzeroFloat32) }

// SetPenaltyWindow sets PenaltyWindow as flags and requests mean it: 0 turns off the penalties set so far.
func (o *Options) SetPenaltyWindow(tokens int) {
	if o.PenaltyWindow = tokens; tokens == 0 {
		o.RepeatPenalty, o.PresencePenalty, o.FrequencyPenalty = 1, 0, 0
	}
}

// Validate reports a value that is out of range, or a grammar that nothing
// matches. Token ids are checked by Sampler.Start, which knows the vocabulary.
func (o Options) Validate() error {
	for _, knob := range []struct {
		name          string
		value, lo, hi float64
	}{
		{"temperature", o.Temperature, 0, 1000},
		{"top-k", float64(o.TopK), -1, math.MaxInt32},
		{"top-p", o.TopP, 0, 1},
		{"min-p", o.MinP, 0, 1},
		{"repeat penalty", o.RepeatPenalty, 0, 1000},
		{"presence penalty", o.PresencePenalty, -1000, 1000},
		{"frequency penalty", o.FrequencyPenalty, -1000, 1000},
		{"penalty window", float64(o.PenaltyWindow), -1, math.MaxInt32},
	} {
		if math.IsNaN(knob.value) || knob.value < knob.lo || knob.value > knob.hi {
			return fmt.Errorf("%w: %s must be from %.0f to %.0f, not %v", ErrOption, knob.name, knob.lo, knob.hi, knob.value)
		}
	}
	for id, bias := range o.LogitBias {
		if b := float64(bias); math.IsNaN(b) || math.IsInf(b, 1) {
			return fmt.Errorf("%w: the logit bias of token %d is %v", ErrOption, id, bias)
		}
	}
	if r := o.Reasoning; r != nil {
		if r.Budget < 0 {
			return fmt.Errorf("%w: the reasoning budget is negative (%d)", ErrOption, r.Budget)
		}
		if len(r.Closing) > 0 && !slices.Contains(r.Closing, r.End) {
			return fmt.Errorf("%w: the tokens that close reasoning lack its end token %d", ErrOption, r.End)
		}
	}
	if o.Grammar != nil {
		return o.Grammar.compile()
	}
	return nil
}

func (o *Options) penalizes() bool {
	return o.RepeatPenalty != 0 && o.RepeatPenalty != 1 || o.PresencePenalty != 0 || o.FrequencyPenalty != 0
}

func (o *Options) cutsByTopP() bool { return o.TopP > 0 && o.TopP < 1 }
