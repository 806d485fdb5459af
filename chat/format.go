package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"prism/chat/internal/jinja"
	"prism/chat/internal/parse"
	"prism/chat/internal/toolcall"
	"prism/model"
	"prism/sample"
	"prism/tokenize"
)

// thinkClosing ends a reasoning block as Qwen's templates do.
const thinkClosing = "\n" + parse.ThinkCloseText + "\n\n"

// A format turns conversations into prompts for one model.
type format struct {
	tokenizer   *tokenize.Tokenizer
	template    *jinja.Template
	maskControl *mask // hides control tokens
	maskAll     *mask // hides markers such as <think> too

	dialect    toolcall.Dialect // nil if the template teaches no calls
	lateSystem Role             // the role in which the template shows a system message that is not the first
	efforts    []Effort         // the values of reasoning_effort that work, in rising order
}

func newFormat(info model.Info, tokenizer *tokenize.Tokenizer) (*format, error) {
	source := info.ChatTemplate
	if source == "" {
		return nil, ErrNoTemplate
	}
	compiled, err := jinja.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("the model's chat template: %w", err)
	}
	f := &format{
		tokenizer:   tokenizer,
		template:    compiled,
		maskControl: newMask(tokenizer, false),
		maskAll:     newMask(tokenizer, true),
		dialect:     toolcall.Detect(source),
		lateSystem:  RoleSystem,
	}
	if err := f.probeLateSystem(); err != nil {
		return nil, err
	}
	if strings.Contains(source, "reasoning_effort") {
		if err := f.probeEfforts(trainedEfforts(info)); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// probeLateSystem tries whether the template shows a system message in mid-conversation. Some refuse it, and
// some leave it out.
func (f *format) probeLateSystem() error {
	const note = "a late note"
	messages := []Message{User("1"), {Role: RoleAssistant, Content: "2"}, System(note), User("3")}
	text, err := f.render(context.Background(), messages, Options{})
	if errors.Is(err, jinja.ErrLimit) {
		return err
	}
	if !strings.Contains(text, note) {
		f.lateSystem = RoleUser
	}
	return nil
}

// probeEfforts keeps the levels that the template accepts, and either names or prints.
func (f *format) probeEfforts(candidates []Effort) error {
	for _, effort := range candidates {
		name := string(effort)
		o := Options{TemplateArgs: map[string]any{"reasoning_effort": name}}
		text, err := f.render(context.Background(), []Message{User("1")}, o)
		if errors.Is(err, jinja.ErrLimit) {
			return err
		}
		if err == nil && (f.template.Mentions(name) || slices.Contains(strings.Fields(text), name)) {
			f.efforts = append(f.efforts, effort)
		}
	}
	return nil
}

// render returns the prompt as masked text.
func (f *format) render(ctx context.Context, messages []Message, o Options) (string, error) {
	variables, err := f.variables(messages, o)
	if err != nil {
		return "", invalid("%w", err)
	}
	text, err := f.template.Render(ctx, variables)
	if _, raised := errors.AsType[*jinja.RaisedError](err); raised {
		return "", invalid("the model's chat template refuses it: %w", err)
	}
	if err != nil {
		return "", fmt.Errorf("rendering the model's chat template: %w", err)
	}
	return spellImages(text), nil
}

// A prompt is a conversation as one text.
type prompt struct {
	text    string
	trusted []tokenize.Range // where the text may hold special tokens
	start   parse.Phase      // where the reply begins
	// continued says that the reply begins in mid-text, where its first blanks count.
	continued bool
}

func (f *format) prompt(ctx context.Context, messages []Message, o Options) (prompt, error) {
	if o.continues(messages) {
		return f.continuation(ctx, messages, o)
	}
	return f.newTurn(ctx, messages, o)
}

func (f *format) newTurn(ctx context.Context, messages []Message, o Options) (prompt, error) {
	masked, err := f.render(ctx, messages, o)
	if err != nil {
		return prompt{}, err
	}
	p := prompt{start: parse.AtStart}
	switch {
	case opensReasoning(masked) && o.thinking() == ThinkingOff:
		masked += thinkClosing // The template has no switch of its own.
		p.start = parse.InAnswer
	case opensReasoning(masked):
		p.start = parse.InReasoning
	case strings.HasSuffix(strings.TrimSpace(masked), parse.ThinkCloseText):
		p.start = parse.InAnswer
	}
	p.text, p.trusted = unmask(masked)
	return p, nil
}

func opensReasoning(masked string) bool {
	return strings.HasSuffix(strings.TrimSpace(masked), parse.ThinkOpenText)
}

// reasoning tells the sampler about the reasoning block, or is nil if the vocabulary has no tokens for one.
func (f *format) reasoning(start parse.Phase, budget int) *sample.Reasoning {
	opening, hasOpening := f.tokenizer.Lookup(parse.ThinkOpenText)
	closing, hasClosing := f.tokenizer.Lookup(parse.ThinkCloseText)
	if !hasOpening || !hasClosing {
		return nil
	}
	return &sample.Reasoning{
		Start:   opening,
		End:     closing,
		Open:    start == parse.InReasoning,
		Budget:  budget,
		Closing: f.tokenizer.EncodeSpecial(thinkClosing),
	}
}
