package console

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"prism/chat"
)

// attach keeps the image in a file for the next message.
func (d *dialogue) attach(ctx context.Context, typed string) error {
	image, err := chat.ReadImage(typedPath(typed))
	if err != nil {
		return err
	}
	if err := d.enableVision(ctx); err != nil {
		return err
	}
	d.images = append(d.images, image)
	width, height := image.Picture.Size()
	d.printer.Note("The image, of %d × %d pixels, goes with your next message.", width, height)
	return nil
}

func (d *dialogue) hasAttachments() bool { return len(d.images)+len(d.documents) > 0 }

func (d *dialogue) dropAttachments() {
	d.images = nil
	d.documents = nil
}

// typedPath reads a path as it is typed, or as a terminal writes a file that is dropped on it: in quotes, or
// with backslashes before blanks and brackets.
func typedPath(typed string) string {
	if _, err := os.Stat(typed); err == nil {
		return typed
	}
	path := strings.Trim(typed, `'"`)
	if path == typed && filepath.Separator != '\\' {
		path = strings.ReplaceAll(path, `\`, "")
	}
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}

// send answers a message with the files that wait for it. After an error they go on waiting.
func (d *dialogue) send(ctx context.Context, text string) {
	message := Prompt{Document: Join(d.documents...), Question: text, Images: d.images}.message()
	if d.reply(ctx, d.conversation.Append(ctx, message)) {
		d.dropAttachments()
	} else if d.hasAttachments() {
		d.printer.Note("The files still go with your next message; /undo drops them.")
	}
}
