package sample

import (
	"cmp"
	"maps"
)

// randomSeed is the seed with which flags and requests ask for none.
const randomSeed = -1

// Overrides are the settings that a model's file, a command's flags or a request put over the Options
// beneath them. Nil leaves a setting as it is. Values mean what they do in llama.cpp, whichever of the
// three they come from, and the JSON names are those of its requests.
type Overrides struct {
	Temperature *float64 `json:"temperature"`
	TopK        *int     `json:"top_k"`
	// TopP of 0 keeps only the best token, whereas the zero value in Options keeps all.
	TopP *float64 `json:"top_p"`
	MinP *float64 `json:"min_p"`

	RepeatPenalty    *float64 `json:"repeat_penalty"`
	PresencePenalty  *float64 `json:"presence_penalty"`
	FrequencyPenalty *float64 `json:"frequency_penalty"`
	// PenaltyWindow of 0 turns the penalties off, whereas the zero value in Options is the usual window.
	PenaltyWindow *int `json:"repeat_last_n"`
	// LogitBias replaces the bias of each token that it names. Other tokens keep theirs.
	LogitBias map[int32]float32 `json:"logit_bias"`

	DRYMultiplier *float64 `json:"dry_multiplier"`
	// DRYBase below 1 changes nothing.
	DRYBase          *float64 `json:"dry_base"`
	DRYAllowedLength *int     `json:"dry_allowed_length"`
	// DRYWindow of 0 turns DRY off, whereas the zero value in Options searches all tokens.
	DRYWindow *int `json:"dry_penalty_last_n"`
	// DRYBreakers that is empty, and not nil, leaves none.
	DRYBreakers []string `json:"dry_sequence_breakers"`

	// Seed of -1 is a random one.
	Seed *int64 `json:"seed"`
}

// Apply puts the settings that are given into o. Options.Validate checks the result.
func (v Overrides) Apply(o *Options) {
	override(&o.Temperature, v.Temperature)
	override(&o.TopK, v.TopK)
	if v.TopP != nil {
		o.SetTopP(*v.TopP)
	}
	override(&o.MinP, v.MinP)

	override(&o.RepeatPenalty, v.RepeatPenalty)
	override(&o.PresencePenalty, v.PresencePenalty)
	override(&o.FrequencyPenalty, v.FrequencyPenalty)
	if v.PenaltyWindow != nil { // after the penalties, which it may turn off
		o.SetPenaltyWindow(*v.PenaltyWindow)
	}
	if len(v.LogitBias) > 0 {
		merged := map[int32]float32{} // a copy: other replies may share the map beneath
		maps.Copy(merged, o.LogitBias)
		maps.Copy(merged, v.LogitBias)
		o.LogitBias = merged
	}
	v.applyDRY(&o.DRY)

	switch {
	case v.Seed == nil:
	case *v.Seed == randomSeed:
		o.Seed = nil
	default:
		o.Seed = new(uint64(*v.Seed))
	}
}

func (v Overrides) applyDRY(d *DRY) {
	override(&d.Multiplier, v.DRYMultiplier)
	if v.DRYBase != nil && *v.DRYBase >= 1 {
		d.Base = *v.DRYBase
	}
	d.AllowedLength = cmp.Or(v.DRYAllowedLength, d.AllowedLength)
	override(&d.Window, v.DRYWindow)
	if v.DRYWindow != nil && *v.DRYWindow == 0 {
		d.Multiplier = 0
	}
	if v.DRYBreakers != nil {
		d.Breakers = v.DRYBreakers
	}
}

func override[T any](setting, value *T) {
	if value != nil {
		*setting = *value
	}
}
