package model

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"prism"
	"prism/internal/atomicfile"
)

// A saved session is a savedHeader, from version 2 on the arithmetic's revision, the tokens, any hidden rows among them, the last final row, the pages, the
// recurrent state and a CRC-32C of all that, in little-endian order.
const (
	savedMagic = "prismses"
	// savedVersion changes with the layout of the file, a page or a recurrent state. Files of earlier versions must still
	// load; their tokens are enough to compute the state again.
	savedVersion = 2
)

type savedHeader struct {
	Magic        [len(savedMagic)]byte
	Version      uint32
	Identity     identity
	Tokens, Rows uint32
}

// Save writes the session's tokens and state to a file that only its owner can read, whole or not at all.
// It first computes any tokens that are pending.
func (s *Session) Save(ctx context.Context, path string) error {
	return s.transact(ctx, func(t *transaction) error {
		if err := t.finishHistory(); err != nil {
			return err
		}
		if err := t.state.catchUp(); err != nil {
			return err
		}
		return atomicfile.WritePrivate(path, func(file io.Writer) error {
			sum := crc32.New(castagnoli)
			if err := t.write(io.MultiWriter(file, sum)); err != nil {
				return err
			}
			return binary.Write(file, binary.LittleEndian, sum.Sum32())
		})
	})
}

func (t *transaction) write(w io.Writer) error {
	length := t.history.len()
	header := savedHeader{[len(savedMagic)]byte([]byte(savedMagic)), savedVersion, t.identity, uint32(length), uint32(len(t.history.rows))}
	for _, part := range []any{header, uint32(arithmeticRevision), t.history.tokens, slices.Concat(t.history.rows...), t.state.finalRow(length - 1)} {
		if err := binary.Write(w, binary.LittleEndian, part); err != nil {
			return err
		}
	}
	blocks, err := t.pagesToSave()
	if err != nil {
		return err
	}
	if t.state.recurrent != nil {
		blocks = append(blocks, t.state.recurrent.data)
	}
	for _, data := range blocks {
		if _, err := w.Write(data); err != nil || t.interrupted() != nil {
			return cmp.Or(err, t.interrupted())
		}
	}
	return nil
}

// pagesToSave blanks the rest of the last page, in a copy: it may hold what another session wrote.
func (t *transaction) pagesToSave() ([][]byte, error) {
	pages, cache := slices.Clone(t.state.pageData), t.layout.cache
	used := t.state.length % prism.PageTokens
	if len(pages) == 0 || used == 0 {
		return pages, nil
	}
	last := slices.Clone(pages[len(pages)-1])
	pages[len(pages)-1] = last
	rest := []prism.Sequence{{Pages: [][]byte{last}, Position: used, RowCount: prism.PageTokens - used}}
	width := cache.Heads * cache.HeadSize
	zeros := prism.NewRows(make([]float32, prism.PageTokens*width), prism.PageTokens, width).Heads(cache.HeadSize)
	k := t.model.pool.NewRunner()
	for layer := range cache.Layers {
		k.StoreKV(cache, layer, rest, zeros, zeros)
	}
	return pages, k.Err()
}

// Load replaces the session with one that Save wrote. It never changes the file. One that is damaged or no saved
// session is refused with [ErrDamaged], and one from another model, adapter, scale or arithmetic with [ErrMismatch].
func (s *Session) Load(ctx context.Context, path string) error {
	_, err := s.LoadWithProgress(ctx, path, nil)
	return err
}

// LoadWithProgress is like Load. It reports whether the state had to be computed again from the file's tokens,
// and calls progress, if not nil, while it does that.
func (s *Session) LoadWithProgress(ctx context.Context, path string, progress func(done, total int)) (recomputed bool, err error) {
	// This comes before opening, which would block on a named pipe.
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	if !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s: %w: it is a folder, pipe or device", path, ErrDamaged)
	}
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	if recomputed, err = s.load(ctx, bufio.NewReader(file), info.Size(), progress); err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	return recomputed, nil
}

func (s *Session) load(ctx context.Context, file io.Reader, size int64, progress func(done, total int)) (stale bool, err error) {
	err = s.transact(ctx, func(t *transaction) error {
		sum, loaded := crc32.New(castagnoli), &snapshot{}
		defer func() { loaded.release(&t.model.store, bySession) }()
		summed := io.TeeReader(io.LimitReader(file, max(size-crc32.Size, int64(binary.Size(savedHeader{})))), sum)
		var header savedHeader
		if header, stale, err = t.readHeader(summed, size); err != nil {
			return err
		}
		h, err := t.readHistory(summed, header)
		if err != nil {
			return err
		}
		if stale {
			_, err = io.Copy(io.Discard, summed)
		} else {
			err = t.readState(summed, loaded, h.len())
		}
		if err != nil {
			return err
		}
		var stored uint32
		if err := binary.Read(file, binary.LittleEndian, &stored); err != nil || stored != sum.Sum32() {
			return cmp.Or(err, fmt.Errorf("%w: its checksum is wrong", ErrDamaged))
		}
		t.begin()
		t.adopt(h, loaded)
		if stale {
			if _, err := t.readPrompt(&Request{Progress: progress}, 0); err != nil {
				return err
			}
		}
		t.share(true)
		return nil
	})
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return false, fmt.Errorf("%w: it is cut short", ErrDamaged)
	}
	return stale, err
}

func (t *transaction) readHeader(r io.Reader, size int64) (header savedHeader, stale bool, err error) {
	err = binary.Read(io.MultiReader(r, bytes.NewReader(make([]byte, binary.Size(header)))), binary.LittleEndian, &header)
	switch {
	case err != nil:
		return header, false, err
	case string(header.Magic[:]) != savedMagic:
		return header, false, fmt.Errorf("%w: it is some other kind of file", ErrDamaged)
	case size < int64(binary.Size(header)):
		return header, false, io.ErrUnexpectedEOF
	case header.Version < 1 || header.Version > savedVersion:
		return header, false, fmt.Errorf("%w: it has version %d, not %d", ErrMismatch, header.Version, savedVersion)
	}
	revision := uint32(1)
	if header.Version > 1 {
		err = binary.Read(r, binary.LittleEndian, &revision)
	}
	if err := cmp.Or(err, t.identity.accept(header.Identity)); err != nil {
		return header, false, err
	}
	stale = revision != arithmeticRevision || header.Identity != t.identity
	tokens, rows := int64(header.Tokens), int64(header.Rows)+int64(min(header.Tokens, 1))
	expected := int64(binary.Size(header)) + 4*tokens + 4*rows*int64(t.model.info.Width) + crc32.Size
	if !stale {
		expected += 4 + t.layout.snapshotBytes(int(tokens))
	}
	if size < expected || size > expected && !stale {
		return header, false, fmt.Errorf("%w: it has %d bytes where its header calls for %d", ErrDamaged, size, expected)
	}
	return header, stale, t.checkRoom(int(tokens))
}

func (t *transaction) readHistory(r io.Reader, header savedHeader) (history, error) {
	width := t.model.info.Width
	tokens, values := make([]int32, header.Tokens), make([]float32, int(header.Rows)*width)
	if err := cmp.Or(binary.Read(r, binary.LittleEndian, tokens), binary.Read(r, binary.LittleEndian, values)); err != nil {
		return history{}, err
	}
	var h history
	for i, token := range tokens {
		switch {
		case t.checkTokens(tokens[i:i+1]) == nil:
			h = h.withTokens(token)
		case token == ^int32(len(h.rows)) && len(values) > 0:
			h, values = h.withRows(values[:width], width), values[width:]
		default:
			return history{}, fmt.Errorf("%w: it holds the token %d", ErrDamaged, token)
		}
	}
	return h, nil
}

// readState fills a snapshot, which the caller must release even after an error.
func (t *transaction) readState(r io.Reader, into *snapshot, length int) error {
	if length == 0 {
		return nil
	}
	into.length, into.final = length, make([]float32, t.model.info.Width)
	err := cmp.Or(t.model.store.reserve(&t.state.reserved, t.layout.snapshotBytes(length)), binary.Read(r, binary.LittleEndian, into.final))
	for err == nil && len(into.pages) < t.layout.pages(length) {
		var page *block
		page, err = t.readBlock(r, t.layout.pageBytes)
		into.pages = append(into.pages, page)
	}
	if err == nil && t.layout.hybrid() {
		into.recurrent, err = t.readBlock(r, t.layout.recurrentBytes)
	}
	return err
}

func (t *transaction) readBlock(r io.Reader, size int) (*block, error) {
	b, err := t.state.take(size)
	if err == nil {
		_, err = io.ReadFull(r, b.data)
	}
	return b, cmp.Or(err, t.interrupted())
}
