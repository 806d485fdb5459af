package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"

	"prism/internal/jsonvalue"
)

const (
	// MaxBodyBytes limits a request's body.
	MaxBodyBytes = 8 << 20
	// MaxObjects bounds the memory of a decoded body, since two bytes can make a struct.
	MaxObjects = 100_000
)

// ReadBody returns a request's JSON, once it is known to be within the limits and to hold only text that
// encoding/json will not alter.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBodyBytes {
		return nil, tooLarge(MaxBodyBytes, "bytes")
	}
	var buffer bytes.Buffer
	buffer.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
	_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge(MaxBodyBytes, "bytes")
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
	if countObjects(body) > MaxObjects {
		return nil, tooLarge(MaxObjects, "JSON objects")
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

func countObjects(body []byte) int {
	count := 0
	inString := false
	for i := 0; i < len(body); i++ {
		switch char := body[i]; {
		case char == '\\':
			i++ // What is escaped neither ends a string nor opens an object.
		case char == '"':
			inString = !inString
		case char == '{' && !inString:
			count++
		}
	}
	return count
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
