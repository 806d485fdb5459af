package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"

	"prism"
)

// A saved sequence is, in little-endian order:
//
//   - a fileHeader;
//   - from version 2 on, the [Revision] of the arithmetic, in 32 bits;
//   - from version 3 on, the fingerprint of the MTP block, in 32 bits, and the bytes that the images take,
//     in 64;
//   - the tokens, and then any hidden rows among them;
//   - for each image, a savedImage and its file;
//   - the last final row, the pages and the recurrent state;
//   - a CRC-32C of all that.
//
// Every version must stay readable as far as its history, which is enough to compute the state again.
const (
	fileMagic   = "prismses"
	fileVersion = 3
)

type fileHeader struct {
	Magic            [len(fileMagic)]byte
	Version          uint32
	Model, Adapters  [sha256.Size]byte
	ISA, Cache       uint8
	Exact, Chunkwise bool
	From, To         uint16
	Tokens, Rows     uint32
}

// ErrDamaged is wrapped by errors about files that are not intact saved sequences.
var ErrDamaged = errors.New("not an intact saved session")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// Save writes a sequence that has been prepared for, and has computed, all of h.
func (s *Sequence) Save(file io.Writer, h History, runner *prism.Runner) error {
	// A working sequence keeps its blocks, so they can be written without the lock.
	s.pool.mu.Lock()
	err := s.catchUp()
	view := s.viewAt(s.length, s.log.current)
	s.pool.mu.Unlock()
	if err != nil {
		return err
	}
	blocks, err := s.blocksToSave(view, runner)
	if err != nil {
		return err
	}
	return writeSaved(file, s.Key.Identity, h, view.final, func(w io.Writer) error {
		for _, data := range blocks {
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
		return nil
	})
}

func writeSaved(
	file io.Writer,
	id Identity,
	h History,
	final []float32,
	writeBlocks func(io.Writer) error,
) error {
	sum := newChecksum()
	summed := io.MultiWriter(file, sum)
	arithmetic := id.Arithmetic
	images, imageBytes := imageParts(h.Images)
	start := []any{
		newFileHeader(id, h),
		arithmetic.Revision,
		arithmetic.MTP,
		imageBytes,
		h.Tokens,
		slices.Concat(h.Rows...),
	}
	for _, part := range slices.Concat(start, images, []any{final}) {
		if err := binary.Write(summed, binary.LittleEndian, part); err != nil {
			return err
		}
	}
	if err := writeBlocks(summed); err != nil {
		return err
	}
	return binary.Write(file, binary.LittleEndian, sum.Sum32())
}

func newFileHeader(id Identity, h History) fileHeader {
	return fileHeader{
		Magic: [len(fileMagic)]byte([]byte(fileMagic)), Version: fileVersion,
		Model: id.Model, Adapters: id.Adapters,
		ISA: id.Arithmetic.ISA, Cache: id.Arithmetic.Cache,
		Exact: id.Arithmetic.Exact, Chunkwise: id.Arithmetic.Chunkwise,
		From: id.From, To: id.To,
		Tokens: uint32(h.Len()), Rows: uint32(len(h.Rows)),
	}
}

func (s *Sequence) blocksToSave(view snapshot, runner *prism.Runner) ([][]byte, error) {
	var blocks [][]byte
	for _, page := range view.pages {
		blocks = append(blocks, page.data)
	}
	// The rest of the last page may hold what another sequence wrote, so a copy is blanked.
	if last := s.Layout.firstWritten(view.length); last < len(blocks) {
		blocks[last] = slices.Clone(blocks[last])
		blankFrom(runner, s.Layout, blocks[last], view.length-last*prism.PageTokens)
	}
	if view.recurrent != nil {
		blocks = append(blocks, view.recurrent.data)
	}
	return blocks, runner.Err()
}

// blankFrom stores zeros in a page from a position on. Only the kernels know where a position's bytes are.
func blankFrom(runner *prism.Runner, layout *Layout, page []byte, position int) {
	cache := layout.Cache
	width := cache.Heads * cache.HeadSize
	zeros := prism.NewRows(make([]float32, prism.PageTokens*width), prism.PageTokens, width).
		Heads(cache.HeadSize)
	for layer := range cache.Layers {
		if layout.MTP && layer == cache.Layers-1 {
			position-- // this layer lags
		}
		rest := []prism.Sequence{
			{Pages: [][]byte{page}, Position: position, RowCount: prism.PageTokens - position},
		}
		runner.StoreKV(cache, layer, rest, zeros, zeros)
	}
}

// Saved is a file that [Sequence.Save] wrote, being read for one sequence.
type Saved struct {
	// Stale says that other arithmetic computed the file's state, so that only its history is of use.
	Stale bool

	sequence *Sequence
	header   fileHeader
	file     io.Reader
	body     io.Reader // the file up to its checksum, through sum
	sum      hash.Hash32

	imageBytes uint64 // that are yet to be read
}

// OpenSaved reads and checks the header of a file of the given size. Go on with [Saved.ReadHistory] and
// [Saved.ReadState].
func (s *Sequence) OpenSaved(file io.Reader, size int64) (*Saved, error) {
	f := &Saved{sequence: s, file: file, sum: newChecksum()}
	start := make([]byte, binary.Size(f.header))
	n, err := io.ReadFull(file, start)
	if n < len(start) && !isCutShort(err) {
		return nil, err
	}
	if !bytes.HasPrefix(start, []byte(fileMagic)) {
		return nil, damaged("it is some other kind of file")
	}
	if _, err := binary.Decode(start[:n], binary.LittleEndian, &f.header); err != nil {
		return nil, damaged("it is cut short")
	}
	_, _ = f.sum.Write(start)
	rest := &io.LimitedReader{R: file, N: size - int64(len(start)) - crc32.Size}
	f.body = io.TeeReader(rest, f.sum)

	id, err := f.readIdentity()
	if err != nil {
		return nil, err
	}
	if id.Model == s.Alias && s.Alias != [sha256.Size]byte{} {
		id.Model = s.Key.Identity.Model
	}
	if err := s.Key.Identity.acceptHistory(id); err != nil {
		return nil, err
	}
	if f.header.Version > 2 {
		if err := f.read(&f.imageBytes); err != nil {
			return nil, err
		}
	}
	f.Stale = id.Arithmetic != s.Key.Identity.Arithmetic
	return f, f.checkSize(size, size-rest.N)
}

func (f *Saved) readIdentity() (Identity, error) {
	h := &f.header
	if h.Version < 1 || h.Version > fileVersion {
		return Identity{}, fmt.Errorf("%w: it has version %d, which only a newer prism may know",
			ErrMismatch, h.Version)
	}
	a := Arithmetic{Revision: 1, ISA: h.ISA, Cache: h.Cache, Exact: h.Exact, Chunkwise: h.Chunkwise}
	if h.Version > 1 {
		if err := f.read(&a.Revision); err != nil {
			return Identity{}, err
		}
	}
	if h.Version > 2 {
		if err := f.read(&a.MTP); err != nil {
			return Identity{}, err
		}
	}
	return Identity{Model: h.Model, Adapters: h.Adapters, From: h.From, To: h.To, Arithmetic: a}, nil
}

// checkSize comes before anything is allocated by the header's counts. The size of stale state is not known.
func (f *Saved) checkSize(size, framing int64) error {
	l := f.sequence.Layout
	rows := int64(f.header.Rows) + int64(min(f.header.Tokens, 1))
	expected := framing + 4*int64(f.header.Tokens) + 4*rows*int64(l.Width)
	expected += int64(min(f.imageBytes, uint64(size))) // more than that is wrong anyway, and might overflow
	if !f.Stale {
		expected += l.SnapshotBytes(f.Len())
	}
	if size < expected || size > expected && !f.Stale {
		return damaged("it has %d bytes where its header calls for %d", size, expected)
	}
	return nil
}

// Len returns the number of positions in the file.
func (f *Saved) Len() int { return int(f.header.Tokens) }

// ReadHistory returns the file's history. The caller must check its tokens.
func (f *Saved) ReadHistory() (History, error) {
	width := f.sequence.Layout.Width
	tokens := make([]int32, f.header.Tokens)
	if err := f.read(tokens); err != nil {
		return History{}, err
	}
	values := make([]float32, int(f.header.Rows)*width)
	if err := f.read(values); err != nil {
		return History{}, err
	}
	var h History
	for h.Len() < len(tokens) {
		switch token := tokens[h.Len()]; {
		case token == ImageToken:
			image, err := f.readImage(tokens[h.Len():])
			if err != nil {
				return History{}, err
			}
			image.Start = h.Len()
			h.Images = append(h.Images, image)
			h = h.WithTokens(tokens[image.Start:min(image.End(), len(tokens))]...)
		case !IsRow(token):
			h = h.WithTokens(token)
		case token == ^int32(len(h.Rows)) && len(values) > 0:
			h = h.WithRows(values[:width], width)
			values = values[width:]
		default:
			return History{}, damaged("it holds the token %d", token)
		}
	}
	return h, nil
}

// ReadState reads the rest of the file and checks its checksum. Unless the state is stale, it replaces that
// of the sequence, which must have been prepared for [Saved.Len] positions.
func (f *Saved) ReadState() error {
	if f.Stale || f.Len() == 0 {
		if _, err := io.Copy(io.Discard, f.body); err != nil {
			return err
		}
		return f.checkChecksum()
	}
	return f.readStateUpTo(f.Len(), true)
}

// readStateUpTo keeps only the first n positions, which must be all if the layout is hybrid.
func (f *Saved) readStateUpTo(n int, hasFinal bool) error {
	s := f.sequence
	loaded := snapshot{length: n, final: make([]float32, s.Layout.Width)}
	err := f.readSnapshot(&loaded)
	if err == nil {
		_, err = io.Copy(io.Discard, f.body)
	}
	if err == nil {
		err = f.checkChecksum()
	}
	if n < f.Len() || !hasFinal {
		loaded.final = nil
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if err == nil {
		s.adopt(loaded)
	}
	s.pool.drop(bySequence, loaded)
	return err
}

// readSnapshot fills a snapshot, which the caller must drop even after an error.
func (f *Saved) readSnapshot(into *snapshot) error {
	l := f.sequence.Layout
	err := f.read(into.final)
	for i := 0; i < l.pages(into.length) && err == nil; i++ {
		var page *block
		page, err = f.readBlock(l.PageBytes, l.filled(i, f.Len()))
		into.pages = append(into.pages, page)
	}
	if err == nil && l.Hybrid() {
		into.recurrent, err = f.readBlock(l.recurrentBytes(), 0)
	}
	return err
}

// readBlock returns any block that it took, even with an error.
func (f *Saved) readBlock(size, filled int) (*block, error) {
	s := f.sequence
	s.pool.mu.Lock()
	b, err := s.take(size)
	s.pool.mu.Unlock()
	if err != nil {
		return nil, err
	}
	b.filled = filled
	_, err = io.ReadFull(f.body, b.data)
	return b, nameCutShort(err)
}

func (f *Saved) read(value any) error {
	return nameCutShort(binary.Read(f.body, binary.LittleEndian, value))
}

func (f *Saved) checkChecksum() error {
	var stored uint32
	if err := binary.Read(f.file, binary.LittleEndian, &stored); err != nil {
		return nameCutShort(err)
	}
	if stored != f.sum.Sum32() {
		return damaged("its checksum is wrong")
	}
	return nil
}

func isCutShort(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func nameCutShort(err error) error {
	if isCutShort(err) {
		return damaged("it is cut short")
	}
	return err
}
