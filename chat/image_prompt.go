package chat

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"prism/internal/arch"
	"prism/model"
)

const (
	// imageTokens is what Qwen's templates write for an image.
	imageTokens = "<|vision_start|>" + arch.ImagePlaceholder + "<|vision_end|>"
	// missingImage is what the model reads in place of an image that it cannot have.
	missingImage = "[An image is left out here, because it cannot be read.]"
)

// imageWord stands for an image while messages are tidied and rendered, so that all of that deals with plain
// text. Nobody who writes a message can know it.
var imageWord = rand.Text()

func spellImages(rendered string) string { return strings.ReplaceAll(rendered, imageWord, imageTokens) }

// takeImages returns messages that have a word in their content for each image, and the images in order.
func (a *Assistant) takeImages(messages []Message) ([]Message, []*model.Image, error) {
	messages = slices.Clone(messages)
	var images []*model.Image
	for i, m := range messages {
		if len(m.Images) == 0 {
			continue
		}
		if err := m.checkImages(); err != nil {
			return nil, nil, invalid("message %d: %w", i, err)
		}
		var content strings.Builder
		copied := 0
		for _, image := range m.Images {
			content.WriteString(m.Content[copied:image.At])
			copied = image.At
			switch fault := cmp.Or(a.model.CheckVision(), image.Err); {
			case fault == nil:
				content.WriteString(imageWord)
				images = append(images, image.Picture)
			case isQuestion(messages, i):
				return nil, nil, modelRefusal{fmt.Errorf("message %d: %w", i, fault)}
			default:
				content.WriteString(missingImage)
			}
		}
		messages[i].Content = content.String() + m.Content[copied:]
		messages[i].Images = nil
	}
	return messages, images, nil
}

// isQuestion reports whether a message is a user's that has had no answer. A last message of the assistant's
// is only the start of one.
func isQuestion(messages []Message, index int) bool {
	between := messages[index : len(messages)-1]
	answered := slices.ContainsFunc(between, func(m Message) bool { return m.Role == RoleAssistant })
	return messages[index].Role == RoleUser && !answered
}

func (m Message) checkImages() error {
	if m.Role.instructs() && len(m.Images) > 0 {
		return errors.New("a system message cannot hold images")
	}
	last := 0
	for _, image := range m.Images {
		if image.Picture == nil && image.Err == nil {
			return errors.New("an image has no picture")
		}
		inOrder := last <= image.At && image.At <= len(m.Content)
		if !inOrder || image.At < len(m.Content) && !utf8.RuneStart(m.Content[image.At]) {
			return fmt.Errorf("the image at byte %d is out of order, or not between two characters", image.At)
		}
		last = image.At
	}
	return nil
}

// Len returns how many positions the prompt takes. That is more than its tokens if it has images.
func (r *Request) Len() int {
	length, _ := r.assistant.model.PromptLength(r.generation.Prompt, r.generation.Images) // It was checked.
	return length
}

// Images returns the images for which the prompt's tokens have placeholders.
func (r *Request) Images() []*model.Image { return slices.Clone(r.generation.Images) }

// A source is what a request with images was prepared from.
type source struct {
	messages []Message
	options  Options
}

// generate runs the request, and sends its progress. Only now does it show if an image's pixels are damaged.
// The messages are then prepared again, with that image as one that cannot be read.
func (r *Request) generate(
	ctx context.Context, session *model.Session, send func(Event),
) iter.Seq2[model.Piece, error] {
	return func(yield func(model.Piece, error) bool) {
		for request := r; request != nil; {
			pieces := session.Generate(ctx, withProgress(request.generation, send))
			var next *Request
			for piece, err := range pieces {
				if damaged, ok := errors.AsType[*model.ImageError](err); ok {
					next, err = request.without(ctx, damaged)
				}
				if next == nil && !yield(piece, err) {
					return
				}
			}
			request = next
		}
	}
}

func (r *Request) without(ctx context.Context, damaged *model.ImageError) (*Request, error) {
	picture := r.generation.Images[damaged.Number-1]
	messages := slices.Clone(r.source.messages)
	for i := range messages {
		images := slices.Clone(messages[i].Images)
		for j, image := range images {
			if image.Picture != nil && image.Picture.Equal(picture) {
				images[j] = Image{At: image.At, Err: damaged.Err}
			}
		}
		messages[i].Images = images
	}
	return r.assistant.Prepare(ctx, messages, r.source.options)
}

func withProgress(generation model.Request, send func(Event)) model.Request {
	var last Progress
	generation.Progress = func(done, total int) {
		last = Progress{Done: done, Total: total}
		send(last)
	}
	generation.ImageProgress = func(image int, share float64) {
		send(Progress{Done: last.Done, Total: last.Total, Image: image, Encoded: share})
	}
	return generation
}
