package console

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"prism/chat"
	"prism/model"
)

// useCache loads the cache file if there is one, reads the prompt, and saves it there. Later sessions find the
// state in the model's prefix cache. If the question varies, only what precedes it is read and saved.
func (r *Runner) useCache(ctx context.Context, assistant *chat.Assistant, prompt Prompt, varies bool) error {
	tokens, err := r.lastingTokens(ctx, assistant, prompt, varies)
	if err != nil {
		return err
	}
	session, err := r.Model.NewSession(r.Sessions)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	if err := session.Load(ctx, r.CacheFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(tokens) == 0 || slices.Equal(session.Tokens(), tokens) {
		return nil
	}
	usage, err := session.Prefill(ctx, model.Request{Prompt: tokens, Boundaries: []int{len(tokens)}, Progress: r.Printer.Progress})
	if r.Printer.endLine(); err != nil {
		return err
	}
	if err := session.Save(ctx, r.CacheFile); err != nil {
		return err
	}
	if !r.Printer.Quiet {
		r.Printer.Note("prompt cache: saved %s", describePrompt(usage.PromptTokens, usage.CachedTokens, usage.PrefillTime))
	}
	return nil
}

func (r *Runner) lastingTokens(ctx context.Context, assistant *chat.Assistant, prompt Prompt, varies bool) ([]int32, error) {
	request, err := r.prepare(ctx, assistant, prompt)
	if err != nil {
		return nil, err
	}
	tokens := request.Tokens()
	if !varies {
		return tokens, nil
	}
	prompt.Question = "~"
	if request, err = r.prepare(ctx, assistant, prompt); err != nil {
		return nil, err
	}
	other, shared := request.Tokens(), 0
	for shared < min(len(tokens), len(other)) && tokens[shared] == other[shared] {
		shared++
	}
	return tokens[:shared], nil
}
