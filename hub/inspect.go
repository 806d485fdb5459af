package hub

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"prism/gguf"
	"prism/internal/convert"
)

// A Preview describes the file that [Resolve] would return.
type Preview struct {
	// File has the model's header. The caller must close it.
	File *gguf.File
	// Path is the GGUF file, if that is on disk already.
	Path string
	// Origin is otherwise what it would come from: the file or repository as an hf:// name, or a folder.
	Origin string
	// Converts says that Origin has safetensors, and that File is their conversion with zeros for data.
	Converts bool
	// DownloadBytes is the size of the files that are needed from the hub.
	DownloadBytes int64
}

// Inspect finds a model as [Resolve] does, but changes nothing in the cache and downloads no weights.
// Of a model on the hub it reads the headers, by ranges, and for safetensors the settings and tokenizer too.
func Inspect(ctx context.Context, name string, options Options) (Preview, error) {
	ref, s, err := openName(name, options)
	if err != nil {
		return Preview{}, err
	}
	at := location{path: ref.file}
	if ref.file == "" {
		at, err = s.locate(ctx, ref.selector)
		if err != nil {
			return Preview{}, err
		}
	}
	var p Preview
	switch {
	case at.path != "" || at.fallback != "":
		p.Path = cmp.Or(at.path, at.fallback)
		p.File, err = gguf.Open(p.Path)
	case at.model != "":
		remote := s.newRemoteFiles(ctx, at.listing)
		p.File, err = gguf.OpenWith(at.model, remote.open)
		p.Origin = s.uri() + "/" + at.model
		p.DownloadBytes = remote.uncachedBytes
	case at.dir != "":
		p.File, err = s.outline(at.dir, at.kind, nil)
		p.Origin = at.dir
		p.Converts = true
	default:
		remote := s.newRemoteFiles(ctx, at.listing)
		p.File, err = s.outlineRemote(remote, at.kind)
		p.Origin = s.uri()
		p.Converts = true
		p.DownloadBytes = remote.uncachedBytes
	}
	return p, err
}

// uri is the store's repository and revision as an hf:// name.
func (s *store) uri() string {
	if s.revision == "" {
		return "hf://" + s.source
	}
	return "hf://" + s.source + "@" + url.PathEscape(s.revision)
}

// outline returns the header that the conversion of the model in dir would have.
// Its weights are in dir too, unless open is given.
func (s *store) outline(dir string, kind gguf.Type, open gguf.Opener) (*gguf.File, error) {
	metadata, tensors, err := convert.Preview(dir, kind, s.convertOptions(), open)
	if err != nil {
		return nil, fmt.Errorf("cannot convert %s: %w", s.name(), err)
	}
	return gguf.Outline(metadata, tensors)
}

// outlineRemote puts the settings in a temporary folder, and leaves the weights on the hub.
func (s *store) outlineRemote(remote *remoteFiles, kind gguf.Type) (*gguf.File, error) {
	dir, err := os.MkdirTemp("", "prism-info-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, name := range settingsAmong(remote.listing.names()) {
		f, err := remote.find(name)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		if err := remote.listing.downloadTo(remote.ctx, f, path); err != nil {
			return nil, fmt.Errorf("download %s: %w", name, err)
		}
	}
	return s.outline(dir, kind, remote.open)
}

// remoteFiles opens a listing's files for reading by ranges, and adds up what downloading them would take.
type remoteFiles struct {
	ctx           context.Context
	listing       *listing
	repo          repoDir
	uncachedBytes int64
}

func (s *store) newRemoteFiles(ctx context.Context, l *listing) *remoteFiles {
	return &remoteFiles{ctx: ctx, listing: l, repo: s.repo}
}

func (r *remoteFiles) find(name string) (remoteFile, error) {
	f, err := r.listing.file(name)
	if err == nil && !hasFiles(r.repo.join("blobs"), f.Hash) {
		r.uncachedBytes += f.Size
	}
	return f, err
}

// open is a gguf.Opener.
func (r *remoteFiles) open(name string) (io.ReaderAt, int64, error) {
	f, err := r.find(name)
	if err != nil {
		return nil, 0, err
	}
	return &rangeReader{ctx: r.ctx, listing: r.listing, file: f}, f.Size, nil
}
