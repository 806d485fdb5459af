package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"prism/internal/jsonvalue"
)

const (
	// MaxBodyBytes limits a body that may hold images. It has room for ten photos from a phone.
	MaxBodyBytes = 64 << 20
	// MaxTextBytes limits all of a body that is not an image. Text takes many times its size to process.
	MaxTextBytes = 8 << 20
	// MaxObjects bounds the memory of a decoded body, since two bytes can make a struct.
	MaxObjects = 100_000
)

// ReadBody returns a request's JSON, once it is known to be within the limits and to hold only text that
// encoding/json will not alter.
func ReadBody(w http.ResponseWriter, r *http.Request, takesImages bool) ([]byte, error) {
	limit := MaxTextBytes
	if takesImages {
		limit = MaxBodyBytes
	}
	if r.ContentLength > int64(limit) {
		return nil, tooLarge(limit, "bytes")
	}
	var buffer bytes.Buffer
	buffer.Grow(int(min(max(r.ContentLength, 0), MaxTextBytes)) + bytes.MinRead)
	_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, int64(limit)))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge(limit, "bytes")
	}
	if err != nil {
		return nil, BadRequest("", "reading the request body: %v", err)
	}
	// net/http now reads only to notice a client that leaves, and a deadline there would end the request.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})

	body := bytes.TrimPrefix(buffer.Bytes(), []byte("\ufeff"))
	if err := jsonvalue.CheckText(body); err != nil {
		return nil, BadRequest("", "the request body: %v", err)
	}
	switch objects, imageBytes := survey(body); {
	case objects > MaxObjects:
		return nil, tooLarge(MaxObjects, "JSON objects")
	case len(body)-imageBytes > MaxTextBytes:
		return nil, tooLarge(MaxTextBytes, "bytes besides its images")
	}
	return body, nil
}

func tooLarge(limit int, unit string) error {
	return &Error{
		Status:  http.StatusRequestEntityTooLarge,
		Code:    "request_too_large",
		Message: fmt.Sprintf("the request body has over %d %s", limit, unit),
	}
}

// survey counts a body's objects, and the bytes of its strings that begin as an inline image does.
func survey(body []byte) (objects, imageBytes int) {
	opened := -1 // where the string that is being read begins
	for i := 0; i < len(body); i++ {
		switch char := body[i]; {
		case char == '\\':
			i++ // What is escaped neither ends a string nor opens an object.
		case char == '"' && opened < 0:
			opened = i + 1
		case char == '"':
			if looksLikeImage(body[opened:i]) {
				imageBytes += i - opened
			}
			opened = -1
		case char == '{' && opened < 0:
			objects++
		}
	}
	return objects, imageBytes
}

// imageStarts is how a data: URL begins, and the base64 of a PNG, JPEG, WebP or GIF file.
var imageStarts = []string{"data:", "iVBOR", "/9j/", `\/9j\/`, "UklGR", "R0lGOD"}

func looksLikeImage(text []byte) bool {
	begins := func(start string) bool { return bytes.HasPrefix(text, []byte(start)) }
	return slices.ContainsFunc(imageStarts, begins) && !bytes.ContainsRune(text, ' ')
}

// Unmarshal is json.Unmarshal with errors that are fit for the client.
func Unmarshal(body []byte, v any) error {
	err := json.Unmarshal(body, v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := fieldAsSent(mismatch.Field)
		subject := cmp.Or(field, "the request body")
		return BadRequest(field, "%s cannot be a JSON %.40s", subject, mismatch.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return BadRequest("", "the request body is not JSON: %v", err)
	}
	return err
}

// fieldAsSent drops the names of embedded structs, which encoding/json puts in a field's path. They alone
// have capitals.
func fieldAsSent(path string) string {
	var sent []string
	for name := range strings.SplitSeq(path, ".") {
		if !strings.ContainsFunc(name, unicode.IsUpper) {
			sent = append(sent, name)
		}
	}
	return strings.Join(sent, ".")
}
