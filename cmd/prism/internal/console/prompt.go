package console

import (
	"strings"

	"prism/chat"
)

// Prompt is what a user gives on the command line.
type Prompt struct {
	// Document is text from files or a pipe, and Question follows it after a blank line. Any may be empty.
	System, Document, Question string
	// Images come before the text.
	Images []chat.Image
	// Raw continues the text as it is, with control tokens parsed and no chat template.
	Raw bool
}

// Empty reports whether there is nothing to answer.
func (p Prompt) Empty() bool { return p.Document == "" && p.Question == "" && len(p.Images) == 0 }

// opening returns the messages before the user's first.
func (p Prompt) opening() []chat.Message {
	if p.System == "" {
		return nil
	}
	return []chat.Message{chat.System(p.System)}
}

func (p Prompt) message() chat.Message {
	return chat.Message{Role: chat.RoleUser, Content: p.text(), Images: p.Images}
}

func (p Prompt) text() string { return Join(p.Document, p.Question) }

// Join makes one text of several, with a blank line between those that are not empty.
func Join(texts ...string) string {
	var parts []string
	for _, text := range texts {
		switch {
		case text == "":
		case len(parts) == 0:
			parts = append(parts, text)
		case strings.HasSuffix(parts[len(parts)-1], "\n"):
			parts = append(parts, "\n", text)
		default:
			parts = append(parts, "\n\n", text)
		}
	}
	return strings.Join(parts, "") // which does not copy a lone text
}
