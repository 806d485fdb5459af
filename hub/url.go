package hub

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// This file parses the two forms of a name that can point into a repository:
//
//	hf://[models/]OWNER/REPO[@REVISION][/PATH]
//	https://huggingface.co/OWNER/REPO[/ROUTE/REVISION[/PATH]]

var (
	hubHosts = []string{"huggingface.co", "www.huggingface.co", "hf.co"}
	// fileRoutes are the pages of a repository that show a file or folder.
	fileRoutes = []string{"blob", "resolve", "raw", "blame", "tree"}
	// otherSections are the hub's first path elements that are no model's owner.
	otherSections = []string{"datasets", "spaces", "kernels", "buckets", "collections", "papers", "docs"}
)

// parseHubURI parses what follows hf://. Only the revision is percent-encoded there.
func parseHubURI(text string) (reference, error) {
	repo, rest, err := cutRepo(pathElements(text))
	if err != nil {
		return reference{}, err
	}
	repo, revision, pinned := strings.Cut(repo, "@")
	if !pinned {
		return repoReference(repo, mainRevision, strings.Join(rest, "/"))
	}
	revision, err = url.PathUnescape(revision)
	if err != nil {
		return reference{}, err
	}
	revision, path := cutRevision(append([]string{revision}, rest...))
	return repoReference(repo, revision, path)
}

// isWebAddress accepts Hugging Face's own addresses without their scheme too.
func isWebAddress(name string) bool {
	host, _, _ := strings.Cut(strings.ToLower(name), "/")
	return strings.Contains(name, "://") || slices.Contains(hubHosts, host)
}

// parseWebAddress parses the URL of a repository, folder or file. The files still come from the endpoint.
func parseWebAddress(text, endpoint string) (reference, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	address, err := url.Parse(text)
	if err != nil {
		return reference{}, errors.Unwrap(err) // The caller quotes the name.
	}
	elements, err := pageElements(address, endpoint)
	if err != nil {
		return reference{}, err
	}
	repo, rest, err := cutRepo(elements)
	if err != nil {
		return reference{}, err
	}
	if len(rest) > 0 && !slices.Contains(fileRoutes, rest[0]) {
		return reference{}, errors.New("it is not the page of a repository, folder or file")
	}
	repo, revision, pinned := strings.Cut(repo, "@")
	if !pinned {
		revision = mainRevision
	}
	var path string
	if len(rest) > 1 {
		revision, path = cutRevision(rest[1:])
	}
	// The hub's pages add this parameter when a quantization is clicked.
	if shown := address.Query().Get("show_file_info"); shown != "" {
		path = shown
	}
	return repoReference(repo, revision, path)
}

// pageElements returns the decoded elements of a page's path, below the root of the hub that has it.
func pageElements(address *url.URL, endpoint string) ([]string, error) {
	path := address.EscapedPath()
	mirror, err := url.Parse(endpoint)
	switch {
	case err == nil && mirror.Host != "" && strings.EqualFold(address.Host, mirror.Host):
		path = strings.TrimPrefix(path, strings.TrimSuffix(mirror.EscapedPath(), "/")+"/")
	case !slices.Contains(hubHosts, strings.ToLower(address.Host)):
		return nil, errors.New("it is not an address of Hugging Face or of HF_ENDPOINT; " +
			"download the file and give its path")
	}
	// Decoding comes after splitting, since a revision's slashes are encoded.
	elements := pathElements(path)
	for i := range elements {
		elements[i], _ = url.PathUnescape(elements[i]) // EscapedPath is always a valid encoding.
	}
	return elements, nil
}

func pathElements(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// cutRepo takes OWNER/REPO from the front of a path.
func cutRepo(elements []string) (repo string, rest []string, err error) {
	if len(elements) > 2 && elements[0] == "models" {
		elements = elements[1:]
	}
	switch {
	case len(elements) > 0 && slices.Contains(otherSections, elements[0]):
		return "", nil, fmt.Errorf("it is among the hub's %s, not its models", elements[0])
	case len(elements) < 2:
		return "", nil, errors.New("it names no owner/repo")
	}
	return elements[0] + "/" + elements[1], elements[2:], nil
}

// cutRevision splits REVISION/PATH. Only refs/pr/N and refs/convert/NAME span several elements.
func cutRevision(elements []string) (revision, path string) {
	n := 1
	if len(elements) >= 3 && elements[0] == "refs" && (elements[1] == "pr" || elements[1] == "convert") {
		n = 3
	}
	return strings.Join(elements[:n], "/"), strings.Join(elements[n:], "/")
}
