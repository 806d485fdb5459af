package hub

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A repoDir is a repository's folder in the Hugging Face cache:
//
//	blobs/HASH             a file's content
//	snapshots/COMMIT/NAME  a link to a blob, or the content itself on systems without links
//	refs/main              the current commit
type repoDir string

const (
	repoPrefix    = "models--"
	partialSuffix = ".prism-partial"
)

// findRepoDir prefers an existing folder whose name differs only in letter case, as it is the same repository.
func findRepoDir(downloads, repo string) repoDir {
	name := repoPrefix + strings.Replace(repo, "/", "--", 1)
	if !isDir(filepath.Join(downloads, name)) {
		for _, other := range fileNames(downloads) {
			if strings.EqualFold(other, name) {
				return repoDir(filepath.Join(downloads, other))
			}
		}
	}
	return repoDir(filepath.Join(downloads, name))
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

func (d repoDir) join(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}

func (d repoDir) blob(hash string) string { return d.join("blobs", hash) }

// lockPath is the lock that Hugging Face's own client takes to download a blob.
func (d repoDir) lockPath(hash string) string {
	return d.join("..", ".locks", filepath.Base(string(d)), hash+".lock")
}

// A cachedFile is a file of some snapshot.
type cachedFile struct {
	// name is its path in the repository, and blob the hash it links to, if it links into blobs.
	name, commit, path, blob string
	info                     fs.FileInfo
}

// files lists the files of all snapshots: the current one's first, then the newest. Broken links are left out.
func (d repoDir) files() []cachedFile {
	var files []cachedFile
	_ = fs.WalkDir(os.DirFS(d.join("snapshots")), ".", func(name string, _ fs.DirEntry, _ error) error {
		f := cachedFile{path: d.join("snapshots", name)}
		f.commit, f.name, _ = strings.Cut(name, "/")
		if f.info, _ = os.Stat(f.path); f.info == nil || !f.info.Mode().IsRegular() {
			return nil
		}
		if target, err := os.Readlink(f.path); err == nil && filepath.Base(filepath.Dir(target)) == "blobs" {
			f.blob = filepath.Base(target)
		}
		files = append(files, f)
		return nil
	})
	current, _ := os.ReadFile(d.join("refs", "main"))
	outdated := func(f cachedFile) int {
		if f.commit == strings.TrimSpace(string(current)) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(files, func(a, b cachedFile) int {
		return cmp.Or(outdated(a)-outdated(b), b.info.ModTime().Compare(a.info.ModTime()))
	})
	return files
}

// find returns the path of the most recent file with the name.
func (d repoDir) find(name string) (string, bool) {
	for _, f := range d.files() {
		if f.name == name {
			return f.path, true
		}
	}
	return "", false
}

// link makes a blob appear at path in a snapshot.
func link(blob, path string) error {
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	if old, _ := os.Readlink(path); old == target {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	_ = os.Remove(path)
	if err := os.Symlink(target, path); err == nil || errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return os.Rename(blob, path) // Windows lets few users make links.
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
