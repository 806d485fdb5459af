package main

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"prism/chat"
	"prism/sample"
)

// replyFlags are the flags that shape a reply, under llama.cpp's names.
type replyFlags struct {
	flags    *pflag.FlagSet
	reply    chat.Options
	sampling sample.Options
	think    bool
	seed     int64
	biases   []string
}

func (f *replyFlags) register(cmd *cobra.Command) {
	flags, s := cmd.Flags(), &f.sampling
	f.flags = flags
	flags.IntVarP(&f.reply.MaxTokens, "n-predict", "n", 0, "most tokens in a reply (default: as many as the context holds)")
	flags.BoolVar(&f.think, "think", false, "reason before answering, or not with --think=false (default: as the model's template does)")
	flags.StringVar((*string)(&f.reply.Effort), "reasoning-effort", "", "`LEVEL`: none, minimal, low, medium, high or xhigh")
	flags.IntVar(&f.reply.ReasoningBudget, "reasoning-budget", -1, "end the reasoning after this many tokens; 0 turns it off, -1 is no limit")
	flags.Int64VarP(&f.seed, "seed", "s", -1, "seed for sampling; -1 is random")
	flags.Float64Var(&s.Temperature, "temp", 0, "temperature; 0 is greedy (default for this and the other sampling flags: the model's)")
	flags.IntVar(&s.TopK, "top-k", 0, "sample among this many best tokens; 0 is all")
	flags.Float64Var(&s.TopP, "top-p", 0, "sample among the best tokens that make up this probability; 0 is greedy, 1 all")
	flags.Float64Var(&s.MinP, "min-p", 0, "leave out tokens less probable than this share of the best")
	flags.Float64Var(&s.RepeatPenalty, "repeat-penalty", 0, "divide the logits of recent tokens by this; 1 is off")
	flags.Float64Var(&s.PresencePenalty, "presence-penalty", 0, "subtract this from the logit of each recent token")
	flags.Float64Var(&s.FrequencyPenalty, "frequency-penalty", 0, "subtract this for each recent occurrence")
	flags.IntVar(&s.PenaltyWindow, "repeat-last-n", 0, "how many tokens are recent; 0 is none, -1 all")
	flags.StringArrayVarP(&f.biases, "logit-bias", "l", nil, "shift a token's logit, as `ID+BIAS` or ID-BIAS; ID-inf bans it; may be repeated")
}

// options checks the flags. Sampling settings that were not given keep the model's values.
func (f *replyFlags) options() (chat.Options, error) {
	options := f.reply
	options.MaxTokens, options.ReasoningBudget = max(options.MaxTokens, 0), max(options.ReasoningBudget, 0)
	switch {
	case f.reply.ReasoningBudget == 0, f.flags.Changed("think") && !f.think:
		options.Thinking = chat.ThinkingOff
	case f.think:
		options.Thinking = chat.ThinkingOn
	}
	var err error
	if f.sampling.LogitBias, err = parseBiases(f.biases); err != nil {
		return options, err
	}
	options.Sampling = f.adjust
	return options, cmp.Or(options.Validate(), f.sampling.Validate())
}

func (f *replyFlags) adjust(o *sample.Options) {
	given := &f.sampling
	override(f.flags, "temp", &o.Temperature, given.Temperature)
	override(f.flags, "top-k", &o.TopK, given.TopK)
	override(f.flags, "min-p", &o.MinP, given.MinP)
	override(f.flags, "repeat-penalty", &o.RepeatPenalty, given.RepeatPenalty)
	override(f.flags, "presence-penalty", &o.PresencePenalty, given.PresencePenalty)
	override(f.flags, "frequency-penalty", &o.FrequencyPenalty, given.FrequencyPenalty)
	o.LogitBias = given.LogitBias
	if f.flags.Changed("top-p") {
		o.SetTopP(given.TopP)
	}
	if f.flags.Changed("repeat-last-n") {
		o.SetPenaltyWindow(given.PenaltyWindow)
	}
	if f.seed != -1 {
		o.Seed = new(uint64(f.seed))
	}
}

// ban rules tokens out of the replies whose options have been made.
func (f *replyFlags) ban(tokens []int32) {
	for _, token := range tokens {
		f.sampling.LogitBias[token] = float32(math.Inf(-1))
	}
}

func override[T any](flags *pflag.FlagSet, name string, target *T, value T) {
	if flags.Changed(name) {
		*target = value
	}
}

func parseBiases(entries []string) (map[int32]float32, error) {
	biases := map[int32]float32{}
	for _, entry := range entries {
		sign := max(strings.IndexAny(entry, "+-"), 0)
		id, idErr := strconv.ParseInt(entry[:sign], 10, 32)
		bias, biasErr := strconv.ParseFloat(entry[sign:], 32)
		if idErr != nil || biasErr != nil {
			return nil, fmt.Errorf("--logit-bias %q is not of the form 15043+1.5 or 15043-inf", entry)
		}
		biases[int32(id)] = float32(bias)
	}
	return biases, nil
}
