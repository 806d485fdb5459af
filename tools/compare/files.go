package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/atomicfile"
	"prism/internal/randommodel"
)

// A disguise is a type that package gguf does not write. Its tensors are written as another type of the same
// size, and their entries in the directory are then replaced.
type disguise struct{ written, declared gguf.Tensor }

// modelFile returns the path of a random-weight file, writing it if the folder has none. If layers is not 0,
// the file has only so many.
func modelFile(folder, size, weights string, layers int) (string, error) {
	name := fmt.Sprintf("bench-%s-%s", size, weights)
	if layers != 0 {
		name += fmt.Sprintf("-%d-layers", layers)
	}
	path := filepath.Join(folder, name+".gguf")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	return path, atomicfile.Write(path, func(w io.Writer) error {
		switch weights {
		case yardstick:
			return writeBitNet(w, size)
		case "Q2_0_G128":
			return writeLegacy(w, size)
		}
		shape, kind, err := randommodel.ParsePublished(size, weights)
		if err != nil {
			return err
		}
		shape.Layers = min(cmp.Or(layers, shape.Layers), shape.Layers)
		file, err := randommodel.Open(shape, kind)
		if err != nil {
			return err
		}
		return gguf.Write(w, file.Metadata, file.Tensors, copyFrom(file))
	})
}

// openRandom makes up weights of one type, in the shape that is published for another.
func openRandom(size string, published, weights gguf.Type) (*gguf.File, error) {
	shape, err := randommodel.Published(size, published)
	if err != nil {
		return nil, err
	}
	return randommodel.Open(shape, weights)
}

// copyFrom takes each tensor from a file.
func copyFrom(file *gguf.File) func(io.Writer, gguf.Tensor) error {
	return func(w io.Writer, t gguf.Tensor) error {
		source, _ := file.Tensor(t.Name)
		_, err := io.Copy(w, file.Data(source))
		return err
	}
}

// writeLegacy writes PQ2_0's blocks under the id of Q2_0, as the first ternary files have them.
func writeLegacy(w io.Writer, size string) error {
	file, err := openRandom(size, gguf.Q2_0, gguf.PQ2_0)
	if err != nil {
		return err
	}
	var disguises []disguise
	for _, t := range file.Tensors {
		if t.Type == gguf.PQ2_0 {
			declared := gguf.Tensor{Name: t.Name, Type: gguf.Q2_0, Shape: t.Shape}
			disguises = append(disguises, disguise{written: t, declared: declared})
		}
	}
	return writeDisguised(w, file.Metadata, file.Tensors, disguises, copyFrom(file))
}

// writeBitNet writes ik_llama.cpp's IQ2_BN, whose row is a float32 scale and then two bits for each weight.
// The embedding stays Q1_0, or F16 in BitNet's own shape.
func writeBitNet(w io.Writer, size string) error {
	const bitNet gguf.Type = 135
	file, err := openRandom(size, gguf.Q1_0, gguf.Q1_0)
	if err != nil {
		return err
	}
	var disguises []disguise
	tensors := slices.Clone(file.Tensors)
	for i, t := range tensors {
		if t.Type == gguf.Q1_0 && t.Name != arch.EmbeddingName {
			tensors[i] = gguf.Tensor{Name: t.Name, Type: gguf.F32, Shape: []int{1 + t.Columns()/16, t.Rows()}}
			declared := gguf.Tensor{Name: t.Name, Type: bitNet, Shape: t.Shape}
			disguises = append(disguises, disguise{written: tensors[i], declared: declared})
		}
	}
	return writeDisguised(w, file.Metadata, tensors, disguises, func(w io.Writer, t gguf.Tensor) error {
		source, _ := file.Tensor(t.Name)
		if source.Type == t.Type {
			return copyFrom(file)(w, t)
		}
		scale := float32(1 / math.Sqrt(float64(source.Columns())))
		row := binary.LittleEndian.AppendUint32(nil, math.Float32bits(scale))
		for range source.Columns() / 4 {
			row = append(row, byte(rand.N(3)|rand.N(3)<<2|rand.N(3)<<4|rand.N(3)<<6))
		}
		_, err := w.Write(bytes.Repeat(row, t.Rows()))
		return err
	})
}

// writeDisguised holds back the header until the first tensor's data is due, and alters it then.
func writeDisguised(
	w io.Writer,
	metadata gguf.Metadata,
	tensors []gguf.Tensor,
	disguises []disguise,
	data func(io.Writer, gguf.Tensor) error,
) error {
	var header bytes.Buffer
	out := &struct{ io.Writer }{&header}
	return gguf.Write(out, metadata, tensors, func(tensorOut io.Writer, t gguf.Tensor) error {
		if out.Writer != w {
			for _, d := range disguises {
				at := bytes.LastIndex(header.Bytes(), directoryEntry(d.written))
				copy(header.Bytes()[at:], directoryEntry(d.declared))
			}
			if _, err := header.WriteTo(w); err != nil {
				return err
			}
			out.Writer = w
		}
		return data(tensorOut, t)
	})
}

// directoryEntry returns a tensor's entry in a file, up to its offset.
func directoryEntry(t gguf.Tensor) []byte {
	entry := append(binary.LittleEndian.AppendUint64(nil, uint64(len(t.Name))), t.Name...)
	entry = binary.LittleEndian.AppendUint32(entry, uint32(len(t.Shape)))
	for _, size := range t.Shape {
		entry = binary.LittleEndian.AppendUint64(entry, uint64(size))
	}
	return binary.LittleEndian.AppendUint32(entry, uint32(t.Type))
}
