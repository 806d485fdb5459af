// Package console shows a model's replies in a terminal or a pipe, and holds the interactive chat.
package console

import (
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"prism/chat"
	"prism/cmd/prism/internal/terminal"
)

// The terminal's codes for how text looks.
const (
	dimStyle   = "\x1b[2m"
	plainStyle = "\x1b[0m"
)

// Printer streams answers to one writer, and reasoning, progress and notices to another.
type Printer struct {
	// Quiet leaves out reasoning and timings.
	Quiet bool

	answers, notes                io.Writer
	dim                           bool
	progress                      *terminal.Progress
	unfinished                    *stream // the one whose last line lacks its end, if any
	answerStream, reasoningStream stream
}

// A stream is text that arrives in pieces. On a terminal it is wrapped at words; in a pipe it stays as it is.
type stream struct {
	target  io.Writer
	write   func(string) error
	wrapper terminal.Wrapper
}

// NewPrinter returns a printer for standard output and standard error, or their stand-ins.
func NewPrinter(answers, notes io.Writer) *Printer {
	p := &Printer{
		answers:  terminal.Guard(answers),
		notes:    notes,
		progress: terminal.NewProgress(notes),
		dim:      terminal.Is(notes) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
	p.answerStream = stream{target: answers, write: p.writeAnswer}
	p.reasoningStream = stream{target: notes, write: p.writeNote}
	return p
}

// Reply prints a reply as it arrives, and returns how it ended.
func (p *Printer) Reply(events iter.Seq2[chat.Event, error]) (chat.Done, error) {
	defer p.endLine()
	// A code fence that an earlier reply left open ends with it.
	p.answerStream.wrapper = terminal.Wrapper{}
	p.reasoningStream.wrapper = terminal.Wrapper{}
	var done chat.Done
	reasoned := false // a blank line then sets the answer apart
	for event, err := range events {
		switch event := event.(type) {
		case chat.Progress:
			if event.Image > 0 {
				p.imageProgress(event.Image, event.Encoded)
			} else {
				p.Progress(event.Done, event.Total)
			}
		case chat.Dropped:
			p.Note("The context is full: forgot %s.", english.Plural(event.Turns, "old turn", "old turns"))
		case chat.Reasoning:
			if !p.Quiet {
				reasoned = true
				err = p.stream(&p.reasoningStream, string(event))
			}
		case chat.Text:
			if reasoned {
				p.Note("")
				reasoned = false
			}
			err = p.stream(&p.answerStream, string(event))
		case chat.Done:
			done = event
			p.finish(done)
		}
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

// Progress shows how much of a long prompt has been read.
func (p *Printer) Progress(done, total int) { p.progress.Count("reading the prompt", done, total) }

func (p *Printer) imageProgress(image int, share float64) {
	p.progress.Count(fmt.Sprint("encoding image ", image), int(100*share), 100)
}

// Note prints a line that is no part of an answer. On a terminal it is wrapped at words.
func (p *Printer) Note(format string, args ...any) {
	p.endLine()
	wrapper := terminal.Wrapper{Columns: terminal.Columns(p.notes)}
	_ = p.writeNote(wrapper.Add(fmt.Sprintf(format, args...) + "\n"))
}

// remark is a Note that Quiet leaves out.
func (p *Printer) remark(format string, args ...any) {
	if !p.Quiet {
		p.Note(format, args...)
	}
}

func (p *Printer) finish(done chat.Done) {
	if done.Finish == chat.FinishLength {
		p.Note("The reply was cut short by the limit on its length or on the context.")
	}
	u := done.Usage
	steps := u.CompletionTokens - 1 // the first token comes from the prompt's last step
	p.remark("prompt: %s; reply: %s%s%s", describePrompt(u.PromptTokens, u.CachedTokens, u.Prefill),
		english.Plural(u.CompletionTokens, "token", ""), rate(steps, u.Decode), describeDrafts(u))
}

func describeDrafts(u chat.Usage) string {
	if u.DraftedTokens == 0 {
		return ""
	}
	return fmt.Sprintf(", %d of %d drafted tokens accepted", u.AcceptedTokens, u.DraftedTokens)
}

func describePrompt(tokens, reused int, elapsed time.Duration) string {
	text := english.Plural(tokens, "token", "")
	if reused > 0 {
		text += fmt.Sprintf(", %d reused", reused)
	}
	return text + rate(tokens-reused, elapsed)
}

func rate(tokens int, elapsed time.Duration) string {
	if tokens <= 0 || elapsed <= 0 {
		return ""
	}
	return fmt.Sprintf(", %.1f tokens/s", float64(tokens)/elapsed.Seconds())
}

func (p *Printer) stream(s *stream, text string) error {
	if p.unfinished != s {
		p.endLine()
		// Asked for each line, since the window may have been resized.
		s.wrapper.Columns = terminal.Columns(s.target)
	}
	p.progress.Clear()
	p.unfinished = s
	if strings.HasSuffix(text, "\n") {
		p.unfinished = nil
	}
	return s.write(s.wrapper.Add(text))
}

func (p *Printer) endLine() {
	p.progress.Clear()
	if s := p.unfinished; s != nil {
		_ = s.write(s.wrapper.Add("\n"))
		p.unfinished = nil
	}
}

func (p *Printer) writeAnswer(text string) error {
	_, err := io.WriteString(p.answers, text)
	return err
}

func (p *Printer) writeNote(text string) error {
	text = terminal.Printable(text)
	if p.dim {
		text = dimStyle + text + plainStyle
	}
	_, err := io.WriteString(p.notes, text)
	return err
}
