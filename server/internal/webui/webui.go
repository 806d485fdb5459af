// Package webui is the chat page: its files, and the Markdown renderer that it calls. The page is a client of
// the server's public routes, and keeps its conversations in the browser.
package webui

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed page
var files embed.FS

// policy lets the page run its own scripts and talk to its own server, and nothing else. So even markup that
// slipped through could neither run nor fetch anything. Images are data that the user attached.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// The system's own table is not asked, because Windows often has a wrong type for scripts.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Index is the name of the page itself.
const Index = "index.html"

// File returns one of the page's files and sets the headers that go with it, or returns false.
func File(name string, header http.Header) ([]byte, bool) {
	content, err := fs.ReadFile(files, "page/"+name)
	if err != nil {
		return nil, false
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// The files are small, and must all come from one release.
	header.Set("Cache-Control", "no-cache")
	return content, true
}
