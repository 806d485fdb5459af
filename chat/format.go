package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"prism/chat/internal/jinja"
	"prism/chat/internal/parse"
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

	// These are learned by trying the template.
	needsToolList   bool // it fails unless tools is a list, as a tool_use template may
	showsSystem     bool // a system message that comes first
	showsLateSystem bool
	tools           toolSupport
	efforts         []Effort // the values of reasoning_effort that work, in rising order
}

// CheckTemplate refuses a chat template that does not compile, or that leaves a user's message out.
func CheckTemplate(source string) error {
	compiled, err := jinja.Compile(source)
	if err != nil {
		return err
	}
	question := script{messages: []Message{User(probeQuestion)}, settings: map[string]jinja.Value{}}
	// A failure proves nothing here, since a model would give the template more variables.
	text, err := compiled.Render(context.Background(), question.variables())
	if err == nil && !strings.Contains(text, probeQuestion) {
		return errors.New("it leaves out the user's message; a template must show the content of messages")
	}
	return nil
}

func newFormat(info model.Info, tokenizer *tokenize.Tokenizer) (*format, error) {
	if info.ChatTemplate == "" {
		return nil, ErrNoTemplate
	}
	compiled, err := jinja.Compile(info.ChatTemplate)
	if err != nil {
		return nil, fmt.Errorf("the model's chat template: %w", err)
	}
	f := &format{
		tokenizer:   tokenizer,
		template:    compiled,
		maskControl: newMask(tokenizer, false),
		maskAll:     newMask(tokenizer, true),
	}
	if err := f.probe(info); err != nil {
		return nil, err
	}
	return f, nil
}

// A rendering is a prompt as masked text.
type rendering struct {
	masked string
	tools  toolSupport // how it presents them
}

// render lays a conversation out. If the template refuses it as it is, it is tried in the plainest shape, and
// then without anything that the template has to know of tools.
func (f *format) render(ctx context.Context, messages []Message, o Options) (rendering, error) {
	s, err := f.newScript(messages, o)
	if err != nil {
		return rendering{}, invalid("%w", err)
	}
	s.messages = f.placeSystem(s.messages)
	var firstErr error
	for attempt, tools := range []toolSupport{f.tools, f.tools, describedTools} {
		text, err := f.template.Render(ctx, f.shape(s, tools, attempt > 0).variables())
		if err == nil {
			return rendering{masked: spellImages(text), tools: tools}, nil
		}
		firstErr = cmp.Or(firstErr, err)
		if ctx.Err() != nil || errors.Is(err, jinja.ErrLimit) {
			break
		}
	}
	if _, raised := errors.AsType[*jinja.RaisedError](firstErr); raised {
		return rendering{}, invalid("the model's chat template refuses it: %w", firstErr)
	}
	return rendering{}, fmt.Errorf("rendering the model's chat template: %w", cmp.Or(ctx.Err(), firstErr))
}

// shape fits a script to what the template shows, and if plain is set to what the strictest ones demand.
func (f *format) shape(s script, tools toolSupport, plain bool) script {
	s = tools.supply(s)
	if !f.showsSystem {
		s.messages = systemAsUser(s.messages)
	}
	if plain {
		s.messages = withShortIDs(alternating(s.messages))
	}
	if tools.dialect.Single {
		s.messages = oneCallATurn(s.messages)
	}
	return s
}

// A prompt is a conversation as one text.
type prompt struct {
	text    string
	trusted []tokenize.Range // where the text may hold special tokens
	tools   toolSupport

	start     parse.Phase // where the reply begins
	continued bool        // it begins in mid-text, where its first blanks count
}

func (r rendering) prompt(start parse.Phase, continued bool) prompt {
	p := prompt{tools: r.tools, start: start, continued: continued}
	p.text, p.trusted = unmask(r.masked)
	return p
}

func (f *format) prompt(ctx context.Context, messages []Message, o Options) (prompt, error) {
	if o.continues(messages) {
		return f.continuation(ctx, messages, o)
	}
	return f.newTurn(ctx, messages, o)
}

func (f *format) newTurn(ctx context.Context, messages []Message, o Options) (prompt, error) {
	r, err := f.render(ctx, messages, o)
	if err != nil {
		return prompt{}, err
	}
	start := parse.AtStart
	switch {
	case r.endsWith(parse.ThinkOpenText) && o.thinking() == ThinkingOff:
		r.masked += thinkClosing // The template has no switch of its own.
		start = parse.InAnswer
	case r.endsWith(parse.ThinkOpenText):
		start = parse.InReasoning
	case r.endsWith(parse.ThinkCloseText):
		start = parse.InAnswer
	}
	return r.prompt(start, false), nil
}

func (r rendering) endsWith(marker string) bool {
	return strings.HasSuffix(strings.TrimSpace(r.masked), marker)
}

// reasoning tells the sampler about the reasoning block. It is nil where the vocabulary has no tokens for
// one, unless there is a budget to keep.
func (f *format) reasoning(start parse.Phase, budget int) *sample.Reasoning {
	reasoning := &sample.Reasoning{
		Open:    start == parse.InReasoning,
		Budget:  budget,
		Closing: f.tokenizer.EncodeSpecial(thinkClosing),
	}
	opening, hasOpening := f.tokenizer.Lookup(parse.ThinkOpenText)
	closing, hasClosing := f.tokenizer.Lookup(parse.ThinkCloseText)
	switch {
	case hasOpening && hasClosing:
		reasoning.Start = opening
		reasoning.End = closing
	case budget > 0:
		reasoning.StartText = parse.ThinkOpenText
		reasoning.EndText = parse.ThinkCloseText
	default:
		return nil
	}
	return reasoning
}
