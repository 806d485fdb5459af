package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"prism/cmd/prism/internal/console"
)

// stdinPath names standard input wherever a command takes a text file.
const stdinPath = "-"

const maxTextBytes = 64 << 20

// readText returns a text file, or standard input for "-", without its byte-order mark. Line endings stay as written.
func readText(ctx context.Context, path string) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() { // a pipe or a terminal can block for ever, and Ctrl-C must not wait for it
		var err error
		text, err = readAll(path)
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func readAll(path string) (string, error) {
	file := os.Stdin
	if path != stdinPath {
		var err error
		if file, err = os.Open(path); err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
	}
	decoder := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, decoder), maxTextBytes+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return "", fmt.Errorf("%s is not UTF-8 text at byte %d; save it as UTF-8", fileName(path), len(data))
	case len(data) > maxTextBytes:
		return "", fmt.Errorf("%s is larger than %s", fileName(path), humanize.IBytes(maxTextBytes))
	}
	return string(data), err
}

// readTexts is readText for the files of a repeated flag, under one limit on their size.
func readTexts(ctx context.Context, paths ...string) ([]string, error) {
	texts := make([]string, len(paths))
	total := 0
	for i, path := range paths {
		text, err := readText(ctx, path)
		if err != nil {
			return nil, err
		}
		texts[i] = text
		total += len(text)
		if total > maxTextBytes {
			return nil, fmt.Errorf("with %s, the text is larger than %s",
				fileName(path), humanize.IBytes(maxTextBytes))
		}
	}
	return texts, nil
}

// readProse reads texts to measure a model on, so that the result does not depend on how an editor saved
// them: line endings count as LF, and whitespace at the end of a file is ignored.
func readProse(ctx context.Context, paths ...string) (string, error) {
	lineEndings := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	texts, err := readTexts(ctx, paths...)
	for i, text := range texts {
		texts[i] = strings.TrimRight(lineEndings.Replace(text), " \t\n")
	}
	return console.Join(texts...), err
}

// readTokens reads ids that are separated by whitespace or commas, optionally in the brackets of a JSON array.
func readTokens(ctx context.Context, path string, vocabulary int) ([]int32, error) {
	text, err := readText(ctx, path)
	if err != nil {
		return nil, err
	}
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	var ids []int32
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		id, err := strconv.ParseInt(field, 10, 32)
		if err != nil || id < 0 || id >= int64(vocabulary) {
			return nil, fmt.Errorf("%s: item %d is %.40q, not a token id from 0 to %d", fileName(path), len(ids)+1, field, vocabulary-1)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}

// fileName is how messages refer to a path given to readText.
func fileName(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}
