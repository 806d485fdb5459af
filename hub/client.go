package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// A client talks to the hub about one repository.
type client struct {
	Options
	endpoint *url.URL
	repo     string
	credential
	// tokenRefused says that the token is invalid or has expired. It is then no longer sent.
	tokenRefused bool
}

func (s *store) newClient() (*client, error) {
	if s.Offline {
		return nil, fmt.Errorf("%s is needed from the hub, but %w (HF_HUB_OFFLINE)", s.name(), ErrOffline)
	}
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "https" && endpoint.Scheme != "http") {
		return nil, errors.New("the hub's address (HF_ENDPOINT) must be a URL such as https://huggingface.co")
	}
	c := &client{Options: s.Options, endpoint: endpoint, repo: s.source, credential: s.credential()}
	// Such a token cannot be put in a header, and every request would fail.
	c.tokenRefused = strings.ContainsFunc(c.token, func(r rune) bool { return r < ' ' || r > '~' })
	return c, nil
}

// A tokenTransport adds the token hop by hop, because net/http would forward it to subdomains and other ports
// on a redirect.
type tokenTransport struct {
	next     http.RoundTripper
	endpoint *url.URL
	token    string
	// sent says whether the latest hop carried the token.
	sent bool
}

func (t *tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.sent = t.token != "" && request.URL.Scheme == t.endpoint.Scheme && request.URL.Host == t.endpoint.Host
	if t.sent {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	return t.next.RoundTrip(request)
}

// get returns a successful response. byteRange is empty or such as "100-"; the server may ignore it.
func (c *client) get(ctx context.Context, address, byteRange string) (*http.Response, error) {
	transport := &tokenTransport{next: c.Transport, endpoint: c.endpoint}
	if !c.tokenRefused {
		transport.token = c.token
	}
	response, err := c.send(ctx, transport, address, byteRange)
	// The hub refuses a bad token even where none is needed.
	var refused *statusError
	if !errors.As(err, &refused) || !transport.sent || !refused.isDenial() {
		return response, err
	}
	transport.token = ""
	response, err = c.send(ctx, transport, address, byteRange)
	if refused.status != http.StatusUnauthorized || refused.code == gatedCode {
		return response, err // The token itself may be good, and may serve for other files.
	}
	c.tokenRefused = true
	if err == nil {
		c.Notice(c.tokenAdvice() + "; going on without it")
	}
	return response, err
}

// send makes one request, and follows redirects.
func (c *client) send(
	ctx context.Context, transport http.RoundTripper, address, byteRange string,
) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "prism")
	if byteRange != "" {
		request.Header.Set("Range", "bytes="+byteRange)
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		cause := errors.Unwrap(err) // This drops the URL, which may be a signed one.
		return nil, temporary{fmt.Errorf("cannot reach %s for %s: %w", c.endpoint.Host, c.repo, cause)}
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, nil
	}
	_ = response.Body.Close()
	refused := &statusError{client: c, status: response.StatusCode, code: response.Header.Get("X-Error-Code")}
	return nil, classify(refused, response.Header)
}

// The values of X-Error-Code that change what to tell the user.
const (
	gatedCode      = "GatedRepo"
	noRevisionCode = "RevisionNotFound"
)

// A statusError is an answer other than success.
type statusError struct {
	client *client
	status int
	code   string // the header X-Error-Code
}

func (e *statusError) isDenial() bool {
	return e.status == http.StatusUnauthorized || e.status == http.StatusForbidden
}

// Unwrap counts a denial as not found: the hub does not tell a private repository from an absent one.
func (e *statusError) Unwrap() error {
	if e.isDenial() || e.status == http.StatusNotFound {
		return ErrNotFound
	}
	return nil
}

func (e *statusError) Error() string {
	c := e.client
	answer := fmt.Sprintf("%s answered %d %s for %s",
		c.endpoint.Host, e.status, http.StatusText(e.status), c.repo)
	switch {
	case e.code == gatedCode:
		return c.gatedError().Error()
	case e.Unwrap() != nil:
		return fmt.Sprintf("%v: %s; check the name; if it is private, %s",
			ErrNotFound, answer, c.tokenAdvice())
	}
	return answer
}

func (c *client) gatedError() error {
	return fmt.Errorf("%w: %s is gated; accept its terms on %s; %s",
		ErrNotFound, c.repo, c.endpoint.Host, c.tokenAdvice())
}

// tokenAdvice says what about the token may stand in the way.
func (c *client) tokenAdvice() string {
	switch {
	case c.tokenRefused:
		return fmt.Sprintf("the token in %s is invalid or has expired (`hf auth login` saves a new one)",
			c.origin)
	case c.token != "":
		return fmt.Sprintf("the token in %s needs access to it", c.origin)
	case c.origin == noImplicitToken:
		return "unset " + noImplicitToken + " to send a token"
	}
	return "set HF_TOKEN"
}
