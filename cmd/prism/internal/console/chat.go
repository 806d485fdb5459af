package console

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"os/signal"
	"strings"

	"prism/chat"
	"prism/cmd/prism/internal/terminal"
	"prism/sample"
)

// Chat converses on the terminal until the user leaves or ctx ends.
// It takes over Ctrl-C for the rest of the process.
func (r *Runner) Chat(ctx context.Context, system string) error {
	assistant, err := chat.New(r.Model, r.Sessions)
	if err != nil {
		return err
	}
	conversation, err := assistant.NewConversation(r.Options, Prompt{System: system}.opening()...)
	if err != nil {
		return err
	}
	defer func() { _ = conversation.Close() }()
	if r.CacheFile != "" {
		if err := r.cacheSystemPrompt(ctx, assistant, system); err != nil {
			return err
		}
	}
	editor, err := terminal.NewEditor(commandNames()...)
	if err != nil {
		return err
	}
	defer func() { _ = editor.Close() }()
	signal.Reset(os.Interrupt)
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // between replies it does nothing
	r.Printer.Note("Type a message, or /help.")
	d := dialogue{conversation: conversation, printer: r.Printer, enableVision: r.EnableVision}
	return d.run(ctx, editor.Read)
}

// dialogue is a chat in progress.
type dialogue struct {
	conversation *chat.Conversation
	printer      *Printer
	enableVision func(context.Context) error
	forgotten    []chat.Message // the turns that no longer fit the context

	// These wait for the next message.
	images    []chat.Image
	documents []string
}

func (d *dialogue) run(ctx context.Context, read func(context.Context) (string, error)) error {
	for ctx.Err() == nil {
		message, err := read(ctx)
		switch {
		case errors.Is(err, terminal.ErrInterrupt):
			d.printer.Note("Ctrl-D or /exit leaves.")
		case errors.Is(err, io.EOF):
			return ctx.Err()
		case err != nil:
			return err
		case !d.handle(ctx, message):
			return nil
		}
	}
	return ctx.Err()
}

// handle acts on a message or a command, and reports whether the chat goes on.
func (d *dialogue) handle(ctx context.Context, message string) bool {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	isCommand, err := d.runCommand(ctx, message)
	switch {
	case errors.Is(err, errLeave):
		return false
	case err != nil:
		d.printer.Note("Error: %v", err)
	case !isCommand && strings.TrimSpace(message) != "":
		d.send(ctx, message)
	}
	return true
}

// reply reports whether the conversation has kept the message that was answered.
func (d *dialogue) reply(ctx context.Context, events iter.Seq2[chat.Event, error]) bool {
	_, err := d.printer.Reply(d.keepingForgotten(events))
	switch {
	case err == nil:
	case ctx.Err() != nil:
		d.printer.Note("Stopped.")
	default:
		d.printer.Note("Error: %v", err)
	}
	d.printer.Note("")
	d.advanceSeed()
	return err == nil || ctx.Err() != nil
}

// advanceSeed keeps a seeded chat repeatable while letting /retry give another reply.
func (d *dialogue) advanceSeed() {
	adjust := d.conversation.Options.Sampling
	if adjust == nil {
		return
	}
	d.conversation.Options.Sampling = func(o *sample.Options) {
		adjust(o)
		if o.Seed != nil {
			o.Seed = new(*o.Seed + 1)
		}
	}
}
