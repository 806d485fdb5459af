// Package gguf reads and writes GGUF model files, and converts their tensors to and from float32.
//
// Files are untrusted: opening one checks every count, shape and extent, and takes memory in proportion to its header.
// Tensor data is read on request and never mapped, so a file that shrinks while open gives an error, not a signal.
package gguf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

var (
	// ErrNotGGUF is wrapped by errors about files in another format.
	ErrNotGGUF = errors.New("not a GGUF file")
	// ErrTruncated is wrapped by errors about files that end too early.
	ErrTruncated = errors.New("the file is cut short")
	// ErrUnsupportedType is wrapped by errors about tensors whose type is not among Types.
	ErrUnsupportedType = errors.New("unsupported tensor type")
)

// File is an open GGUF file. Its methods are safe for concurrent use.
type File struct {
	Metadata Metadata
	// Tensors is in the order of the file's directory. Each has a supported type, 1 to 4 positive dimensions,
	// rows of whole blocks, a unique name, and data of its own inside the file.
	Tensors []Tensor
	// Size is the length of the file, and HeaderSize that of the part before the tensor data.
	Size, HeaderSize int64
	// LegacyQ2 says that the file stores group-128 blocks under the id of Q2_0. Tensors reports those as PQ2_0.
	LegacyQ2 bool

	source io.ReaderAt
	closer io.Closer
	index  map[string]int
}

// Open reads and checks the header of the file at path. The caller must close the result.
func Open(path string) (*File, error) {
	// This comes before opening, which would block on a named pipe.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: %w: it is a folder, pipe or device", path, ErrNotGGUF)
	}
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var f *File
	size, err := source.Seek(0, io.SeekEnd)
	if err == nil {
		f, err = Read(source, size)
	}
	if err != nil {
		_ = source.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.closer = source
	return f, nil
}

// Read is like Open for a file of the given size that is held elsewhere, such as in memory.
func Read(source io.ReaderAt, size int64) (*File, error) {
	if err := checkMagic(source); err != nil {
		return nil, err
	}
	f := &File{Size: size, source: wholeReader{source}}
	header := headerReader{source: f.source, size: size}
	var err error
	if f.Metadata, f.Tensors, err = header.read(); err != nil {
		return nil, err
	}
	if parts, _ := GetOr(f.Metadata, "split.count", 1); parts > 1 {
		return nil, fmt.Errorf("it is one of %d parts of a model; join them with llama-gguf-split --merge", parts)
	}
	if f.index, err = indexTensors(f.Tensors); err != nil {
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

// checkMagic names the things that people commonly end up with in place of a model.
func checkMagic(source io.ReaderAt) error {
	start := make([]byte, 64)
	n, err := source.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start = start[:n]
	switch {
	case bytes.HasPrefix(start, []byte(magic)):
		return nil
	case n == 0:
		return fmt.Errorf("%w: it is empty; download it again", ErrTruncated)
	case bytes.Contains(start, []byte("version https://git-lfs")):
		return fmt.Errorf("%w: it is a Git LFS pointer; run `git lfs pull`, or download the file itself", ErrNotGGUF)
	case n > 9 && string(start[4:10]) == "\x00\x00\x00\x00{\"":
		return fmt.Errorf("%w: it holds safetensors; name the folder that has it and its config.json", ErrNotGGUF)
	case bytes.HasPrefix(bytes.TrimLeft(start, "\ufeff \t\r\n"), []byte("<")):
		return fmt.Errorf("%w: it is an HTML page; download from the file's /resolve/ link, or use `prism pull`", ErrNotGGUF)
	}
	return fmt.Errorf("%w: it starts with %q", ErrNotGGUF, start[:min(n, 8)])
}

// locateData makes the tensors' offsets absolute and checks them against each other and the file's size.
func (f *File) locateData(headerEnd int64) error {
	alignment, err := f.Metadata.alignment()
	if err != nil {
		return err
	}
	f.HeaderSize = min(alignUp(headerEnd, alignment), f.Size)
	for i, t := range f.Tensors {
		if t.Offset%alignment != 0 {
			return fmt.Errorf("tensor %q is not aligned to %d bytes", t.Name, alignment)
		}
		f.Tensors[i].Offset += alignUp(headerEnd, alignment)
	}
	sorted := extents(f.Tensors, f.Size)
	if f.LegacyQ2, err = settleQ2(sorted, alignment); err != nil {
		return err
	}
	return checkExtents(sorted, f.Size)
}

// checkScalesComeFirst refuses a third use of id 42, group-128 blocks that end with their scale, which would run and give
// nonsense. Ternary codes are never 3 and a scale's bit pairs often are, so a sample shows which end holds the scale.
func (f *File) checkScalesComeFirst() error {
	const sampleBlocks, blockBytes = 256, 34
	i := slices.IndexFunc(f.Tensors, func(t Tensor) bool { return t.Type == PQ2_0 && t.Size() >= sampleBlocks*blockBytes })
	if !f.LegacyQ2 || i < 0 {
		return nil
	}
	sample := make([]byte, sampleBlocks*blockBytes)
	if _, err := f.Data(f.Tensors[i]).ReadAt(sample, 0); err != nil {
		return err
	}
	threesAtEnd := 0
	for at, b := range sample {
		if b&(b>>1)&0x55 == 0 {
			continue
		}
		if at%blockBytes < blockBytes-2 {
			return nil
		}
		threesAtEnd++
	}
	if threesAtEnd > sampleBlocks/8 {
		return errors.New("its Q2_0 blocks store the scale last, which is no standard layout; use a PQ2_0 file of this model")
	}
	return nil
}

// Close releases the file. Metadata and Tensors stay valid.
func (f *File) Close() error {
	if f.closer == nil {
		return nil
	}
	return f.closer.Close()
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

// A wholeReader serves ranges known to have existed, so that an early end cannot pass for the end of a tensor.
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
