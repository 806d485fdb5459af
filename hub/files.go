package hub

// This file has small helpers for the file system.

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"prism/internal/atomicfile"
)

// baseName returns the last element of a repository's name or of a path.
func baseName(name string) string { return filepath.Base(filepath.FromSlash(name)) }

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// fileSize returns 0 for a file that cannot be read.
func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// isRegular is false for a link, whatever it leads to.
func isRegular(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// hasFiles reports whether dir has all the named files.
func hasFiles(dir string, names ...string) bool {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// fileNames lists a folder, or nothing if it cannot be read.
func fileNames(dir string) []string {
	entries, _ := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// fileNamesBelow lists all but the folders at any depth, with slashes. It passes over what it cannot read.
func fileNamesBelow(dir string) []string {
	var names []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// removeEmpty deletes the empty folders at and below dir.
func removeEmpty(dir string) {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return
	}
	for _, name := range fileNames(dir) {
		removeEmpty(filepath.Join(dir, name))
	}
	_ = os.Remove(dir)
}
