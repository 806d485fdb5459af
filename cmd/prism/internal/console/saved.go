package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"prism/chat"
	"prism/internal/atomicfile"
)

const (
	savedFormat  = "prism-conversation"
	savedVersion = 1
)

// savedHeader is what every version of the file has.
type savedHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// savedConversation is the file that the chat page exports and imports too.
type savedConversation struct {
	savedHeader
	Title    string         `json:"title"`
	Messages []chat.Message `json:"messages"`
}

// saveConversation replaces only a file that is empty or a saved conversation, since a name is soon mistyped.
func saveConversation(path string, messages []chat.Message) error {
	existing, err := os.Stat(path)
	if err == nil && existing.Size() > 0 {
		if _, err := loadConversation(path); err != nil {
			return fmt.Errorf("%w; it is left as it is, so choose another name", err)
		}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, err := json.MarshalIndent(savedConversation{
		savedHeader: savedHeader{Format: savedFormat, Version: savedVersion},
		Title:       strings.TrimSuffix(filepath.Base(path), ".json"),
		Messages:    append([]chat.Message{}, messages...), // a list even if it is empty
	}, "", "  ")
	if err != nil {
		return err
	}
	if len(text) >= MaxTextBytes {
		return fmt.Errorf(
			"the conversation takes over %s, which could not be loaded",
			humanize.IBytes(MaxTextBytes),
		)
	}
	return atomicfile.WritePrivate(path, func(w io.Writer) error {
		_, err := w.Write(append(text, '\n'))
		return err
	})
}

func loadConversation(path string) ([]chat.Message, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	var saved savedConversation
	// The header comes first, so that a later version is named as such however its messages look.
	if err := json.Unmarshal([]byte(text), &saved.savedHeader); err != nil {
		return nil, fmt.Errorf("%s is not a saved conversation: %w", path, err)
	}
	if saved.Format != savedFormat {
		return nil, fmt.Errorf("%s is not a saved conversation", path)
	}
	if saved.Version != savedVersion {
		return nil, fmt.Errorf(
			"%s has version %d, and this prism reads %d",
			path,
			saved.Version,
			savedVersion,
		)
	}
	if err := json.Unmarshal([]byte(text), &saved); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return saved.Messages, nil
}
