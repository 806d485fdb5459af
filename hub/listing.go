package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"prism/internal/convert"
)

const (
	listingTimeout  = 20 * time.Second
	maxListingBytes = 16 << 20 // of one page
	maxListingPages = 100
	// maxSettingsBytes spares the download of a file that the converter would refuse.
	maxSettingsBytes = 64 << 20
)

// A listing is the files of a repository at one commit.
type listing struct {
	*client
	// revision is the branch, tag or commit that was asked for.
	revision, commit string
	files            map[string]remoteFile
}

// A remoteFile is an entry of a repository's tree.
type remoteFile struct {
	Type string `json:"type"`
	Name string `json:"path"`
	Size int64  `json:"size"`
	// Hash is the SHA-256 of a file in large-file storage, else its git object id.
	Hash string `json:"oid"`
	LFS  struct {
		Hash string `json:"oid"`
	} `json:"lfs"`
}

// list asks the hub for the files that the store's revision has now.
func (s *store) list(ctx context.Context) (*listing, error) { return s.listAt(ctx, s.refName()) }

func (s *store) listAt(ctx context.Context, revision string) (*listing, error) {
	c, err := s.newClient()
	if err != nil {
		return nil, err
	}
	commit, err := c.commitOf(ctx, revision)
	if err != nil {
		return nil, err
	}
	l := &listing{client: c, revision: revision, commit: commit, files: map[string]remoteFile{}}
	query := "?recursive=true"
	for range maxListingPages {
		var page []remoteFile
		query, err = c.getJSON(ctx, c.apiAddress("tree", commit)+query, &page)
		if err != nil {
			return nil, err
		}
		l.add(page)
		if query == "" {
			return l, nil
		}
	}
	return nil, fmt.Errorf("the list of files in %s is over the limit of %d pages", c.repo, maxListingPages)
}

func (c *client) apiAddress(route, revision string) string {
	return c.endpoint.JoinPath("api", "models", c.repo, route, url.PathEscape(revision)).String()
}

// commitOf returns the commit that a branch, tag or shortened commit stands for.
func (c *client) commitOf(ctx context.Context, revision string) (string, error) {
	var answer struct{ SHA string }
	_, err := c.getJSON(ctx, c.apiAddress("revision", revision), &answer)
	var refused *statusError
	switch {
	case errors.As(err, &refused) && refused.code == noRevisionCode:
		return "", fmt.Errorf("%w: %s has no branch, tag or commit %q", ErrNotFound, c.repo, revision)
	case err != nil:
		return "", err
	case !isHash(answer.SHA), isHash(revision) && answer.SHA != revision:
		return "", fmt.Errorf("%s gave the wrong commit %.80q for %s@%s",
			c.endpoint.Host, answer.SHA, c.repo, revision)
	}
	return answer.SHA, nil
}

// getJSON also returns the query for the answer's next page, if it has one. It waits out rate limits but
// retries nothing else, so that without a network the cache is tried at once.
func (c *client) getJSON(ctx context.Context, address string, into any) (next string, err error) {
	err = c.retry(ctx, isRateLimit, func() (bool, error) {
		next, err = c.getJSONOnce(ctx, address, into)
		return false, err
	})
	return next, err
}

// nextPattern takes only the query from a Link header, so that a page cannot send prism to another host.
var nextPattern = regexp.MustCompile(`<[^>?]*(\?[^>]*)>;\s*rel="next"`)

func (c *client) getJSONOnce(ctx context.Context, address string, into any) (next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	response, err := c.get(ctx, address, "")
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if err := json.NewDecoder(io.LimitReader(response.Body, maxListingBytes)).Decode(into); err != nil {
		return "", fmt.Errorf("%s did not answer as a model hub does: %w", c.endpoint.Host, err)
	}
	if match := nextPattern.FindStringSubmatch(response.Header.Get("Link")); match != nil {
		return match[1], nil
	}
	return "", nil
}

// add leaves out files whose names could reach outside a snapshot's folder.
func (l *listing) add(page []remoteFile) {
	for _, f := range page {
		_, err := filepath.Localize(f.Name)
		if err != nil || strings.Contains(f.Name, `\`) || f.Type != "file" || f.Size < 0 {
			continue
		}
		f.Hash = cmp.Or(f.LFS.Hash, f.Hash)
		l.files[f.Name] = f
	}
}

func (l *listing) names() []string { return slices.Sorted(maps.Keys(l.files)) }

// file returns an entry whose hash is fit to be a file name.
func (l *listing) file(name string) (remoteFile, error) {
	f, ok := l.files[name]
	switch {
	case !ok:
		return f, fmt.Errorf("%s lacks the file %.200q", l.repo, name)
	case strings.HasPrefix(f.Hash, "*"): // The hub masks hashes from those without access.
		return f, l.gatedError()
	case !isHash(f.Hash):
		return f, fmt.Errorf("%s gave the invalid hash %.80q for %s", l.endpoint.Host, f.Hash, name)
	case f.Size > maxSettingsBytes && slices.Contains(convert.SettingsFiles(), name):
		return f, fmt.Errorf("%s of %s is over the limit of %d MiB", name, l.repo, maxSettingsBytes>>20)
	}
	return f, nil
}

func (l *listing) address(f remoteFile) string {
	escapedName := (&url.URL{Path: f.Name}).EscapedPath()
	return l.endpoint.JoinPath(l.repo, "resolve", l.commit, escapedName).String()
}
