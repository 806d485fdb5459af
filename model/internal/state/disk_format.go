package state

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
)

// A prefix's file is, in little-endian order:
//
//   - a prefixHeader;
//   - a summary, in JSON;
//   - a saved sequence of the prefix's length, whose final row is zeros if the prefix has none.
//
// Its name is a digest of its key, which is nowhere else in the file, and one of its summary. The first
// covers the version, so a release never meets a file of another. Such files go when their room is needed.
const (
	prefixMagic   = "prismpre"
	prefixVersion = 1
	digestBytes   = 16
)

var prefixFileName = regexp.MustCompile(`^[0-9a-f]{32}-[0-9a-f]{32}\.prefix$`)

type prefixHeader struct {
	Magic                  [len(prefixMagic)]byte
	Version                uint32
	SummaryBytes, Checksum uint32 // a CRC-32 of the summary
}

// A summary is all that is needed to tell whether a file is of use to a prompt.
type summary struct {
	History           History
	Length            int
	Lasting, HasFinal bool
	// Nonce keeps those who can list the folder from trying guesses at a prompt against the file's name.
	Nonce string
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:digestBytes])
}

func keyDigest(key Key) string {
	// Identity holds only numbers, so the scope, which is last, cannot pass for a part of it.
	return digest(fmt.Append(nil, prefixVersion, fileVersion, key.Identity, key.AtCutPoints, " ", key.Scope))
}

func storedName(key Key, summary []byte) string {
	return keyDigest(key) + "-" + digest(summary) + ".prefix"
}

// encodeSummary returns the name of a prefix's file, and what that holds before the saved sequence.
func encodeSummary(e *prefix) (name string, start []byte, err error) {
	text, err := json.Marshal(summary{
		History:  e.history,
		Length:   e.length,
		Lasting:  e.lasting,
		HasFinal: e.final != nil,
		Nonce:    rand.Text(),
	})
	if err != nil {
		return "", nil, err
	}
	start, err = binary.Append(nil, binary.LittleEndian, prefixHeader{
		Magic:        [len(prefixMagic)]byte([]byte(prefixMagic)),
		Version:      prefixVersion,
		SummaryBytes: uint32(len(text)),
		Checksum:     crc32.ChecksumIEEE(text),
	})
	return storedName(e.key, text), append(start, text...), err
}

// A prefixFile is a prefix's file that has been read as far as its saved sequence.
type prefixFile struct {
	*os.File
	summary []byte
	rest    io.Reader
	left    int64 // in rest
}

func openPrefixFile(path string) (*prefixFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &prefixFile{File: file, rest: bufio.NewReader(file)}
	if err := f.readSummary(); err != nil {
		_ = file.Close() // it was only read
		return nil, err
	}
	return f, nil
}

func (f *prefixFile) readSummary() error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var header prefixHeader
	if err := binary.Read(f.rest, binary.LittleEndian, &header); err != nil {
		return nameCutShort(err)
	}
	f.left = info.Size() - int64(binary.Size(header)) - int64(header.SummaryBytes)
	if string(header.Magic[:]) != prefixMagic || header.Version != prefixVersion || f.left < 0 {
		return damaged("its header is wrong")
	}
	f.summary = make([]byte, header.SummaryBytes)
	if _, err := io.ReadFull(f.rest, f.summary); err != nil {
		return nameCutShort(err)
	}
	if crc32.ChecksumIEEE(f.summary) != header.Checksum {
		return damaged("the checksum of its summary is wrong")
	}
	return nil
}

// readStored describes a file whose name has a key's digest.
func readStored(path string, key Key, layout *Layout) (*stored, error) {
	f, err := openPrefixFile(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	var s summary
	name := filepath.Base(path)
	if json.Unmarshal(f.summary, &s) != nil || s.Length < 1 || s.Length > s.History.Len() ||
		name != storedName(key, f.summary) {
		return nil, damaged("its summary is wrong")
	}
	e := &stored{name: name, prefix: prefix{key: key, layout: layout, history: s.History, lasting: s.Lasting}}
	e.length = s.Length
	if s.HasFinal {
		e.final = []float32{}
	}
	if layout.Hybrid() {
		e.recurrent = &block{}
	}
	return e, nil
}
