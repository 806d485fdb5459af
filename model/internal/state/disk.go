package state

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"prism"
)

const folderMode = 0o700

// A Disk keeps a pool's prefixes in a folder, a file for each, so that they outlast the pool.
//
// The folder is the only truth, and others may change it at any time: a file appears whole, never changes,
// and may vanish. Its modification time is when it was last of use. So processes share a folder without a
// lock.
type Disk struct {
	DiskOptions
	pool *Pool

	mu sync.Mutex // guards known; it is never held together with the pool's
	// known holds what has been read of the files' summaries, by name.
	known map[string]*stored

	stop, stopped chan struct{}
}

// DiskOptions configures a [Disk].
type DiskOptions struct {
	Folder string
	// Limit is for all the prefixes in the folder, whoever wrote them, in bytes.
	Limit int64
	// Runner is for the disk alone.
	Runner *prism.Runner
	// Logger is told of failures, which cost only time.
	Logger *slog.Logger
}

// A stored is a prefix in a file. Its snapshot has no memory: it only tells which parts the file has, so that
// the rules of the cache apply to it unchanged.
type stored struct {
	prefix
	name string
}

// PrepareFolder creates a folder for prefixes, and checks that private files can be written there.
func PrepareFolder(folder string) error {
	if err := os.MkdirAll(folder, folderMode); err != nil {
		return err
	}
	trial, err := os.CreateTemp(folder, "trial")
	if errors.Is(err, syscall.ENOSPC) { // That may pass, and until then each write that fails is logged.
		return nil
	}
	if err != nil {
		return err
	}
	info, err := trial.Stat()
	if err == nil && !isPrivate(info) {
		err = fmt.Errorf("%s: its file system would let other users read the prompts", folder)
	}
	return errors.Join(err, trial.Close(), os.Remove(trial.Name()))
}

// isPrivate reports whether only its owner may use a file. Windows has no such bits.
func isPrivate(file fs.FileInfo) bool {
	return runtime.GOOS == "windows" || file.Mode().Perm()&0o077 == 0
}

// OpenDisk gives a pool that is not yet in use a disk, which must be closed before the pool is.
func (p *Pool) OpenDisk(options DiskOptions) *Disk {
	d := &Disk{
		DiskOptions: options,
		pool:        p,
		known:       map[string]*stored{},
		stop:        make(chan struct{}),
		stopped:     make(chan struct{}),
	}
	p.disk = d
	d.trim(0)
	go d.writeInBackground()
	return d
}

// Close writes what the folder still lacks. It accepts a pool's lack of a disk.
func (d *Disk) Close() {
	if d != nil {
		close(d.stop)
		<-d.stopped
	}
}

func (d *Disk) path(name string) string { return filepath.Join(d.Folder, name) }

// files returns the folder's files of prefixes, of any model and version.
func (d *Disk) files() (files []fs.FileInfo) {
	entries, _ := os.ReadDir(d.Folder) // A folder that has gone is as good as an empty one.
	for _, entry := range entries {
		if !prefixFileName.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	}
	return files
}

// list returns the prefixes that the folder holds under a key.
func (d *Disk) list(key Key, layout *Layout) (found []*stored) {
	d.mu.Lock()
	defer d.mu.Unlock()
	start := keyDigest(key)
	present := map[string]bool{}
	for _, file := range d.files() {
		name := file.Name()
		present[name] = true
		// A file that others may read is not ours, and whoever planted it could put words into a prompt.
		if !strings.HasPrefix(name, start) || !isPrivate(file) {
			continue
		}
		if d.known[name] == nil {
			e, err := readStored(d.path(name), key, layout)
			if err != nil {
				d.discard(name, err)
				continue
			}
			d.known[name] = e
		}
		found = append(found, d.known[name])
	}
	maps.DeleteFunc(d.known, func(name string, _ *stored) bool { return !present[name] })
	return found
}

// discard deals with a file that could not be read.
func (d *Disk) discard(name string, cause error) {
	if errors.Is(cause, fs.ErrNotExist) { // Another process has made room.
		return
	}
	d.Logger.Warn("a stored prefix is unreadable", "file", d.path(name), "error", cause)
	if errors.Is(cause, ErrDamaged) || errors.Is(cause, ErrMismatch) {
		d.remove(name)
	}
}

func (d *Disk) remove(name string) {
	_ = os.Remove(d.path(name)) // Another process may have been quicker.
}

// touch puts off a file's removal.
func (d *Disk) touch(e *stored) {
	now := time.Now()
	_ = os.Chtimes(d.path(e.name), now, now) // It may have gone.
}

// touchOpening touches the shortest lasting prefix on the way to a history. That is typically the system
// prompt, which other conversations will want.
func (d *Disk) touchOpening(among []*stored, key Key, h History) {
	var first *stored
	for _, e := range among {
		if e.lasting && e.leadsTo(key, h) && (first == nil || e.length < first.length) {
			first = e
		}
	}
	if first != nil {
		d.touch(first)
	}
}

// trim removes the least recently used files until there is room for some more bytes.
func (d *Disk) trim(room int64) {
	files := d.files()
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	total := room
	for _, file := range files {
		if total+file.Size() > d.Limit {
			d.remove(file.Name())
		} else {
			total += file.Size()
		}
	}
}
