package convert

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"prism/gguf"
)

const maxTextBytes = 64 << 20

// openIn opens the files of a folder on disk.
func openIn(dir string) gguf.Opener {
	return func(name string) (io.ReaderAt, int64, error) {
		path := filepath.Join(dir, name)
		size, err := regularSize(path)
		if err != nil {
			return nil, 0, err
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, 0, err
		}
		return file, size, nil
	}
}

// regularSize refuses pipes and devices, which a link in a cloned folder could name, and which may never end.
func regularSize(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a regular file", path)
	}
	return info.Size(), nil
}

func readText(dir, name string) ([]byte, error) {
	path := filepath.Join(dir, name)
	size, err := regularSize(path)
	if err != nil {
		return nil, err
	}
	if size > maxTextBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxTextBytes>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// Package json would replace the bad bytes, and so alter a token or the chat template.
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("%s is empty; download it again", path)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

func readJSON(dir, name string, into any) error {
	text, err := readText(dir, name)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		err = fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return fmt.Errorf("%s is not the expected JSON: %w", filepath.Join(dir, name), err)
	}
	return nil
}

// optional forgives a file's absence.
func optional(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
