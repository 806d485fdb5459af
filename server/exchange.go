package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	maxBodyBytes = 8 << 20
	// maxObjects bounds the memory of a decoded body, since two bytes can make a struct.
	maxObjects = 100_000
)

// An exchange is one request and its response. No read or write waits on the client for longer than timeout.
type exchange struct {
	request *http.Request
	writer  http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration

	// ctx ends when the client leaves or stops reading.
	ctx    context.Context
	cancel context.CancelFunc

	status    int
	notes     []any // for the log
	streaming bool
	writing   sync.Mutex
}

func newExchange(w http.ResponseWriter, r *http.Request, timeout time.Duration) *exchange {
	x := &exchange{request: r, writer: w, control: http.NewResponseController(w), timeout: timeout, status: http.StatusOK}
	x.ctx, x.cancel = context.WithCancel(r.Context())
	if r.ContentLength != 0 {
		// Deadlines are best effort: a caller's middleware may hide them.
		_ = x.control.SetReadDeadline(time.Now().Add(timeout))
	}
	return x
}

func (x *exchange) expectMethod(method string) error {
	if got := x.request.Method; method == "" || got == method || got == http.MethodHead && method == http.MethodGet {
		return nil
	}
	x.writer.Header().Set("Allow", method)
	return &apiError{status: http.StatusMethodNotAllowed, message: "this route takes " + method}
}

// decode reads the request's JSON body into v. Unknown fields are ignored.
func (x *exchange) decode(v any) error {
	if x.request.ContentLength > maxBodyBytes {
		return tooLarge(maxBodyBytes, "bytes")
	}
	body, err := io.ReadAll(http.MaxBytesReader(x.writer, x.request.Body, maxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(maxBodyBytes, "bytes")
	}
	if err != nil {
		return badRequest("", "reading the request body: %v", err)
	}
	_ = x.control.SetReadDeadline(time.Time{})
	if countObjects(body) > maxObjects {
		return tooLarge(maxObjects, "JSON objects")
	}

	err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := strings.TrimPrefix(mismatch.Field, "generation.") // The path names embedded structs too.
		return badRequest(field, "%s cannot be a JSON %.40s", cmp.Or(field, "the request body"), mismatch.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badRequest("", "the request body is not JSON in UTF-8: %v", err)
	}
	return err
}

func tooLarge(limit int, unit string) error {
	message := fmt.Sprintf("the request body has over %d %s", limit, unit)
	return &apiError{status: http.StatusRequestEntityTooLarge, code: "request_too_large", message: message}
}

func countObjects(body []byte) (count int) {
	inString := false
	for i := 0; i < len(body); i++ {
		switch char := body[i]; {
		case char == '\\':
			i++
		case char == '"':
			inString = !inString
		case char == '{' && !inString:
			count++
		}
	}
	return count
}

// write sends data at once. If the client does not take it, the exchange is cancelled.
func (x *exchange) write(data []byte) {
	x.writing.Lock()
	defer x.writing.Unlock()
	_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
	_, err := x.writer.Write(data)
	if err == nil && x.streaming {
		err = x.control.Flush()
	}
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		x.cancel()
	}
}

// send writes v as the response, or as the next event of a stream.
func (x *exchange) send(v any) error {
	var data bytes.Buffer
	if x.streaming {
		data.WriteString("data: ")
	}
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	if x.streaming {
		data.WriteByte('\n')
	} else {
		x.writer.Header().Set("Content-Type", "application/json")
		x.writer.Header().Set("X-Content-Type-Options", "nosniff")
		x.writer.WriteHeader(x.status)
	}
	x.write(data.Bytes())
	return nil
}

// stream sends the headers of an event stream, and a comment at each interval until stop is called, so that
// clients and proxies wait through the queue and a long prefill.
func (x *exchange) stream(interval time.Duration) (stop func()) {
	header := x.writer.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
	x.streaming = true
	x.write(nil)

	done := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				// No blank line follows: some clients would take it for an empty event, and fail.
				x.write([]byte(": keep-alive\n"))
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		ticking.Wait()
	}
}

func (x *exchange) fail(err error) {
	if errors.Is(err, context.Canceled) {
		x.status = statusClientLeft
		return
	}
	e := classify(err)
	x.status = e.status
	if e.status == http.StatusServiceUnavailable {
		x.writer.Header().Set("Retry-After", "5")
	}
	if e.status == http.StatusUnauthorized {
		x.writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = x.send(e.body()) // Strings always encode.
}
