package chat

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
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

// isQuestion reports whether a message is a user's that has had no answer. A last message of the assistant's is
// only the start of one.
func isQuestion(messages []Message, index int) bool {
	between := messages[index : len(messages)-1]
	answered := slices.ContainsFunc(between, func(m Message) bool { return m.Role == RoleAssistant })
	return messages[index].Role == RoleUser && !answered
}

func (m Message) checkImages() error {
	if m.Role.instructs() {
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

// reportProgress has a generation's progress sent as events.
func reportProgress(generation *model.Request, send func(Event)) {
	var last Progress
	generation.Progress = func(done, total int) {
		last = Progress{Done: done, Total: total}
		send(last)
	}
	generation.ImageProgress = func(image int, share float64) {
		send(Progress{Done: last.Done, Total: last.Total, Image: image, Encoded: share})
	}
}
