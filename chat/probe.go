package chat

import (
	"context"
	"errors"
	"slices"
	"strings"

	"prism/chat/internal/jinja"
	"prism/chat/internal/toolcall"
	"prism/model"
)

// The texts of the probes occur in no template. The names of toolcall.ProbeTools and of their parameters have
// the same prefix.
const (
	probePrefix   = "probe_"
	probeQuestion = probePrefix + "question"
	probeAnswer   = probePrefix + "answer"
	probeNote     = probePrefix + "note"
)

// A prober renders made-up conversations to find out what a template does with them.
type prober struct {
	*format
	err error // of a template that exceeds a limit
}

// probe fills in what is learned by trying the template.
func (f *format) probe(info model.Info) error {
	p := prober{format: f}
	question := User(probeQuestion)
	answer := Message{Role: RoleAssistant, Content: probeAnswer}
	if p.try(Options{}, question) == "" {
		f.needsToolList = p.try(Options{TemplateArgs: map[string]any{"tools": []any{}}}, question) != ""
	}
	// Some templates refuse a system message, and some leave it out.
	f.showsSystem = p.showsNote(Options{}, System(probeNote), question)
	f.showsLateSystem = p.showsNote(Options{}, question, answer, System(probeNote), question)
	f.tools = p.toolSupport(info.ChatTemplate)
	if strings.Contains(info.ChatTemplate, "reasoning_effort") {
		f.efforts = p.workingEfforts(trainedEfforts(info))
	}
	return p.err
}

// try returns what the template makes of the messages as they are, or "" if it refuses them.
func (p *prober) try(o Options, messages ...Message) string {
	s, err := p.newScript(messages, o)
	if err != nil || p.err != nil {
		return ""
	}
	text, err := p.template.Render(context.Background(), s.variables())
	if errors.Is(err, jinja.ErrLimit) {
		p.err = err
	}
	return text
}

func (p *prober) showsNote(o Options, messages ...Message) bool {
	return strings.Contains(p.try(o, messages...), probeNote)
}

// workingEfforts returns the levels that the template accepts, and either names or prints.
func (p *prober) workingEfforts(candidates []Effort) (working []Effort) {
	for _, effort := range candidates {
		name := string(effort)
		text := p.try(Options{TemplateArgs: map[string]any{"reasoning_effort": name}}, User(probeQuestion))
		if text != "" && (p.template.Mentions(name) || slices.Contains(strings.Fields(text), name)) {
			working = append(working, effort)
		}
	}
	return working
}

func (p *prober) toolSupport(source string) toolSupport {
	o := Options{TemplateArgs: map[string]any{"add_generation_prompt": false}}
	for _, tool := range toolcall.ProbeTools {
		o.Tools = append(o.Tools, Tool{Name: tool.Name, Description: "A probe.", Parameters: tool.Parameters})
	}
	question := User(probeQuestion)
	probeWords := func(o Options) int { return strings.Count(p.try(o, question), probePrefix) }
	if probeWords(o) <= probeWords(Options{}) {
		return describedTools
	}
	turn := Message{Role: RoleAssistant}
	for _, call := range toolcall.ProbeCalls {
		turn.ToolCalls = append(turn.ToolCalls,
			ToolCall{ID: toolcall.ProbeID, Name: call.Name, Arguments: call.Arguments})
	}
	written, shown := p.writtenCalls(o, turn)
	turn.ToolCalls = turn.ToolCalls[:1]
	if !shown { // It may take only one call a turn.
		written, shown = p.writtenCalls(o, turn)
	}
	support := toolSupport{dialect: toolcall.Learn(written), listed: true, calls: shown}
	if !shown {
		support.dialect = toolcall.Mentioned(source)
	}
	if support.dialect == nil {
		return describedTools
	}
	support.results = p.showsNote(o, question, turn, turn.ToolCalls[0].Result(probeNote))
	return support
}

// writtenCalls reports whether the template shows the calls of a turn. If so it returns their text, unless
// that cannot be told from the frame of the turn.
func (p *prober) writtenCalls(o Options, turn Message) (written string, shown bool) {
	afterQuestion := func(turn Message) string {
		_, text, _ := strings.Cut(p.try(o, User(probeQuestion), turn), probeQuestion)
		return text
	}
	withAnswer := afterQuestion(Message{Role: RoleAssistant, Content: probeAnswer})
	withCalls := afterQuestion(turn)
	name := turn.ToolCalls[0].Name
	if strings.Count(withCalls, name) <= strings.Count(withAnswer, name) { // It may list the tools here.
		return "", false
	}
	// The calls stand where an answer would.
	before, after, _ := strings.Cut(withAnswer, probeAnswer)
	written, framed := strings.CutPrefix(withCalls, strings.TrimRight(before, toolcall.Blanks))
	if !framed {
		return "", true
	}
	// A turn of calls may have an end token of its own.
	for _, end := range p.tokenizer.Ends() {
		written, _, _ = strings.Cut(written, p.tokenizer.Spelling(end))
	}
	written = strings.TrimRight(written, toolcall.Blanks)
	return strings.TrimSuffix(written, strings.Trim(after, toolcall.Blanks)), true
}
