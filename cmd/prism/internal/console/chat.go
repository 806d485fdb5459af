package console

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"os/signal"
	"regexp"
	"strings"

	"prism/chat"
	"prism/cmd/prism/internal/terminal"
	"prism/sample"
)

const help = `/undo    forget your last message and its reply
/retry   answer your last message again
/clear   forget every turn
/help    show this list
/exit    leave, as Ctrl-D does
Ctrl-C stops a reply.
Paste text of any length, or type """ before and after several lines.`

var commands = []string{"/undo", "/retry", "/clear", "/help", "/exit"}

// commandShape tells a command from a message that begins with a path or a comment.
var commandShape = regexp.MustCompile(`^/[a-z?]+$`)

// Chat converses on the terminal until the user leaves or ctx ends. It takes over Ctrl-C for the rest of the process.
func (r *Runner) Chat(ctx context.Context, system string) error {
	assistant, err := chat.New(r.Model, r.Sessions)
	if err != nil {
		return err
	}
	prompt := Prompt{System: system, Question: "?"}
	conversation, err := assistant.NewConversation(r.Options, prompt.opening()...)
	if err != nil {
		return err
	}
	defer func() { _ = conversation.Close() }()
	if r.CacheFile != "" {
		if err := r.useCache(ctx, assistant, prompt, true); err != nil {
			return err
		}
	}
	editor, err := terminal.NewEditor(commands...)
	if err != nil {
		return err
	}
	defer func() { _ = editor.Close() }()
	signal.Reset(os.Interrupt)
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // between replies it does nothing
	r.Printer.Note("Type a message, or /help.")
	return session{conversation, r.Printer}.run(ctx, editor.Read)
}

type session struct {
	conversation *chat.Conversation
	printer      *Printer
}

func (s session) run(ctx context.Context, read func(context.Context) (string, error)) error {
	for ctx.Err() == nil {
		message, err := read(ctx)
		switch {
		case errors.Is(err, terminal.ErrInterrupt):
			s.printer.Note("Ctrl-D or /exit leaves.")
		case errors.Is(err, io.EOF):
			return ctx.Err()
		case err != nil:
			return err
		case !s.handle(ctx, message):
			return nil
		}
	}
	return ctx.Err()
}

// handle acts on a message or a command, and reports whether the chat goes on.
func (s session) handle(ctx context.Context, message string) bool {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	switch command := strings.TrimSpace(message); command {
	case "":
	case "/exit", "/bye", "/quit":
		return false
	case "/help", "/?":
		s.printer.Note(help)
	case "/undo":
		if s.conversation.Undo() {
			s.printer.Note("Forgot the last turn.")
		} else {
			s.printer.Note("There is nothing to undo.")
		}
	case "/clear":
		s.conversation.Clear()
		s.printer.Note("Forgot every turn.")
	case "/retry":
		s.reply(ctx, s.conversation.Retry(ctx))
	default:
		if commandShape.MatchString(command) {
			s.printer.Note("%s is not a command; see /help.", command)
		} else {
			s.reply(ctx, s.conversation.Send(ctx, message))
		}
	}
	return true
}

func (s session) reply(ctx context.Context, events iter.Seq2[chat.Event, error]) {
	if err := s.printer.Reply(events); err != nil && ctx.Err() != nil {
		s.printer.Note("Stopped.")
	} else if err != nil {
		s.printer.Note("Error: %v", err)
	}
	s.printer.Note("")
	s.advanceSeed()
}

// advanceSeed keeps a seeded chat repeatable while letting /retry give another reply.
func (s session) advanceSeed() {
	if adjust := s.conversation.Options.Sampling; adjust != nil {
		s.conversation.Options.Sampling = func(o *sample.Options) {
			if adjust(o); o.Seed != nil {
				o.Seed = new(*o.Seed + 1)
			}
		}
	}
}
