package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"
)

// retrySeconds is how long a client is told to wait after a 503.
const retrySeconds = "5"

// A framing is how a response sets its JSON values apart.
type framing int

const (
	oneValue framing = iota
	serverSentEvents
	jsonLines
)

// An Event is a value with the name that it has in a stream of server-sent events.
type Event struct {
	Name string
	Data any
}

// A Writer sends one response: a JSON value, or a stream of them. It is not safe for concurrent use.
type Writer struct {
	response http.ResponseWriter
	control  *http.ResponseController
	timeout  time.Duration
	abandon  func()

	status  int
	framing framing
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

// IsStreaming reports whether a stream has been opened.
func (w *Writer) IsStreaming() bool { return w.framing != oneValue }

// OpenEvents sends the headers of a stream of server-sent events, unless that has been done.
func (w *Writer) OpenEvents() { w.open(serverSentEvents, "text/event-stream") }

// OpenLines sends the headers of a stream with a JSON value on each line, unless that has been done.
func (w *Writer) OpenLines() { w.open(jsonLines, "application/x-ndjson") }

func (w *Writer) open(f framing, contentType string) {
	if w.IsStreaming() {
		return
	}
	header := w.response.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no") // for nginx
	w.framing = f
	w.write(nil)
}

// Send writes v, which may be an Event, as the whole response or as the next value of a stream.
func (w *Writer) Send(v any) error {
	nameLine := ""
	if event, isEvent := v.(Event); isEvent {
		nameLine = "event: " + event.Name + "\n"
		v = event.Data
	}
	line, err := encodeLine(v)
	if err != nil {
		return err
	}
	switch w.framing {
	case oneValue:
		w.response.Header().Set("Content-Type", "application/json")
		w.response.Header().Set("X-Content-Type-Options", "nosniff")
		w.response.WriteHeader(w.status)
	case serverSentEvents:
		line = slices.Concat([]byte(nameLine+"data: "), line, []byte("\n"))
	case jsonLines:
	}
	w.write(line)
	return nil
}

// encodeLine returns JSON that ends in its only line break.
func encodeLine(v any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	// Python ends a line at U+0085 too. The encoder has escaped the other characters at which it does.
	return bytes.ReplaceAll(data.Bytes(), []byte("\u0085"), []byte(`\u0085`)), nil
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
	if err == nil && w.IsStreaming() {
		err = w.control.Flush()
	}
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		w.abandon()
	}
}
