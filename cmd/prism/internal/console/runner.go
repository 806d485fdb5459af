package console

import (
	"context"

	"prism/chat"
	"prism/model"
)

// Runner answers prompts with one model.
type Runner struct {
	Model    *model.Model
	Sessions model.SessionOptions
	Options  chat.Options
	Printer  *Printer
	// CacheFile, if set, keeps the model's state for a prompt from one run to the next.
	CacheFile string
	// EnableVision is called when a chat is given an image. It finds the projector, or says why it cannot.
	EnableVision func(context.Context) error
}

// Answer prints the reply to a prompt, and returns how it ended.
func (r *Runner) Answer(ctx context.Context, prompt Prompt) (chat.Done, error) {
	request, err := r.read(ctx, prompt)
	if err != nil {
		return chat.Done{}, err
	}
	return r.Printer.Reply(request.Stream(ctx))
}

// Read checks a prompt and keeps its state in the cache file, if there is one, without answering.
func (r *Runner) Read(ctx context.Context, prompt Prompt) error {
	request, err := r.read(ctx, prompt)
	if err != nil {
		return err
	}
	r.Printer.remark("prompt: %s; no reply was asked for", describePrompt(request.Len(), 0, 0))
	return nil
}

func (r *Runner) read(ctx context.Context, prompt Prompt) (*chat.Request, error) {
	assistant, err := chat.New(r.Model, r.Sessions)
	if err != nil {
		return nil, err
	}
	request, err := r.prepare(ctx, assistant, prompt)
	if err != nil || r.CacheFile == "" {
		return request, err
	}
	plan, err := r.planCache(ctx, assistant, prompt, request)
	if err != nil {
		return nil, err
	}
	return request, r.useCache(ctx, plan)
}

func (r *Runner) prepare(
	ctx context.Context, assistant *chat.Assistant, prompt Prompt,
) (*chat.Request, error) {
	if !prompt.Raw {
		return assistant.Prepare(ctx, append(prompt.opening(), prompt.message()), r.Options)
	}
	tokens, err := assistant.EncodeRaw(prompt.text())
	if err != nil {
		return nil, err
	}
	return assistant.PrepareRaw(r.Model.Tokenizer().WithBOS(tokens), r.Options)
}
