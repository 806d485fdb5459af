package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var shortNames = map[string]string{
	"bonsai-1.7b":            "prism-ml/Bonsai-1.7B-gguf",
	"bonsai-4b":              "prism-ml/Bonsai-4B-gguf",
	"bonsai-8b":              "prism-ml/Bonsai-8B-gguf",
	"bonsai-27b":             "prism-ml/Bonsai-27B-gguf",
	"ternary-bonsai-1.7b":    "prism-ml/Ternary-Bonsai-1.7B-gguf",
	"ternary-bonsai-4b":      "prism-ml/Ternary-Bonsai-4B-gguf",
	"ternary-bonsai-8b":      "prism-ml/Ternary-Bonsai-8B-gguf",
	"ternary-bonsai-27b":     "prism-ml/Ternary-Bonsai-27B-gguf",
	"ternary-bonsai-2-2b":    "prism-ml/Ternary-Bonsai-2-2B-gguf",
	"ternary-bonsai-2-4b":    "prism-ml/Ternary-Bonsai-2-4B-gguf",
	"ternary-bonsai-2-9b":    "prism-ml/Ternary-Bonsai-2-9B-gguf",
	"ternary-bonsai-2-27b":   "prism-ml/Ternary-Bonsai-2-27B-gguf",
	"ternary-bonsai-2.5-27b": "prism-ml/Ternary-Bonsai-2.5-27B-GGUF",
}

// ShortNames lists the short names of the published Bonsai models.
func ShortNames() []string { return slices.Sorted(maps.Keys(shortNames)) }

// ShortName returns the short name of a repository, or "" if it has none.
func ShortName(repo string) string {
	for name, named := range shortNames {
		if strings.EqualFold(named, repo) {
			return name
		}
	}
	return ""
}

const mainRevision = "main"

// A reference is a parsed name: either a file, or a source and what is wanted of it.
type reference struct {
	file string
	// source is a repository as owner/repo, or the absolute path of a folder.
	source string
	// revision is a branch, tag or commit of a repository. It is empty for the main branch and for a folder.
	revision string
	selector
}

// parseName lets what exists on disk win over a repository of the same name.
// The URLs of endpoint's pages are accepted besides Hugging Face's.
func parseName(name, endpoint string) (reference, error) {
	info, err := os.Stat(name)
	switch {
	case err == nil && !info.IsDir():
		return reference{file: name}, nil
	case err == nil:
		return folderReference(name, "")
	case os.IsPermission(err):
		return reference{}, err
	}
	base, tag := cutTag(name)
	if isDir(base) {
		return folderReference(base, tag)
	}
	ref, err := parseRemoteName(base, endpoint)
	if err != nil {
		return reference{}, fmt.Errorf("%w: %s: %w", ErrNotFound, name, err)
	}
	ref.tag = tag
	return ref, nil
}

func folderReference(path, tag string) (reference, error) {
	dir, err := filepath.Abs(path)
	return reference{source: dir, selector: selector{tag: tag}}, err
}

// cutTag ignores the colons of a drive letter and of a URL's scheme and port.
// The tag "latest", a habit from other tools, is no tag.
func cutTag(name string) (base, tag string) {
	earliest := len(filepath.VolumeName(name))
	if scheme, rest, isURL := strings.Cut(name, "://"); isURL {
		host, _, _ := strings.Cut(rest, "/")
		earliest = len(scheme + "://" + host)
	}
	i := strings.LastIndexByte(name, ':')
	switch {
	case i < earliest:
		return name, ""
	case name[i+1:] == "latest":
		return name[:i], ""
	}
	return name[:i], name[i+1:]
}

// parseRemoteName parses a name, without its tag, that is nothing on disk.
func parseRemoteName(name, endpoint string) (reference, error) {
	if rest, ok := strings.CutPrefix(name, "hf://"); ok {
		return parseHubURI(rest)
	}
	if isWebAddress(name) {
		return parseWebAddress(name, endpoint)
	}
	repo, revision, pinned := strings.Cut(strings.TrimSuffix(name, "/"), "@")
	repo = cmp.Or(shortNames[strings.ToLower(repo)], repo)
	switch {
	case isRepoName(repo) && !isGGUF(name):
		if !pinned {
			revision = mainRevision
		}
		return repoReference(repo, revision, "")
	case isGGUF(name) || strings.ContainsAny(name, `/\`):
		return reference{}, errors.New("no such file or folder")
	}
	names := strings.Join(ShortNames(), ", ")
	return reference{}, fmt.Errorf("it is not a file, an owner/repo or a short name (%s)", names)
}

// repoReference checks the pieces of a name, each of which becomes part of a path in the cache.
func repoReference(repo, revision, path string) (reference, error) {
	switch {
	case !isRepoName(repo):
		return reference{}, fmt.Errorf("%.200q is not a repository's name, such as owner/repo", repo)
	case !isRevisionName(revision):
		return reference{}, fmt.Errorf("%.200q is not a branch, tag or commit", revision)
	case path != "" && !fs.ValidPath(path):
		return reference{}, fmt.Errorf("%.200q is not a path in a repository", path)
	}
	if revision == mainRevision {
		revision = ""
	}
	if hash := strings.ToLower(revision); isHash(hash) {
		revision = hash
	}
	return reference{source: repo, revision: revision, selector: selector{path: path}}, nil
}

var repoPattern = regexp.MustCompile(`^\w[\w.-]{0,95}/\w[\w.-]{0,95}$`)

func isRepoName(name string) bool {
	// The hub allows neither pair in a name, and the cache's folder names use "--" for the slash.
	return repoPattern.MatchString(name) && !strings.Contains(name, "--") && !strings.Contains(name, "..")
}

// isRevisionName keeps to what git allows in a name and the cache can hold.
func isRevisionName(name string) bool {
	const maxBytes = 200
	if len(name) > maxBytes || name == "." || !fs.ValidPath(name) {
		return false
	}
	return !strings.ContainsAny(name, ` \:?*[~^`) && !strings.ContainsFunc(name, unicode.IsControl)
}

var hashPattern = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)

// isHash reports whether text is a whole SHA-1 or SHA-256, as commits and blobs are named.
func isHash(text string) bool { return hashPattern.MatchString(text) }
