package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const healthPath = "/health"

var sameOrigin = http.NewCrossOriginProtection()

// authorize keeps out other origins' web pages and, by a key or by their address, other machines.
func (s *Server) authorize(r *http.Request) error {
	switch {
	case sameOrigin.Check(r) != nil:
		return forbidden("requests from another origin's web page are refused")
	case len(s.options.APIKeys) > 0:
		if r.URL.Path != healthPath && !slices.ContainsFunc(s.options.APIKeys, func(key string) bool { return hasKey(r, key) }) {
			return &apiError{status: http.StatusUnauthorized, code: "invalid_api_key", message: "send the server's API key as a bearer token"}
		}
	case !isLoopback(r.RemoteAddr):
		return forbidden("without an API key the server answers its own machine only")
	case !isLoopback(r.Host):
		// A web page whose name has been pointed at 127.0.0.1 is same-origin, but still sends that name.
		return forbidden("without an API key the server must be addressed as localhost or by a loopback address")
	}
	return nil
}

func forbidden(message string) error {
	return &apiError{status: http.StatusForbidden, code: "forbidden", message: message}
}

func hasKey(r *http.Request, key string) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Digests have one length, so the comparison does not give away the key's.
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(key))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
