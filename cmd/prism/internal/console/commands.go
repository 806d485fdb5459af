package console

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"prism/chat"
)

// errLeave ends the chat.
var errLeave = errors.New("leave")

type command struct {
	name     string
	argument string // as help shows it: empty for none, and in brackets if it may be left out
	help     string
	run      func(d *dialogue, ctx context.Context, argument string) error
}

func commands() []command {
	return []command{
		{"/read", "FILE", "add a text file to your next message", (*dialogue).read},
		{"/image", "FILE", "show the model an image with your next message", (*dialogue).attach},
		{"/system", "[TEXT|none]", "show, set or remove the system prompt", (*dialogue).system},
		{"/think", "[on|off]", "turn reasoning on or off", (*dialogue).think},
		{"/save", "FILE", "save the conversation", (*dialogue).save},
		{"/load", "FILE", "go on with a saved one", (*dialogue).load},
		{"/undo", "", "forget your last message and its reply", (*dialogue).undo},
		{"/retry", "", "answer your last message again", (*dialogue).retry},
		{"/clear", "", "forget every turn", (*dialogue).clear},
		{"/help", "", "show this list", (*dialogue).help},
		{"/exit", "", "leave, as Ctrl-D does", (*dialogue).exit},
	}
}

var aliases = map[string]string{"/bye": "/exit", "/quit": "/exit", "/?": "/help"}

func commandNames() (names []string) {
	for _, c := range commands() {
		names = append(names, c.name)
	}
	return names
}

// commandShape is a slash and one word, and then any argument. A path such as /etc/hosts, or a comment, does
// not have it.
var commandShape = regexp.MustCompile(`(?s)^(/[^\s/*]*)(?:\s+(.*))?$`)

// runCommand reports whether the line was meant as a command, even a mistyped one.
func (d *dialogue) runCommand(ctx context.Context, line string) (isCommand bool, err error) {
	match := commandShape.FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return false, nil
	}
	name, argument := match[1], match[2]
	if meant, isAlias := aliases[name]; isAlias {
		name = meant
	}
	index := slices.Index(commandNames(), name)
	if index < 0 {
		return true, fmt.Errorf("%.40s is not a command; see /help", name)
	}
	c := commands()[index]
	switch {
	case c.argument == "" && argument != "":
		return true, fmt.Errorf("%s takes nothing after it", name)
	case c.argument == "FILE" && argument == "":
		return true, fmt.Errorf("name a file: %s FILE", name)
	}
	return true, c.run(d, ctx, argument)
}

func (d *dialogue) help(context.Context, string) error {
	for _, c := range commands() {
		d.printer.Note("%-20s %s", c.name+" "+c.argument, c.help)
	}
	d.printer.Note("Ctrl-C stops a reply. Put a message in quotes if it begins like a command.")
	d.printer.Note(`Paste text of any length, or type """ before and after several lines.`)
	return nil
}

func (*dialogue) exit(context.Context, string) error { return errLeave }

func (d *dialogue) undo(context.Context, string) error {
	switch {
	case d.hasAttachments():
		d.dropAttachments()
		d.printer.Note("Dropped the files for the next message.")
	case d.conversation.Undo():
		d.printer.Note("Forgot the last turn.")
	default:
		d.printer.Note("There is nothing to undo.")
	}
	return nil
}

func (d *dialogue) retry(ctx context.Context, _ string) error {
	d.reply(ctx, d.conversation.Retry(ctx))
	return nil
}

func (d *dialogue) clear(context.Context, string) error {
	d.conversation.Clear()
	d.forgotten = nil
	d.dropAttachments()
	d.printer.Note("Forgot every turn.")
	return nil
}

func (d *dialogue) read(_ context.Context, typed string) error {
	path := typedPath(typed)
	text, err := ReadText(path)
	if errors.Is(err, ErrImage) {
		return fmt.Errorf("%w; use /image", err)
	}
	if err != nil {
		return err
	}
	if text == "" {
		return fmt.Errorf("%s is empty", path)
	}
	d.documents = append(d.documents, filepath.Base(path)+":\n\n"+text)
	d.printer.Note("The text, of %s, goes with your next message.", humanize.Bytes(uint64(len(text))))
	return nil
}

func (d *dialogue) system(_ context.Context, text string) error {
	messages := d.conversation.Messages()
	var current []string
	for len(messages) > 0 && (messages[0].Role == chat.RoleSystem || messages[0].Role == chat.RoleDeveloper) {
		current = append(current, messages[0].Content)
		messages = messages[1:]
	}
	switch {
	case text == "" && len(current) == 0:
		d.printer.Note("There is no system prompt.")
	case text == "":
		d.printer.Note("%s", Join(current...))
	case text == "none":
		d.conversation.SetMessages(messages)
		d.printer.Note("Removed the system prompt.")
	default:
		d.conversation.SetMessages(append([]chat.Message{chat.System(text)}, messages...))
		d.printer.Note("Set the system prompt.")
	}
	return nil
}

func (d *dialogue) think(_ context.Context, choice string) error {
	options := &d.conversation.Options
	switch choice {
	case "", "on":
		options.Thinking = chat.ThinkingOn
		if options.Effort == chat.EffortNone {
			options.Effort = ""
		}
		d.printer.Note("Thinking is on, if the model can think.")
	case "off":
		options.Thinking = chat.ThinkingOff
		d.printer.Note("Thinking is off.")
	default:
		return errors.New("type /think on or /think off")
	}
	return nil
}

func (d *dialogue) save(_ context.Context, typed string) error {
	messages := d.wholeConversation()
	if err := saveConversation(typedPath(typed), messages); err != nil {
		return err
	}
	d.printer.Note("Saved %s.", english.Plural(len(messages), "message", ""))
	return nil
}

func (d *dialogue) load(_ context.Context, typed string) error {
	saved, err := loadConversation(typedPath(typed))
	if err != nil {
		return err
	}
	messages := saved.Messages
	d.conversation.SetMessages(messages)
	d.forgotten = nil
	count := english.Plural(len(messages), "message", "")
	d.printer.Note("Loaded %s in place of the conversation so far.", count)
	if len(messages) > 0 {
		d.printer.Note("The last begins: %.200s", messages[len(messages)-1].Content)
	}
	return nil
}
