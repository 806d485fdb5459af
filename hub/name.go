package hub

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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

// A reference is a parsed name: either a file, or a source with an optional tag.
type reference struct {
	file string
	// source is a repository as owner/repo, or the absolute path of a folder.
	source, tag string
}

var repoPattern = regexp.MustCompile(`^(?:(?:https://)?(?:hf|huggingface)\.co/)?(\w[\w.-]{0,95}/\w[\w.-]{0,95})/?$`)

// parseName lets what exists on disk win over a repository of the same name.
func parseName(name string) (reference, error) {
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		return reference{file: name}, nil
	} else if os.IsPermission(err) {
		return reference{}, err
	}
	base, tag := name, ""
	if !isDir(name) {
		base, tag = cutTag(name)
	}
	if isDir(base) {
		dir, err := filepath.Abs(base)
		return reference{source: dir, tag: tag}, err
	}
	if repo, ok := parseRepo(base); ok {
		return reference{source: repo, tag: tag}, nil
	}
	if isGGUF(base) || strings.ContainsAny(base, `/\`) {
		return reference{}, fmt.Errorf("%w: %s: no such file or folder", ErrNotFound, name)
	}
	return reference{}, fmt.Errorf("%w: %q is not a file, an owner/repo or a short name (%s)", ErrNotFound, name, strings.Join(ShortNames(), ", "))
}

// cutTag ignores the colon of a drive letter or URL scheme. The tag "latest", a habit from other tools, is no tag.
func cutTag(name string) (base, tag string) {
	i := strings.LastIndexByte(name, ':')
	if i < len(filepath.VolumeName(name)) || strings.HasPrefix(name[i:], "://") {
		return name, ""
	}
	if name[i+1:] == "latest" {
		return name[:i], ""
	}
	return name[:i], name[i+1:]
}

func parseRepo(name string) (string, bool) {
	if repo, ok := shortNames[strings.ToLower(name)]; ok {
		return repo, true
	}
	match := repoPattern.FindStringSubmatch(name)
	// The hub allows neither pair in a name, and the cache's folder names use "--" for the slash.
	if match == nil || isGGUF(name) || strings.Contains(name, "--") || strings.Contains(name, "..") {
		return "", false
	}
	return match[1], true
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
