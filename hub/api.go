package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	requestTimeout  = 20 * time.Second
	maxListingBytes = 16 << 20
	maxListingPages = 100
)

// A client talks to the hub about one repository.
type client struct {
	endpoint  *url.URL
	repo      string
	token     string
	transport http.RoundTripper
}

func (s *store) newClient() (*client, error) {
	if s.Offline {
		return nil, fmt.Errorf("%s is needed from the hub, but %w (HF_HUB_OFFLINE)", s.source, ErrOffline)
	}
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "https" && endpoint.Scheme != "http") {
		return nil, errors.New("the hub's address (HF_ENDPOINT) must be a URL such as https://huggingface.co")
	}
	token := cmp.Or(s.Token, os.Getenv("HF_TOKEN"))
	if token == "" {
		saved, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(s.Home, "token")))
		token = strings.TrimPrefix(string(saved), "\ufeff")
	}
	return &client{endpoint, s.source, strings.TrimSpace(token), s.Transport}, nil
}

// RoundTrip adds the token hop by hop, because net/http would forward it to subdomains and other ports on a redirect.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.token != "" && request.URL.Scheme == c.endpoint.Scheme && request.URL.Host == c.endpoint.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return c.transport.RoundTrip(request)
}

// A temporary error is one that another attempt may not meet.
type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

// get returns a successful response for the bytes from offset on. The server may send all of them instead.
func (c *client) get(ctx context.Context, address string, offset int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "prism")
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := (&http.Client{Transport: c}).Do(request)
	if err != nil { // Unwrapping drops the URL, which may be a signed one.
		return nil, temporary{fmt.Errorf("cannot reach %s for %s: %w", c.endpoint.Host, c.repo, errors.Unwrap(err))}
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		_ = response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

func (c *client) refusal(response *http.Response) error {
	answer := fmt.Sprintf("%s answered %d %s", c.endpoint.Host, response.StatusCode, http.StatusText(response.StatusCode))
	switch status := response.StatusCode; {
	case response.Header.Get("X-Error-Code") == "GatedRepo":
		return c.gated()
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound:
		return fmt.Errorf("%w: %s for %s; check the name, and HF_TOKEN if it is private", ErrNotFound, answer, c.repo)
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return temporary{fmt.Errorf("%s for %s; try again later", answer, c.repo)}
	}
	return fmt.Errorf("%s for %s", answer, c.repo)
}

func (c *client) gated() error {
	return fmt.Errorf("%w: %s is gated; accept its terms on %s and set HF_TOKEN", ErrNotFound, c.repo, c.endpoint.Host)
}

var nextPattern = regexp.MustCompile(`<[^>?]*(\?[^>]*)>;\s*rel="next"`)

// getJSON also returns the query for the answer's next page, if it has one.
func (c *client) getJSON(ctx context.Context, address string, into any) (next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.get(ctx, address, 0)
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

// A listing is a repository's main branch at one moment.
type listing struct {
	*client
	commit string
	files  map[string]remoteFile
}

var hashPattern = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)

// list leaves out files whose names could reach outside a snapshot's folder.
func (s *store) list(ctx context.Context) (*listing, error) {
	c, err := s.newClient()
	if err != nil {
		return nil, err
	}
	var revision struct{ SHA string }
	api := c.endpoint.JoinPath("api", "models", c.repo)
	if _, err := c.getJSON(ctx, api.JoinPath("revision", "main").String(), &revision); err != nil {
		return nil, err
	}
	if !hashPattern.MatchString(revision.SHA) {
		return nil, fmt.Errorf("%s gave the invalid commit %.80q for %s", c.endpoint.Host, revision.SHA, c.repo)
	}
	l := &listing{c, revision.SHA, map[string]remoteFile{}}
	query := "?recursive=true"
	for range maxListingPages {
		var page []remoteFile
		if query, err = c.getJSON(ctx, api.JoinPath("tree", l.commit).String()+query, &page); err != nil {
			return nil, err
		}
		for _, f := range page {
			if _, err := filepath.Localize(f.Name); err == nil && f.Type == "file" && f.Size >= 0 && !strings.Contains(f.Name, `\`) {
				f.Hash = cmp.Or(f.LFS.Hash, f.Hash)
				l.files[f.Name] = f
			}
		}
		if query == "" {
			return l, nil
		}
	}
	return nil, fmt.Errorf("the list of files in %s is over the limit of %d pages", c.repo, maxListingPages)
}

func (l *listing) names() []string { return slices.Sorted(maps.Keys(l.files)) }

// file returns an entry whose hash is fit to be a file name.
func (l *listing) file(name string) (remoteFile, error) {
	f, ok := l.files[name]
	switch {
	case !ok:
		return f, fmt.Errorf("%s lacks the file %.80q", l.repo, name)
	case strings.HasPrefix(f.Hash, "*"): // The hub masks hashes from those without access.
		return f, l.gated()
	case !hashPattern.MatchString(f.Hash):
		return f, fmt.Errorf("%s gave the invalid hash %.80q for %s", l.endpoint.Host, f.Hash, name)
	}
	return f, nil
}

func (l *listing) address(f remoteFile) string {
	return l.endpoint.JoinPath(l.repo, "resolve", l.commit, (&url.URL{Path: f.Name}).EscapedPath()).String()
}
