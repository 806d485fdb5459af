package server

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// preflightSeconds is how long a browser may remember that its page is let in.
const preflightSeconds = "600"

// parseOrigins returns origins as a browser sends them: in lower case, with no default port and no path.
func parseOrigins(typed []string) ([]string, error) {
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	var origins []string
	for _, text := range typed {
		u, err := url.Parse(strings.ToLower(strings.TrimSpace(text)))
		if err != nil || u.Scheme == "" || u.Host == "" || strings.Contains(u.Host, "*") ||
			u.Path != "" && u.Path != "/" {
			return nil, fmt.Errorf(
				"the origin %q must be one scheme and host, such as http://localhost:3000",
				text,
			)
		}
		origins = append(origins, u.Scheme+"://"+strings.TrimSuffix(u.Host, defaultPorts[u.Scheme]))
	}
	return origins, nil
}

func (s *Server) allowsOrigin(r *http.Request) bool {
	return slices.Contains(s.origins, r.Header.Get("Origin"))
}

// shareAcrossOrigins lets a page of an allowed origin read the response. If the request is a browser's
// preflight, which never has the key, this answers it.
func (s *Server) shareAcrossOrigins(x *exchange) (answered bool) {
	header := x.response.Header()
	if len(s.origins) > 0 {
		header.Add("Vary", "Origin")
	}
	if !s.allowsOrigin(x.request) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", x.request.Header.Get("Origin"))
	header.Set("Access-Control-Expose-Headers", "Retry-After")
	if x.request.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	// Client libraries add headers of their own, and differ in which.
	header.Set("Access-Control-Allow-Headers", x.request.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Allow-Private-Network", "true")
	header.Set("Access-Control-Max-Age", preflightSeconds)
	return true
}
