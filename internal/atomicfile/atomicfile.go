// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
)

const (
	tempSuffix = ".prism-tmp"
	maxLinks   = 64 // more than a system follows
)

// Write gives fill a temporary file beside path and renames it to path once it is on disk.
// After an error, path is as it was. It first deletes the temporary files that killed writers left in that
// folder.
//
// As with a shell's redirection, a symbolic link is followed, a read-only file is refused, and a device or
// pipe is written directly. A file that is named by a descriptor, such as /dev/stdout, is appended to. A file
// that is replaced does not become readable to more people.
func Write(path string, fill func(io.Writer) error) error { return write(path, 0o666, fill) }

// WritePrivate is like Write, but only the owner can read the file, from its first byte on.
func WritePrivate(path string, fill func(io.Writer) error) error { return write(path, 0o600, fill) }

func write(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	target, isDescriptor := followLinks(path)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist): // a new file
	case err != nil:
		return blame(path, err)
	case !info.Mode().IsRegular():
		return writeDirectly(path, os.O_WRONLY, fill)
	case isDescriptor:
		return writeDirectly(path, os.O_WRONLY|os.O_APPEND, fill)
	case info.Mode()&0o222 == 0:
		return fmt.Errorf("write %s: %w: the file is read-only", path, fs.ErrPermission)
	default:
		perm &= info.Mode().Perm() | 0o600
	}
	dir := filepath.Dir(target)
	removeAbandoned(dir)
	temporary := filepath.Join(dir, rand.Text()+tempSuffix)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return blame(path, err)
	}
	defer func() { _ = os.Remove(temporary) }()
	defer func() { _ = file.Close() }()
	release, _ := claim(temporary) // Where locks do not work, no other writer can claim the file either.
	defer release()

	if err := fillBuffered(output{file: file, path: path}, fill); err != nil {
		return err
	}
	rename := func() error { return os.Rename(temporary, target) }
	for _, finish := range []func() error{file.Sync, file.Close, rename} {
		if err := finish(); err != nil {
			return blame(path, err)
		}
	}
	return nil
}

// followLinks returns where path leads, whether or not a file is there yet. It stops at an open file's
// descriptor.
func followLinks(path string) (target string, isDescriptor bool) {
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			break
		}
		if inProc, _ := filepath.Match("/proc/*/fd", dir); inProc || dir == "/dev/fd" {
			return path, true
		}
		path, err = os.Readlink(path)
		if err != nil { // not a link
			return filepath.Join(dir, name), false
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path // Join would drop a link that ".." follows.
		}
	}
	return path, false
}

func writeDirectly(path string, flag int, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return blame(path, err)
	}
	return errors.Join(fillBuffered(file, fill), file.Close())
}

func fillBuffered(w io.Writer, fill func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(w, 1<<20)
	if err := fill(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

// An output is a temporary file whose errors name the file that the user asked for.
type output struct {
	file *os.File
	path string
}

func (o output) Write(p []byte) (int, error) {
	n, err := o.file.Write(p)
	if err != nil {
		return n, blame(o.path, err)
	}
	return n, nil
}

// blame replaces the file name in an error from package os.
func blame(path string, err error) error { return fmt.Errorf("write %s: %w", path, errors.Unwrap(err)) }

// claim marks a temporary file as in use until release is called or the process dies.
func claim(path string) (release func(), ok bool) {
	// On Windows an open file cannot be removed, and a lock would block our own writes.
	if runtime.GOOS == "windows" {
		return func() {}, true
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDWR))
	ok, _ = lock.TryLock()
	return func() { _ = lock.Unlock() }, ok
}

// removeAbandoned spares empty files: their writer may be just about to claim them.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), tempSuffix) {
			continue
		}
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if release, ok := claim(path); ok {
			_ = os.Remove(path)
			release()
		}
	}
}
