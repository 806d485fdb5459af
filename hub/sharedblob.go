package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A sharedBlob is content that Hugging Face's client keeps once for all repositories. Beside their folders:
//
//	blobs/.huggingface-shared-blobs  the store's version
//	blobs/HA/HASH                    the content, which the repositories' own blobs are links to
//	blobs/HA/HASH.refs               its manifest: a line REPO/blobs/NAME for each link that was ever made
//	blobs/HA/HASH.lock               held while a link is made or the content is deleted
//
// prism adds nothing to the store, and deletes by that client's rule: in any doubt, the content stays.
type sharedBlob struct {
	root string // the folder of the repositories
	path string
}

const (
	sharedStoreMarker  = ".huggingface-shared-blobs"
	sharedStoreVersion = "1"
)

var sharedHashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// findSharedBlob returns the shared content that a repository's blob links to, if the store's version is
// known.
func findSharedBlob(root, link string) (sharedBlob, bool) {
	target, err := linkTarget(link)
	hash := filepath.Base(target)
	if err != nil || !sharedHashPattern.MatchString(hash) {
		return sharedBlob{}, false
	}
	dir := filepath.Join(root, "blobs")
	if target != filepath.Join(dir, hash[:2], hash) || !isRegular(target) {
		return sharedBlob{}, false
	}
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return sharedBlob{}, false
	}
	version, ok := readLines(filepath.Join(dir, sharedStoreMarker))
	return sharedBlob{root: root, path: target}, ok && slices.Equal(version, []string{sharedStoreVersion})
}

func (b sharedBlob) lockPath() string { return b.path + ".lock" }

func (b sharedBlob) manifestPath() string { return b.path + ".refs" }

// release deletes a link to the content, and the content too if no other link is left.
// It needs the blob's lock, and returns the bytes freed.
func (b sharedBlob) release(link string) (int64, error) {
	if err := os.Remove(link); err != nil {
		return 0, err
	}
	// The manifest keeps the dead line. Readers check each line against the disk.
	if b.mayBeInUse() {
		return 0, nil
	}
	info, err := os.Lstat(b.path)
	if err != nil {
		return 0, err
	}
	if err := os.Remove(b.path); err != nil {
		return 0, err
	}
	return info.Size(), os.Remove(b.manifestPath())
}

func (b sharedBlob) mayBeInUse() bool {
	listed, ok := readLines(b.manifestPath())
	if !ok {
		return true
	}
	// A repository's folder that was copied or renamed has links that the manifest does not know.
	found, _ := fs.Glob(os.DirFS(b.root), "*--*/blobs/*")
	for _, name := range slices.Concat(listed, found) {
		if !filepath.IsLocal(name) {
			continue
		}
		target, err := linkTarget(filepath.Join(b.root, name))
		if target == b.path || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
			return true
		}
	}
	return false
}

// linkTarget returns the absolute path that a link names, or nothing if the file is no link.
func linkTarget(link string) (string, error) {
	info, err := os.Lstat(link)
	if err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return "", err
	}
	target, err := os.Readlink(link)
	if err != nil || filepath.IsAbs(target) {
		return filepath.Clean(target), err
	}
	return filepath.Join(filepath.Dir(link), target), nil
}

// readLines reads a regular file whose lines hold no spaces.
func readLines(path string) ([]string, bool) {
	if !isRegular(path) {
		return nil, false
	}
	text, err := os.ReadFile(path)
	return strings.Fields(string(text)), err == nil && utf8.Valid(text)
}
