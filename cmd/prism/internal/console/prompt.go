package console

import (
	"context"
	"strings"

	"prism/chat"
	"prism/model"
)

// Prompt is what a user gives on the command line.
type Prompt struct {
	// Document is text from a file or a pipe, and Question follows it after a blank line. Any part may be empty.
	System, Document, Question string
	// Raw continues the text as it is, with control tokens parsed and no chat template.
	Raw bool
}

// opening returns the messages before the user's first.
func (p Prompt) opening() []chat.Message {
	if p.System == "" {
		return nil
	}
	return []chat.Message{chat.System(p.System)}
}

func (p Prompt) text() string { return Join(p.Document, p.Question) }

// Join makes one text of several, with a blank line between those that are not empty.
func Join(texts ...string) string {
	var joined strings.Builder
	for _, text := range texts {
		switch {
		case text == "" || joined.Len() == 0:
		case strings.HasSuffix(joined.String(), "\n"):
			joined.WriteString("\n")
		default:
			joined.WriteString("\n\n")
		}
		joined.WriteString(text)
	}
	return joined.String()
}

// Runner answers prompts with one model.
type Runner struct {
	Model    *model.Model
	Sessions model.SessionOptions
	Options  chat.Options
	Printer  *Printer
	// CacheFile, if set, keeps the model's state for a prompt from one run to the next.
	CacheFile string
}

// Answer prints the reply to a prompt.
func (r *Runner) Answer(ctx context.Context, prompt Prompt) error {
	assistant, err := chat.New(r.Model, r.Sessions)
	if err != nil {
		return err
	}
	request, err := r.prepare(ctx, assistant, prompt)
	if err != nil {
		return err
	}
	if r.CacheFile != "" {
		// Recurrent state cannot be cut back later, so it is saved where the next question will depart from this one.
		varies := r.Model.Info().DeltaNet != model.DeltaNet{} && prompt.Question != "" && prompt.System+prompt.Document != ""
		if err := r.useCache(ctx, assistant, prompt, varies); err != nil {
			return err
		}
	}
	return r.Printer.Reply(request.Stream(ctx))
}

func (r *Runner) prepare(ctx context.Context, assistant *chat.Assistant, prompt Prompt) (*chat.Request, error) {
	if prompt.Raw {
		tokenizer := r.Model.Tokenizer()
		return assistant.PrepareRaw(tokenizer.WithBOS(tokenizer.EncodeSpecial(prompt.text())), r.Options)
	}
	return assistant.Prepare(ctx, append(prompt.opening(), chat.User(prompt.text())), r.Options)
}
