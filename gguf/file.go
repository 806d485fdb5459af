// Package gguf reads and writes GGUF model files, and converts their tensors to and from float32.
//
// Files are untrusted: opening one checks every count, shape and extent, and takes memory in proportion to
// its header. Tensor data is read on request and never mapped, so a file that shrinks while open gives an
// error, not a signal. A model that is split into several files opens as one [File].
package gguf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

var (
	// ErrNotGGUF is wrapped by errors about files in another format.
	ErrNotGGUF = errors.New("not a GGUF file")
	// ErrTruncated is wrapped by errors about files that end too early.
	ErrTruncated = errors.New("the file is cut short")
	// ErrUnsupportedType is wrapped by errors about tensors whose type is not among Types.
	ErrUnsupportedType = errors.New("unsupported tensor type")
)

// File is an open GGUF file, or all parts of a split one as if they were laid end to end.
// Its methods are safe for concurrent use.
type File struct {
	// Metadata of a split model is that of its first part, without the keys that describe the split.
	Metadata Metadata
	// Tensors is in the order of the file's directory. Each has a supported type, 1 to 4 positive dimensions,
	// rows of whole blocks, a unique name, and data of its own inside the file. BitNet's I2_S is reported,
	// and read, as PQ2_0.
	Tensors []Tensor
	// Size is the length of the file, all parts together.
	Size int64
	// HeaderSize is the number of bytes before the (first part's) tensor data.
	HeaderSize int64
	// LegacyQ2 says that the file stores group-128 blocks under the id of Q2_0. Tensors reports those as
	// PQ2_0.
	LegacyQ2 bool

	source  io.ReaderAt
	closers []io.Closer
	index   map[string]int // from a name to its position in Tensors
	i2s     struct {       // see i2sRun
		once sync.Once
		run  int
		err  error
	}
}

// An Opener gives the content and length of the file with a name. Content that is an [io.Closer] is closed
// with the [File]. The error for an absent file wraps [io/fs.ErrNotExist].
type Opener func(name string) (content io.ReaderAt, size int64, err error)

// Open reads and checks the header of the file at path. If that is any part of a split model, the other
// parts are opened too. The caller must close the result.
func Open(path string) (*File, error) { return OpenWith(path, openOnDisk) }

// OpenWith is like [Open] for files that are held elsewhere, such as on a server. Until tensors are asked
// for, it reads only headers and at most a few kilobytes of data from each.
func OpenWith(name string, open Opener) (*File, error) {
	f, err := openOne(name, open)
	if err != nil {
		return nil, err
	}
	if partCount(f) <= 1 {
		return f, nil
	}
	return openSplit(name, f, open)
}

// Read is like [Open] for a single file of the given size, such as one in memory. It never closes source.
func Read(source io.ReaderAt, size int64) (*File, error) {
	f, err := readOne(source, size)
	if err != nil {
		return nil, err
	}
	if count := partCount(f); count > 1 {
		return nil, fmt.Errorf("it is one of %d parts of a model, which are opened by name", count)
	}
	return f, nil
}

func openOnDisk(path string) (io.ReaderAt, int64, error) {
	// This comes before opening, which would block on a named pipe.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s: %w: it is a folder, pipe or device", path, ErrNotGGUF)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// openOne opens a whole model or a single part.
func openOne(name string, open Opener) (*File, error) {
	content, size, err := open(name)
	if err != nil {
		return nil, err
	}
	closer, closable := content.(io.Closer)
	f, err := readOne(content, size)
	if err != nil {
		if closable {
			_ = closer.Close()
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if closable {
		f.closers = []io.Closer{closer}
	}
	return f, nil
}

// readOne reads and checks the header of a whole model or a single part.
func readOne(source io.ReaderAt, size int64) (*File, error) {
	if err := checkMagic(source); err != nil {
		return nil, err
	}
	f := &File{Size: size, source: wholeReader{source}}
	header := headerReader{source: f.source, size: size}
	var err error
	f.Metadata, f.Tensors, err = header.read()
	if err != nil {
		return nil, err
	}
	f.index, err = indexTensors(f.Tensors)
	if err != nil {
		return nil, err
	}
	if err := f.locateData(header.offset); err != nil {
		return nil, err
	}
	if err := f.checkScalesComeFirst(); err != nil {
		return nil, err
	}
	return f, nil
}

// Close releases the file. Metadata and Tensors stay valid.
func (f *File) Close() error {
	var errs []error
	for _, closer := range f.closers {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// Tensor finds a tensor by name.
func (f *File) Tensor(name string) (Tensor, bool) {
	i, ok := f.index[name]
	if !ok {
		return Tensor{}, false
	}
	return f.Tensors[i], true
}

// Data returns a reader of the tensor's encoded rows. Reads fail with ErrTruncated if the file has shrunk.
func (f *File) Data(t Tensor) *io.SectionReader {
	if t.fromI2S {
		return io.NewSectionReader(i2sReader{file: f, tensor: t}, 0, t.Size())
	}
	return io.NewSectionReader(f.source, t.Offset, t.Size())
}

// Floats reads and decodes a whole tensor.
func (f *File) Floats(t Tensor) ([]float32, error) {
	data := make([]byte, t.Size())
	if _, err := f.Data(t).ReadAt(data, 0); err != nil {
		return nil, fmt.Errorf("read tensor %q: %w", t.Name, err)
	}
	weights := make([]float32, t.Weights())
	Decode(t.Type, weights, data)
	return weights, nil
}

// A wholeReader serves ranges known to have existed. It turns an early end into an error, which io.EOF is
// not: that would pass for the end of a tensor.
type wholeReader struct{ source io.ReaderAt }

func (r wholeReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.source.ReadAt(p, offset)
	switch {
	case n == len(p):
		return n, nil
	case errors.Is(err, io.EOF):
		return n, fmt.Errorf("%w: it shrank after it was opened", ErrTruncated)
	}
	return n, err
}
