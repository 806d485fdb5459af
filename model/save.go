package model

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"prism/internal/atomicfile"
	"prism/model/internal/state"
)

// Save writes the session's tokens, images and state to a file that only its owner can read, whole or not at
// all. It first computes any tokens that are pending.
func (s *Session) Save(ctx context.Context, path string) error {
	return s.transact(ctx, func(t *transaction) error {
		if err := t.finishHistory(); err != nil {
			return err
		}
		return atomicfile.WritePrivate(path, func(file io.Writer) error {
			return t.state.Save(interruptible{t: t, writer: file}, t.history, t.model.threads.NewRunner())
		})
	})
}

// Load replaces the session with one that Save wrote, and never changes the file. State that other kernels,
// another cache type or another release computed is computed again from the file's tokens.
//
// A file that is damaged or no saved session is refused with [ErrDamaged], and one from another model,
// adapter, scale or projector with [ErrMismatch].
func (s *Session) Load(ctx context.Context, path string) error {
	_, err := s.LoadWithProgress(ctx, path, nil)
	return err
}

// LoadWithProgress is like [Session.Load]. It reports whether the state had to be computed again, which a
// Save spares the next time, and calls progress meanwhile as for [Request.Progress].
func (s *Session) LoadWithProgress(
	ctx context.Context, path string, progress func(done, total int),
) (recomputed bool, err error) {
	// This comes before opening, which would block on a named pipe.
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	if !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s: %w: it is a folder, pipe or device", path, ErrDamaged)
	}
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	err = s.transact(ctx, func(t *transaction) error {
		recomputed, err = t.load(bufio.NewReader(file), info.Size(), progress)
		return err
	})
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	return recomputed, nil
}

func (t *transaction) load(file io.Reader, size int64, progress func(done, total int)) (bool, error) {
	saved, err := t.state.OpenSaved(interruptible{t: t, reader: file}, size)
	if err != nil {
		return false, err
	}
	history, err := t.readHistory(saved)
	if err != nil {
		return false, err
	}
	t.begin(state.History{}, 0)
	t.room = history.Len()
	if !saved.Stale {
		if _, _, err := t.prepare(t.history); err != nil {
			return false, err
		}
	}
	if err := saved.ReadState(); err != nil {
		return false, err
	}
	t.history = history
	t.addCuts(history.Len())
	if saved.Stale {
		if _, err := t.readPrompt(progress); err != nil {
			return false, err
		}
	}
	t.state.Share(t.history, true)
	return saved.Stale, nil
}

func (t *transaction) readHistory(saved *state.Saved) (state.History, error) {
	if err := t.checkRoom(saved.Len()); err != nil {
		return state.History{}, err
	}
	history, err := saved.ReadHistory()
	if err != nil {
		return state.History{}, err
	}
	tokens := slices.DeleteFunc(slices.Clone(history.Tokens), state.IsRow)
	if err := t.checkTokens(tokens); err != nil {
		return state.History{}, fmt.Errorf("%w: %s", ErrDamaged, err.Error())
	}
	return history, t.checkSavedImages(history)
}

// interruptible reads or writes only while its transaction may go on.
type interruptible struct {
	t      *transaction
	reader io.Reader
	writer io.Writer
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.t.interrupted(); err != nil {
		return 0, err
	}
	return i.reader.Read(p)
}

func (i interruptible) Write(p []byte) (int, error) {
	if err := i.t.interrupted(); err != nil {
		return 0, err
	}
	return i.writer.Write(p)
}
