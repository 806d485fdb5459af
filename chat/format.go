package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"prism/chat/internal/template"
	"prism/sample"
	"prism/tokenize"
)

const (
	thinkOpen    = "<think>"
	thinkClose   = "</think>"
	thinkClosing = "\n" + thinkClose + "\n\n"
)

// A format turns conversations into prompts for one model.
type format struct {
	tokenizer            *tokenize.Tokenizer
	template             *template.Template
	maskControl, maskAll *mask

	calls      callForm
	lateSystem Role     // the role in which the template shows a system message that is not the first
	efforts    []Effort // the values of reasoning_effort that it knows
}

func newFormat(source string, tokenizer *tokenize.Tokenizer) (*format, error) {
	if source == "" {
		return nil, ErrNoTemplate
	}
	compiled, err := template.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("the model's chat template: %w", err)
	}
	f := &format{
		tokenizer: tokenizer, template: compiled, calls: callFormOf(source), lateSystem: RoleSystem,
		maskControl: newMask(tokenizer, false), maskAll: newMask(tokenizer, true),
	}
	if err := f.probe(strings.Contains(source, "reasoning_effort")); err != nil {
		return nil, err
	}
	return f, nil
}

// probe learns what the template accepts by trying it.
func (f *format) probe(hasEfforts bool) error {
	const note = "a late note"
	ctx := context.Background()
	text, err := f.render(ctx, []Message{User("1"), {Role: RoleAssistant, Content: "2"}, System(note), User("3")}, Options{})
	if errors.Is(err, template.ErrLimit) {
		return err
	}
	if !strings.Contains(text, note) {
		f.lateSystem = RoleUser
	}
	if !hasEfforts {
		return nil
	}
	for _, effort := range efforts {
		text, err := f.render(ctx, []Message{User("1")}, Options{TemplateArgs: map[string]any{"reasoning_effort": effort}})
		if errors.Is(err, template.ErrLimit) {
			return err
		}
		if err == nil && (f.template.Mentions(string(effort)) || slices.Contains(strings.Fields(text), string(effort))) {
			f.efforts = append(f.efforts, effort)
		}
	}
	return nil
}

// render returns the prompt as masked text.
func (f *format) render(ctx context.Context, messages []Message, o Options) (string, error) {
	variables, err := f.variables(messages, o)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	text, err := f.template.Render(ctx, variables)
	if _, raised := errors.AsType[*template.RaisedError](err); raised {
		return "", fmt.Errorf("%w: the model's chat template refuses it: %w", ErrInvalid, err)
	}
	if err != nil {
		return "", fmt.Errorf("rendering the model's chat template: %w", err)
	}
	return text, nil
}

// A prompt is a conversation, ready for the model.
type prompt struct {
	tokens []int32
	phase  phase // where the reply begins
}

func (f *format) prompt(ctx context.Context, messages []Message, o Options) (prompt, error) {
	masked, err := f.render(ctx, messages, o)
	if err != nil {
		return prompt{}, err
	}
	var p prompt
	switch tail := strings.TrimSpace(masked); {
	case strings.HasSuffix(tail, thinkOpen) && o.thinking() == ThinkingOff:
		// The template has no switch of its own.
		masked, p.phase = masked+thinkClosing, inAnswer
	case strings.HasSuffix(tail, thinkOpen):
		p.phase = inReasoning
	case strings.HasSuffix(tail, thinkClose):
		p.phase = inAnswer
	}
	p.tokens = f.tokenizer.WithBOS(f.tokenizer.EncodeRanges(unmask(masked)))
	return p, nil
}

// boundaries returns where later prompts are likely to part from this one: after the first message, which
// is the system prompt if there is one, and after each of the last two. Templates drop old reasoning, so
// a recurrent model needs a snapshot there.
func (f *format) boundaries(tokens []int32) []int {
	var starts []int
	ended := false
	for i, id := range tokens {
		if f.tokenizer.IsEnd(id) {
			ended = true
		} else if ended && f.tokenizer.Kind(id) == tokenize.Control {
			starts, ended = append(starts, i), false
		}
	}
	if len(starts) > 3 {
		starts = slices.Delete(starts, 1, len(starts)-2)
	}
	return starts
}

// reasoning tells the sampler about the reasoning block, or is nil if the reply cannot have one.
func (f *format) reasoning(start phase, o Options) *sample.Reasoning {
	open, hasOpen := f.tokenizer.Lookup(thinkOpen)
	end, hasEnd := f.tokenizer.Lookup(thinkClose)
	if !hasOpen || !hasEnd || start == inAnswer || o.thinking() == ThinkingOff {
		return nil
	}
	return &sample.Reasoning{
		Start: open, End: end, Open: start == inReasoning,
		Budget: o.ReasoningBudget, Closing: f.tokenizer.EncodeSpecial(thinkClosing),
	}
}
