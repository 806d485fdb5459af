package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A repoDir is a repository's folder in the Hugging Face cache:
//
//	blobs/HASH             a file's content, or a link into the shared store (see sharedblob.go)
//	snapshots/COMMIT/NAME  a link to a blob, or the content itself on systems without links
//	refs/REVISION          the commit that a branch or tag was last seen at
type repoDir string

const (
	repoPrefix    = "models--"
	partialSuffix = ".prism-partial"
)

// findRepoDir prefers an existing folder whose name differs only in letter case: it is the same repository.
func findRepoDir(root, repo string) repoDir {
	name := repoPrefix + strings.Replace(repo, "/", "--", 1)
	if !isDir(filepath.Join(root, name)) {
		for _, other := range fileNames(root) {
			if strings.EqualFold(other, name) {
				return repoDir(filepath.Join(root, other))
			}
		}
	}
	return repoDir(filepath.Join(root, name))
}

// cachedRepos returns the repositories that have a folder, as owner/repo.
func cachedRepos(root string) []string {
	var repos []string
	for _, name := range fileNames(root) {
		if rest, ok := strings.CutPrefix(name, repoPrefix); ok {
			repos = append(repos, strings.Replace(rest, "--", "/", 1))
		}
	}
	return repos
}

func (d repoDir) join(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}

func (d repoDir) blob(hash string) string { return d.join("blobs", hash) }

// lockPath is the lock that Hugging Face's own client takes to download a blob.
func (d repoDir) lockPath(hash string) string {
	return d.join("..", ".locks", filepath.Base(string(d)), hash+".lock")
}

// refs lists the branches and tags that have been seen.
func (d repoDir) refs() []string { return fileNamesBelow(d.join("refs")) }

// commit returns the commit that a revision was last seen at, or nothing. A whole commit has no ref.
func (d repoDir) commit(revision string) string {
	if isHash(revision) {
		return revision
	}
	text, _ := os.ReadFile(d.join("refs", revision))
	return strings.TrimSpace(string(text))
}

func (d repoDir) setCommit(revision, commit string) error {
	if d.commit(revision) == commit {
		return nil
	}
	return writeFile(d.join("refs", revision), []byte(commit))
}

// A snapshot is the cached files of one commit.
type snapshot struct {
	commit, dir string
	files       []cachedFile
	modified    time.Time // of its newest file
}

// A cachedFile is a file in the cache.
type cachedFile struct {
	path string
	// name is its path in the repository, if it has one, and commit its snapshot's, if it is in one.
	name, commit string
	// blob is the hash that it links to, if it links into blobs.
	blob string
	info fs.FileInfo // of the content
}

// snapshots leaves out broken links, and snapshots that have nothing else.
func (d repoDir) snapshots() []snapshot {
	var snapshots []snapshot
	for _, commit := range fileNames(d.join("snapshots")) {
		s := snapshot{commit: commit, dir: d.join("snapshots", commit)}
		for _, name := range fileNamesBelow(s.dir) {
			s.add(name)
		}
		if len(s.files) > 0 {
			snapshots = append(snapshots, s)
		}
	}
	return snapshots
}

func (s *snapshot) add(name string) {
	path := filepath.Join(s.dir, name)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	f := cachedFile{path: path, name: name, commit: s.commit, info: info}
	if target, err := os.Readlink(path); err == nil && filepath.Base(filepath.Dir(target)) == "blobs" {
		f.blob = filepath.Base(target)
	}
	s.files = append(s.files, f)
	if info.ModTime().After(s.modified) {
		s.modified = info.ModTime()
	}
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
