package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"prism/server/internal/wire"
)

var sameOrigin = http.NewCrossOriginProtection()

// digestKeys returns the clients that the keys stand for. Digests have one length, so comparing them does not
// give away a key's. The zero digest stands for every client of a server without keys.
func digestKeys(keys []string) []wire.Client {
	var digests []wire.Client
	for _, key := range keys {
		if key != "" {
			digests = append(digests, sha256.Sum256([]byte(key)))
		}
	}
	return digests
}

// authorize keeps out other origins' web pages and, by a key or by their address, other machines. It returns
// the key that the request came with.
func (s *Server) authorize(r *http.Request, keyless bool) (wire.Client, error) {
	switch {
	case sameOrigin.Check(r) != nil && !s.allowsOrigin(r):
		return wire.Client{}, forbidden(
			"requests from another origin's web page are refused; see --allow-origin",
		)
	case len(s.keys) == 0:
		return wire.Client{}, checkLocal(r)
	case keyless:
		return wire.Client{}, nil
	}
	return s.matchKey(r)
}

func (s *Server) matchKey(r *http.Request) (wire.Client, error) {
	tokens := []string{r.Header.Get("X-Api-Key")} // as Anthropic's clients send it
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		tokens = slices.Insert(tokens, 0, token)
	}
	for _, sent := range digestKeys(tokens) {
		for _, key := range s.keys {
			if subtle.ConstantTimeCompare(sent[:], key[:]) == 1 {
				return key, nil
			}
		}
	}
	return wire.Client{}, &wire.Error{
		Status:  http.StatusUnauthorized,
		Code:    "invalid_api_key",
		Message: "send the server's API key as a bearer token, or as x-api-key",
	}
}

func checkLocal(r *http.Request) error {
	if !isLoopback(r.RemoteAddr) {
		return forbidden("without an API key the server answers its own machine only")
	}
	// A web page whose name has been pointed at 127.0.0.1 is same-origin, but still sends that name.
	if !isLoopback(r.Host) {
		return forbidden("without an API key the server must be addressed as localhost " +
			"or by a loopback address")
	}
	return nil
}

func forbidden(message string) error {
	return &wire.Error{Status: http.StatusForbidden, Code: "forbidden", Message: message}
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
