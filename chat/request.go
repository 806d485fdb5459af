package chat

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"unicode/utf8"

	"prism/chat/internal/parse"
	"prism/model"
	"prism/sample"
	"prism/tokenize"
)

// countedContexts is how far a prompt that is too long is still counted exactly. Clients use the length to
// decide how much to drop; beyond this a lower bound serves them as well, at a fraction of the memory.
const countedContexts = 4

// Request is a checked prompt that is ready to run, any number of times.
type Request struct {
	assistant  *Assistant
	options    Options
	generation model.Request
	parsing    parse.Options
	source     source // set if the prompt has images
}

// Prepare is the half of Reply that can refuse the messages or the options. It does not run the model.
func (a *Assistant) Prepare(ctx context.Context, messages []Message, o Options) (*Request, error) {
	format, err := a.formatFor(o)
	if err != nil {
		return nil, err
	}
	texts, images, err := a.takeImages(messages)
	if err != nil {
		return nil, err
	}
	prompt, err := format.prompt(ctx, texts, o)
	if err != nil {
		return nil, err
	}
	tokens, err := a.encode(prompt.text, prompt.trusted)
	if err != nil {
		return nil, err
	}
	sampling := a.sampling(&o, prompt.start)
	if mayReason(o, prompt.start) {
		sampling.Reasoning = format.reasoning(prompt.start, o.ReasoningBudget)
	}
	sampling.Grammar = format.grammar(prompt, o)
	parsing := parse.Options{
		Start:      prompt.start,
		Continued:  prompt.continued,
		Dialect:    prompt.tools.dialect,
		Tools:      o.callable(),
		Structured: o.Grammar != nil,
	}
	request, err := a.newRequest(a.model.Tokenizer().WithBOS(tokens), images, o, parsing, sampling)
	if err == nil && len(images) > 0 {
		request.source = source{messages: slices.Clone(messages), options: o}
	}
	return request, err
}

// PrepareRaw is like Prepare for tokens to continue as they are, with no template. The reply is all [Text].
func (a *Assistant) PrepareRaw(tokens []int32, o Options) (*Request, error) {
	o.Tools = nil
	if err := o.Validate(); err != nil {
		return nil, err
	}
	sampling := a.sampling(&o, parse.InAnswer)
	return a.newRequest(tokens, nil, o, parse.Options{Start: parse.InAnswer}, sampling)
}

// EncodeRaw returns the tokens of a text for PrepareRaw, with control tokens as such and no BOS token added.
// A text far beyond the context is refused with a [*model.ContextError] before all of it is read.
func (a *Assistant) EncodeRaw(text string) ([]int32, error) {
	if !utf8.ValidString(text) {
		return nil, invalid("the prompt is not UTF-8")
	}
	return a.encode(text, tokenize.Whole(text))
}

func (a *Assistant) encode(text string, trusted []tokenize.Range) ([]int32, error) {
	tokens, err := a.model.Tokenizer().EncodeUpTo(text, trusted, countedContexts*a.Context())
	if tooMany, ok := errors.AsType[*tokenize.LimitError](err); ok {
		// The reply needs a token too.
		return nil, &model.ContextError{Needed: tooMany.AtLeast + 1, AtLeast: true, Context: a.Context()}
	}
	return tokens, err
}

// newRequest settles what the model will be asked, and refuses now what it would refuse later.
func (a *Assistant) newRequest(
	tokens []int32, images []*model.Image, o Options, parsing parse.Options, sampling sample.Options,
) (*Request, error) {
	ends := messageEnds(a.model.Tokenizer(), tokens)
	generation := model.Request{
		Prompt:      tokens,
		Images:      images,
		CutPoints:   ends,
		Boundaries:  snapshotPoints(ends),
		MaxTokens:   o.MaxTokens,
		Sampling:    &sampling,
		Stop:        o.Stop,
		StopTokens:  o.StopTokens,
		IgnoreEnd:   o.IgnoreEnd,
		ControlText: o.ControlText,
		LogProbs:    o.LogProbs,
		TopLogProbs: o.TopLogProbs,
		KeepPartial: true,
	}
	err := a.model.CheckRequest(generation, a.Context())
	if errors.Is(err, model.ErrInvalid) {
		return nil, modelRefusal{err}
	}
	if err != nil {
		return nil, err
	}
	if err := checkEnding(o, a.model.Tokenizer()); err != nil {
		return nil, err
	}
	// The reply applies the stop strings itself, so that they spare the reasoning and the calls.
	generation.Stop = nil
	return &Request{assistant: a, options: o, generation: generation, parsing: parsing}, nil
}

// sampling returns the model's recommendation for a reply with or without reasoning, as o adjusts it. If
// o.Sampling sets a grammar and o has none, it becomes o's.
func (a *Assistant) sampling(o *Options, start parse.Phase) sample.Options {
	sampling := a.model.Info().Sampling(mayReason(*o, start))
	if o.Sampling != nil {
		o.Sampling(&sampling)
	}
	o.Grammar = cmp.Or(o.Grammar, sampling.Grammar)
	sampling.Grammar = o.Grammar
	sampling.Reasoning = nil
	return sampling
}

func mayReason(o Options, start parse.Phase) bool {
	return start == parse.InReasoning || start == parse.AtStart && o.thinking() != ThinkingOff
}

// Tokens returns the prompt as the model will read it, with one placeholder for each image.
func (r *Request) Tokens() []int32 { return slices.Clone(r.generation.Prompt) }

// Stream runs the request in a session of its own. The last element is a [Done] or an error.
func (r *Request) Stream(ctx context.Context) iter.Seq2[Event, error] {
	return r.Run(ctx, RunOptions{})
}
