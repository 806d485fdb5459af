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
	"path/filepath"
	"strings"
	"time"
)

// maxFailures is how many attempts in a row may get no further.
const maxFailures = 5

// These are variables so that tests can shorten them.
var (
	stallTimeout = time.Minute
	firstRetry   = 500 * time.Millisecond
)

// fetch puts a file into the listing's snapshot and returns its path. It needs the store's lock.
func (s *store) fetch(ctx context.Context, l *listing, name string) (string, error) {
	f, err := l.file(name)
	if err != nil {
		return "", err
	}
	path, blob := s.shared.join("snapshots", l.commit, name), s.shared.blob(f.Hash)
	if s.holds(ctx, path, f) {
		return path, nil
	}
	unlock, err := s.lockFile(ctx, s.shared.lockPath(f.Hash))
	if err != nil {
		return "", err
	}
	defer unlock()
	if !s.holds(ctx, blob, f) {
		if err := ctx.Err(); err != nil { // An interrupted check says nothing about the blob.
			return "", err
		}
		if err := s.download(ctx, l, f); err != nil {
			return "", fmt.Errorf("download %s: %w", name, err)
		}
	}
	return path, link(blob, path)
}

// holds reports whether the file at path has f's content.
func (s *store) holds(ctx context.Context, path string, f remoteFile) bool {
	if info, err := os.Stat(path); err != nil || info.Size() != f.Size {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	t := newTransfer(f, file, s.Progress)
	return t.pump(ctx, Checking, file, io.Discard) == nil && t.intact()
}

// download keeps what has arrived in a partial file, from which a later call continues.
func (s *store) download(ctx context.Context, l *listing, f remoteFile) error {
	if err := s.claim(f); err != nil {
		return err
	}
	blob := s.shared.blob(f.Hash)
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(blob+partialSuffix, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	err = newTransfer(f, file, s.Progress).run(ctx, l)
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		return os.Rename(file.Name(), blob)
	}
	if info, _ := os.Stat(file.Name()); errors.Is(err, ErrChecksum) || (info != nil && info.Size() == 0) {
		_ = os.Remove(file.Name())
		return err
	}
	return fmt.Errorf("%w; the next attempt will resume", err)
}

// claim records that prism downloads f, and drops unfinished downloads of its earlier versions.
func (s *store) claim(f remoteFile) error {
	return s.updateRecord(func(r *record) {
		for blob, name := range r.Downloads {
			if name == f.Name && blob != f.Hash && os.Remove(s.shared.blob(blob)+partialSuffix) == nil {
				delete(r.Downloads, blob)
			}
		}
		r.Downloads[f.Hash] = f.Name
	})
}

// A transfer fills a file with a remote file's content, hashing as it goes.
type transfer struct {
	remoteFile
	file     *os.File
	progress func(Progress)
	sum      hash.Hash
	done     int64
	// stall, during a request, cancels it unless bytes keep arriving.
	stall *time.Timer
}

func newTransfer(f remoteFile, file *os.File, progress func(Progress)) *transfer {
	t := &transfer{remoteFile: f, file: file, progress: progress}
	t.resetHash()
	return t
}

func (t *transfer) resetHash() {
	t.sum, t.done = sha256.New(), 0
	if len(t.Hash) == 2*sha1.Size { // Small files are listed only by the id that git gives them.
		t.sum = sha1.New()
		_, _ = fmt.Fprintf(t.sum, "blob %d\x00", t.Size)
	}
}

func (t *transfer) intact() bool { return hex.EncodeToString(t.sum.Sum(nil)) == t.Hash }

func (t *transfer) restart() error {
	t.resetHash()
	_, err := t.file.Seek(0, io.SeekStart)
	return errors.Join(err, t.file.Truncate(0))
}

func (t *transfer) run(ctx context.Context, l *listing) error {
	if err := t.pump(ctx, Checking, t.file, io.Discard); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	resumed := t.done > 0
	if err := errors.Join(t.file.Truncate(t.done), t.finish(ctx, l)); err != nil || t.intact() {
		return err
	}
	if !resumed {
		return ErrChecksum
	}
	if err := t.restart(); err != nil { // A crash may have damaged the part from before.
		return err
	}
	return t.run(ctx, l)
}

// finish requests the missing bytes until it has them all or stops getting further.
func (t *transfer) finish(ctx context.Context, l *listing) error {
	for failures, furthest := 0, t.done; t.done < t.Size; {
		err := t.request(ctx, l)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failures++; t.done > furthest {
			failures, furthest = 1, t.done
		}
		if !errors.As(err, new(temporary)) || failures == maxFailures {
			return err
		}
		if err := sleep(ctx, firstRetry<<(failures-1)); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) request(ctx context.Context, l *listing) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.stall = time.AfterFunc(stallTimeout, func() { cancel(temporary{errors.New("the connection stalled")}) })
	defer func() { t.stall.Stop(); t.stall = nil }()
	response, err := l.get(ctx, l.address(t.remoteFile), t.done)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		if err := t.restart(); err != nil {
			return err
		}
	} else if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.done)) {
		return errors.New("the server sent the wrong part of the file")
	}
	return t.pump(ctx, Downloading, response.Body, t.file)
}

// pump hashes and copies bytes up to the listed size. Failures to read are temporary, and failures to write are not.
func (t *transfer) pump(ctx context.Context, action Action, from io.Reader, to io.Writer) error {
	buffer := make([]byte, min(t.Size, 256<<10))
	for t.done < t.Size {
		if ctx.Err() != nil {
			return temporary{ctx.Err()}
		}
		n, readErr := from.Read(buffer[:min(int64(len(buffer)), t.Size-t.done)])
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		if n > 0 {
			_, _ = t.sum.Write(buffer[:n])
			t.done += int64(n)
			t.progress(Progress{action, t.Name, t.done, t.Size})
		}
		if t.stall != nil {
			t.stall.Reset(stallTimeout)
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
