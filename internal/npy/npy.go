// Package npy reads and writes float32 matrices in NumPy's .npy format, version 1.0.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
)

const (
	magic       = "\x93NUMPY\x01\x00"
	description = "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }"
	alignment   = 64
	lengthBytes = 2 // hold the header's length, after the magic
)

// Writer writes a matrix row by row.
type Writer struct {
	w   io.Writer
	row []byte
}

// NewWriter writes the header of a rows × columns matrix. The caller must write exactly that many rows.
func NewWriter(w io.Writer, rows, columns int) (*Writer, error) {
	header := fmt.Sprintf(description, rows, columns)
	// Spaces before the header's line feed make the data begin at a multiple of the alignment.
	unpadded := len(magic) + lengthBytes + len(header) + len("\n")
	padding := (alignment - unpadded%alignment) % alignment
	header += strings.Repeat(" ", padding) + "\n"
	start := binary.LittleEndian.AppendUint16([]byte(magic), uint16(len(header)))
	_, err := w.Write(append(start, header...))
	return &Writer{w: w}, err
}

// WriteRow writes the next row.
func (w *Writer) WriteRow(values []float32) error {
	w.row = w.row[:0]
	for _, value := range values {
		w.row = binary.LittleEndian.AppendUint32(w.row, math.Float32bits(value))
	}
	_, err := w.w.Write(w.row)
	return err
}

// ReadFile returns the rows of the float32 matrix in a file.
func ReadFile(path string) ([][]float32, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	rows, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rows, nil
}

func parse(data []byte) ([][]float32, error) {
	if !bytes.HasPrefix(data, []byte(magic)) || len(data) < len(magic)+lengthBytes {
		return nil, errors.New("not a version 1.0 .npy file")
	}
	header, data, _ := bytes.Cut(data[len(magic)+lengthBytes:], []byte("\n"))
	var rows, columns int32
	if _, err := fmt.Sscanf(string(header), description, &rows, &columns); err != nil || columns <= 0 {
		return nil, errors.New("not a float32 matrix")
	}
	if len(data)%4 != 0 || int64(rows)*int64(columns) != int64(len(data)/4) {
		return nil, fmt.Errorf("%d bytes of data do not make %d × %d values", len(data), rows, columns)
	}
	values := make([]float32, len(data)/4)
	if _, err := binary.Decode(data, binary.LittleEndian, values); err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(values, int(columns))), nil
}
