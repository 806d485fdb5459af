package console

import (
	"cmp"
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
// Such a file keeps its title, which the terminal has no way to set.
func saveConversation(path string, messages []chat.Message) error {
	title := strings.TrimSuffix(filepath.Base(path), ".json")
	existing, err := os.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err == nil && existing.Size() > 0 {
		replaced, err := loadConversation(path)
		if err != nil {
			return fmt.Errorf("%w; it is left as it is, so choose another name", err)
		}
		title = cmp.Or(replaced.Title, title)
	}
	text, err := json.MarshalIndent(savedConversation{
		savedHeader: savedHeader{Format: savedFormat, Version: savedVersion},
		Title:       title,
		Messages:    append([]chat.Message{}, messages...), // a list even if it is empty
	}, "", "  ")
	if err != nil {
		return err
	}
	if len(text) >= MaxTextBytes {
		return fmt.Errorf("the conversation takes over %s, which could not be loaded",
			humanize.IBytes(MaxTextBytes))
	}
	return atomicfile.WritePrivate(path, func(w io.Writer) error {
		_, err := w.Write(append(text, '\n'))
		return err
	})
}

func loadConversation(path string) (*savedConversation, error) {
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
		return nil, fmt.Errorf("%s has version %d, and this prism reads %d",
			path, saved.Version, savedVersion)
	}
	if err := json.Unmarshal([]byte(text), &saved); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &saved, nil
}
