package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// stallTimeout is a variable so that tests can shorten it.
var stallTimeout = time.Minute

// A body is the content of a remote file from start on. Reading it fails when no bytes arrive for
// stallTimeout.
type body struct {
	start  int64
	stream io.ReadCloser
	stall  *time.Timer
	cancel context.CancelCauseFunc
}

// open requests the bytes of f from start up to end. A server without ranges sends the whole file instead.
func (l *listing) open(ctx context.Context, f remoteFile, start, end int64) (*body, error) {
	var byteRange string
	if start > 0 || end < f.Size {
		byteRange = fmt.Sprintf("%d-", start)
	}
	if end < f.Size {
		byteRange += strconv.FormatInt(end-1, 10)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	b := &body{stream: http.NoBody, cancel: cancel}
	b.stall = time.AfterFunc(stallTimeout, func() { cancel(errors.New("the connection stalled")) })
	response, err := l.get(ctx, l.address(f), byteRange) //nolint:bodyclose // b.Close closes it.
	if err != nil {
		b.Close()
		return nil, err
	}
	b.stream = response.Body
	if response.StatusCode == http.StatusPartialContent {
		b.start = start
		if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", start)) {
			b.Close()
			return nil, errors.New("the server sent the wrong part of the file")
		}
	}
	return b, nil
}

func (b *body) Read(p []byte) (int, error) {
	b.stall.Reset(stallTimeout)
	return b.stream.Read(p)
}

func (b *body) Close() {
	b.stall.Stop()
	b.cancel(nil)
	_ = b.stream.Close()
}

// A transfer fills a file with a remote file's content, hashing as it goes.
type transfer struct {
	remoteFile
	file     *os.File
	progress func(Progress)
	sum      hash.Hash
	done     int64 // the bytes that are in file and in sum
}

func newTransfer(f remoteFile, file *os.File, progress func(Progress)) *transfer {
	t := &transfer{remoteFile: f, file: file, progress: progress}
	t.resetHash()
	return t
}

func (t *transfer) resetHash() {
	t.done = 0
	t.sum = sha256.New()
	if len(t.Hash) == 2*sha1.Size { // Small files are listed only by the id that git gives them.
		t.sum = sha1.New()
		_, _ = fmt.Fprintf(t.sum, "blob %d\x00", t.Size)
	}
}

func (t *transfer) intact() bool { return hex.EncodeToString(t.sum.Sum(nil)) == t.Hash }

// hashFile takes in what the file has already. If that is not all, the error wraps io.ErrUnexpectedEOF.
func (t *transfer) hashFile(ctx context.Context) error {
	return t.copy(ctx, Checking, t.file, io.Discard)
}

func (t *transfer) restart() error {
	t.resetHash()
	_, err := t.file.Seek(0, io.SeekStart)
	return errors.Join(err, t.file.Truncate(0))
}

// run continues from what the file has, and checks the result.
func (t *transfer) run(ctx context.Context, l *listing) error {
	if err := t.hashFile(ctx); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	resumed := t.done > 0
	if err := t.file.Truncate(t.done); err != nil {
		return err
	}
	if err := t.finish(ctx, l); err != nil {
		return err
	}
	switch {
	case t.intact():
		return nil
	case !resumed:
		return ErrChecksum
	}
	// A crash may have damaged the part from before.
	if err := t.restart(); err != nil {
		return err
	}
	return t.run(ctx, l)
}

// finish requests the missing bytes until it has them all or stops getting further.
func (t *transfer) finish(ctx context.Context, l *listing) error {
	if t.done == t.Size {
		return nil
	}
	furthest := t.done // A server without ranges starts over, which is no progress.
	return l.retry(ctx, isTemporary, func() (bool, error) {
		err := t.request(ctx, l)
		gotFurther := t.done > furthest
		furthest = max(furthest, t.done)
		return gotFurther, err
	})
}

func (t *transfer) request(ctx context.Context, l *listing) error {
	content, err := l.open(ctx, t.remoteFile, t.done, t.Size)
	if err != nil {
		return err
	}
	defer content.Close()
	if content.start != t.done {
		if err := t.restart(); err != nil {
			return err
		}
	}
	return t.copy(ctx, Downloading, content, t.file)
}

// copy hashes and copies bytes up to the listed size. Failures to read are temporary, and failures to write
// are not.
func (t *transfer) copy(ctx context.Context, action Action, from io.Reader, to io.Writer) error {
	buffer := make([]byte, min(t.Size, 256<<10))
	for t.done < t.Size {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, readErr := from.Read(buffer[:min(int64(len(buffer)), t.Size-t.done)])
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
			_, _ = t.sum.Write(buffer[:n])
			t.done += int64(n)
			t.progress(Progress{Action: action, Name: t.Name, Done: t.done, Total: t.Size})
		}
		if errors.Is(readErr, io.EOF) {
			readErr = io.ErrUnexpectedEOF
		}
		if readErr != nil && t.done < t.Size {
			return temporary{readErr}
		}
	}
	return nil
}
