package console

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxTextBytes bounds a text file.
const MaxTextBytes = 64 << 20

// ErrImage is wrapped by the error for an image where text was wanted, so that callers can say what to use.
var ErrImage = errors.New("it is an image, not text")

// ReadText returns the text of a file, as [DecodeText] does.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return DecodeText(file, path)
}

// DecodeText reads UTF-8, or the encoding that a byte order mark names. Errors call the text by its name.
func DecodeText(file io.Reader, name string) (string, error) {
	decoder := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, decoder), MaxTextBytes+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8) && namesImage(name):
		return "", fmt.Errorf("%s: %w", name, ErrImage)
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return "", fmt.Errorf("%s is not UTF-8 text at byte %d; save it as UTF-8", name, len(data))
	case len(data) > MaxTextBytes:
		return "", fmt.Errorf("%s is larger than %s", name, humanize.IBytes(MaxTextBytes))
	}
	return string(data), err
}

func namesImage(path string) bool {
	endings := []string{".png", ".jpg", ".jpeg", ".webp", ".gif"}
	return slices.Contains(endings, strings.ToLower(filepath.Ext(path)))
}
