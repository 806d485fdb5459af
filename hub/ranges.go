package hub

import (
	"context"
	"fmt"
	"io"
	"sync"
)

const (
	// A request costs two round trips, so each reads ahead: by half of what has been read, within bounds.
	minReadAhead = 64 << 10
	maxReadAhead = 4 << 20
	// maxSkipped bounds what is read and dropped from a server that ignores ranges. Headers are far smaller.
	maxSkipped = 64 << 20
)

// A rangeReader reads a remote file by ranges. It suits reads that go forward, as those of a header do.
type rangeReader struct {
	ctx     context.Context
	listing *listing
	file    remoteFile

	mu      sync.Mutex
	start   int64 // of window, in the file
	window  []byte
	fetched int64 // over all windows
}

func (r *rangeReader) ReadAt(p []byte, offset int64) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	end := min(offset+int64(len(p)), r.file.Size)
	if offset >= r.file.Size {
		return 0, io.EOF
	}
	if offset < r.start || end > r.start+int64(len(r.window)) {
		if err := r.moveWindow(offset, end); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.window[offset-r.start:])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// moveWindow makes the window begin at start and reach at least to end. It keeps what it has of that.
func (r *rangeReader) moveWindow(start, end int64) error {
	readAhead := min(max(r.fetched/2, minReadAhead), maxReadAhead)
	window := make([]byte, min(end+readAhead, r.file.Size)-start)
	kept := 0
	if start >= r.start && start < r.start+int64(len(r.window)) {
		kept = copy(window, r.window[start-r.start:])
	}
	missing := window[kept:]
	err := r.listing.retry(r.ctx, isTemporary, func() (bool, error) {
		return false, r.request(missing, start+int64(kept))
	})
	if err != nil {
		return err
	}
	r.start = start
	r.window = window
	r.fetched += int64(len(missing))
	return nil
}

func (r *rangeReader) request(p []byte, offset int64) error {
	content, err := r.listing.open(r.ctx, r.file, offset, offset+int64(len(p)))
	if err != nil {
		return err
	}
	defer content.Close()
	skipped := offset - content.start
	if skipped > maxSkipped {
		return fmt.Errorf("%s does not serve parts of files; use `prism pull` first", r.listing.endpoint.Host)
	}
	_, err = io.CopyN(io.Discard, content, skipped)
	if err == nil {
		_, err = io.ReadFull(content, p)
	}
	if err != nil {
		// Not wrapped: an io.EOF here is the connection's, and must not pass for the end of the file.
		return temporary{fmt.Errorf("the connection to %s broke: %s", r.listing.endpoint.Host, err.Error())}
	}
	return nil
}
