package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"prism/chat"
	"prism/sample"
)

// What llama.cpp's flags take for no limit.
const (
	unlimited        = -1
	untilContextFull = -2 // for --n-predict; the same here, since a reply always ends there
)

// replyFlags are the flags that shape a reply, under llama.cpp's names.
type replyFlags struct {
	flags     *pflag.FlagSet
	maxTokens int
	think     bool
	effort    string
	budget    int
	sampling  sample.Overrides
	biases    []string
	breakers  []string
}

func (f *replyFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.flags = flags
	flags.IntVarP(&f.maxTokens, "n-predict", "n", unlimited,
		"most tokens in a reply; -1 is as many as the context holds")
	flags.BoolVar(&f.think, "think", false,
		"reason before answering, or not with --think=false (default: as the model's template does)")
	flags.StringVar(&f.effort, "reasoning-effort", "",
		"`LEVEL`: none, minimal, low, medium, high, xhigh or max")
	flags.IntVar(&f.budget, "reasoning-budget", unlimited,
		"end the reasoning after this many tokens; 0 turns it off, -1 is no limit")

	s := &f.sampling
	flags.VarP(optionalInt64(&s.Seed), "seed", "s", "seed for sampling; -1 is random, as by default")
	flags.Var(optionalFloat(&s.Temperature), "temp",
		"temperature; 0 is greedy (default for this and the other sampling flags: the model's)")
	flags.Var(optionalInt(&s.TopK), "top-k", "sample among this many best tokens; 0 is all")
	flags.Var(optionalFloat(&s.TopP), "top-p",
		"sample among the best tokens that make up this probability; 0 is greedy, 1 all")
	flags.Var(optionalFloat(&s.MinP), "min-p", "leave out tokens less probable than this share of the best")
	flags.Var(optionalFloat(&s.RepeatPenalty), "repeat-penalty",
		"divide the logits of recent tokens by this; 1 is off")
	flags.Var(optionalFloat(&s.PresencePenalty), "presence-penalty",
		"subtract this from the logit of each recent token")
	flags.Var(optionalFloat(&s.FrequencyPenalty), "frequency-penalty",
		"subtract this for each recent occurrence")
	flags.Var(optionalInt(&s.PenaltyWindow), "repeat-last-n", "how many tokens are recent; 0 is none, -1 all")
	flags.Var(optionalFloat(&s.DRYMultiplier), "dry-multiplier",
		"penalise a token that would continue a repeat (DRY); 0 is off, 0.8 usual")
	flags.Var(optionalFloat(&s.DRYBase), "dry-base",
		"how fast DRY's penalty grows with a repeat (default 1.75)")
	flags.Var(optionalInt(&s.DRYAllowedLength), "dry-allowed-length",
		"how many tokens may repeat freely (default 2)")
	flags.Var(optionalInt(&s.DRYWindow), "dry-penalty-last-n",
		"how many tokens DRY searches; 0 is none, -1 all")
	flags.StringArrayVar(&f.breakers, "dry-sequence-breaker", nil,
		"`TEXT` that ends a repeat, in place of \\n : \" and *; may be repeated; none leaves none")
	flags.StringArrayVarP(&f.biases, "logit-bias", "l", nil,
		"shift a token's logit, as `ID+BIAS` or ID-BIAS; ID-inf bans it; may be repeated")
}

// options checks the flags. Sampling settings that were not given keep the model's values.
// The options cannot say -n 0, so the caller must ask wantsNoReply.
func (f *replyFlags) options() (chat.Options, error) {
	if f.maxTokens < untilContextFull || f.budget < unlimited {
		return chat.Options{}, errors.New("-n and --reasoning-budget take a count, or -1 for no limit")
	}
	if base := f.sampling.DRYBase; base != nil && *base < 1 { // which the overrides would pass over
		return chat.Options{}, errors.New("--dry-base must be at least 1")
	}
	biases, err := parseBiases(f.biases)
	if err != nil {
		return chat.Options{}, err
	}
	overrides := f.sampling
	overrides.LogitBias = biases
	overrides.DRYBreakers = parseBreakers(f.breakers)
	options := chat.Options{
		Thinking:        f.thinking(),
		Effort:          chat.Effort(f.effort),
		ReasoningBudget: max(f.budget, 0),
		MaxTokens:       max(f.maxTokens, 0),
		Sampling:        overrides.Apply,
	}
	var trial sample.Options // so that a mistake is found before the model is loaded
	overrides.Apply(&trial)
	return options, cmp.Or(options.Validate(), trial.Validate())
}

// parseBreakers reads the values of --dry-sequence-breaker as llama.cpp does. It returns nil for no values.
func parseBreakers(values []string) (breakers []string) {
	escapes := strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\'`, `'`, `\\`, `\`)
	for _, value := range values {
		if value == "none" {
			breakers = []string{}
		} else {
			breakers = append(breakers, escapes.Replace(value))
		}
	}
	return breakers
}

func (f *replyFlags) wantsNoReply() bool { return f.maxTokens == 0 }

func (f *replyFlags) thinking() chat.Thinking {
	switch {
	case f.budget == 0, f.flags.Changed("think") && !f.think:
		return chat.ThinkingOff
	case f.think:
		return chat.ThinkingOn
	}
	return chat.ThinkingDefault
}

func (f *replyFlags) asksForReasoning() bool {
	return f.think || (f.effort != "" && chat.Effort(f.effort) != chat.EffortNone)
}

func (f *replyFlags) forbidsReasoning() bool {
	return f.thinking() == chat.ThinkingOff || chat.Effort(f.effort) == chat.EffortNone
}

// parseBiases adds up the entries for each token, as llama.cpp does.
func parseBiases(entries []string) (map[int32]float32, error) {
	biases := map[int32]float32{}
	for _, entry := range entries {
		sign := max(strings.IndexAny(entry, "+-"), 0)
		id, idErr := strconv.ParseInt(entry[:sign], 10, 32)
		bias, biasErr := strconv.ParseFloat(entry[sign:], 32)
		if idErr != nil || biasErr != nil {
			return nil, fmt.Errorf("--logit-bias %q is not of the form 15043+1.5 or 15043-inf", entry)
		}
		biases[int32(id)] += float32(bias)
	}
	return biases, nil
}
