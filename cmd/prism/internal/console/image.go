package console

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"prism/chat"
)

// attach keeps the image in a file for the next message.
func (d *dialogue) attach(ctx context.Context, typed string) {
	if typed == "" {
		d.printer.Note("Name a file: /image FILE")
		return
	}
	image, err := chat.ReadImage(typedPath(typed))
	if err == nil {
		err = d.enableVision(ctx)
	}
	if err != nil {
		d.printer.Note("Error: %v", err)
		return
	}
	d.images = append(d.images, image)
	width, height := image.Picture.Size()
	d.printer.Note("The image, of %d × %d pixels, goes with your next message.", width, height)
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

// send answers a message with the images that wait for it. After an error they go on waiting.
func (d *dialogue) send(ctx context.Context, text string) {
	message := chat.User(text)
	message.Images = d.images
	if d.reply(ctx, d.conversation.Append(ctx, message)) {
		d.images = nil
	} else if len(d.images) > 0 {
		d.printer.Note("The images still go with your next message; /undo drops them.")
	}
}
