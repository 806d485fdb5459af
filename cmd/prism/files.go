package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"prism/cmd/prism/internal/console"
)

// stdinPath names standard input wherever a command takes a text file.
const stdinPath = "-"

// readText returns a text file, or standard input for "-", without its byte-order mark.
// Line endings stay as written.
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
	if path == stdinPath {
		return console.DecodeText(os.Stdin, fileName(path))
	}
	return console.ReadText(path)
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
		if total > console.MaxTextBytes {
			return nil, fmt.Errorf("with %s, the text is larger than %s",
				fileName(path), humanize.IBytes(console.MaxTextBytes))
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

// readTokens reads ids that are separated by whitespace or commas, perhaps in the brackets of a JSON array.
func readTokens(ctx context.Context, path string, vocabulary int) ([]int32, error) {
	text, err := readText(ctx, path)
	if err != nil {
		return nil, err
	}
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	var ids []int32
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		id, err := strconv.ParseInt(field, 10, 32)
		if err != nil || id < 0 || id >= int64(vocabulary) {
			return nil, fmt.Errorf("%s: item %d is %.40q, not a token id from 0 to %d",
				fileName(path), len(ids)+1, field, vocabulary-1)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}

// isStdin reports whether a path is standard input, by that name or another.
func isStdin(path string) bool {
	stdin, _ := os.Stdin.Stat()
	file, _ := os.Stat(path)
	return path == stdinPath || os.SameFile(stdin, file)
}

// requireUTF8 refuses arguments that are meant as text and are not. Paths may be any bytes.
func requireUTF8(name string, texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%s is not UTF-8 text; set the terminal or script to UTF-8", name)
		}
	}
	return nil
}

// fileName is how messages refer to a path given to readText.
func fileName(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}
