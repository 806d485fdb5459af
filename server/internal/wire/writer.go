package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// retrySeconds is how long a client is told to wait after a 503.
const retrySeconds = "5"

// A Writer sends one response: a JSON value, or a stream of server-sent events. It is not safe for
// concurrent use.
type Writer struct {
	response http.ResponseWriter
	control  *http.ResponseController
	timeout  time.Duration
	abandon  func()

	status    int
	streaming bool
}

// NewWriter returns a writer that calls abandon if the client does not take what is written within timeout.
func NewWriter(response http.ResponseWriter, timeout time.Duration, abandon func()) *Writer {
	return &Writer{
		response: response,
		control:  http.NewResponseController(response),
		timeout:  timeout,
		abandon:  abandon,
		status:   http.StatusOK,
	}
}

// Status returns the outcome for logs. For a stream that failed it is not the 200 that was sent.
func (w *Writer) Status() int { return w.status }

// IsStreaming reports whether OpenEvents has been called.
func (w *Writer) IsStreaming() bool { return w.streaming }

// OpenEvents sends the headers of an event stream.
func (w *Writer) OpenEvents() {
	header := w.response.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no") // for nginx
	w.streaming = true
	w.write(nil)
}

// Send writes v as the whole response, or as the next event of a stream.
func (w *Writer) Send(v any) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	if w.streaming {
		w.SendData(string(bytes.TrimSpace(data.Bytes())))
		return nil
	}
	w.response.Header().Set("Content-Type", "application/json")
	w.response.Header().Set("X-Content-Type-Options", "nosniff")
	w.response.WriteHeader(w.status)
	w.write(data.Bytes())
	return nil
}

// SendData writes an event whose data is one line of text.
func (w *Writer) SendData(line string) { w.write([]byte("data: " + line + "\n\n")) }

// SendComment writes a line of a stream that clients skip.
func (w *Writer) SendComment(line string) {
	// No blank line follows: some clients would take it for an empty event, and fail.
	w.write([]byte(": " + line + "\n"))
}

// Fail sends an error as the response, or as the last event of a stream.
func (w *Writer) Fail(err error, body ErrorBody) {
	e := Classify(err)
	w.status = e.Status
	switch e.Status {
	case StatusClientLeft:
		return
	case http.StatusServiceUnavailable:
		w.response.Header().Set("Retry-After", retrySeconds)
	case http.StatusUnauthorized:
		w.response.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = w.Send(body(e)) // Strings always encode.
}

func (w *Writer) write(data []byte) {
	// Deadlines and flushing are best effort: a caller's middleware may hide them.
	_ = w.control.SetWriteDeadline(time.Now().Add(w.timeout))
	_, err := w.response.Write(data)
	if err == nil && w.streaming {
		err = w.control.Flush()
	}
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		w.abandon()
	}
}
