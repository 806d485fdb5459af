// Package hub turns a model's name into the path of a local GGUF file, downloading and converting as needed.
//
// A name is a file, a folder, a Hugging Face repository as owner/repo or owner/repo@revision, an hf:// name
// or a page's URL, or the short name of a published Bonsai model. All but a file may end in a :tag that picks
// one quantization, as in "bonsai-8b:Q1_0". Downloads go into the standard Hugging Face cache, which other
// tools share. Several goroutines or processes may use one cache at once.
package hub

// A name goes one way: parseName makes a reference of it, locate finds where its model is (in the cache or on
// the hub, as GGUF or as safetensors), and obtain downloads and converts it, or inspect reads its header.

import (
	"context"
	"errors"
	"fmt"

	"prism/gguf"
	"prism/internal/convert"
)

var (
	// ErrNotFound is wrapped by errors about a name that matches no model, or none that the token may read.
	ErrNotFound = errors.New("model not found")
	// ErrOffline is wrapped when a download is needed and Options.Offline forbids it.
	ErrOffline = errors.New("downloads are turned off")
	// ErrChecksum is wrapped when a download does not have the hash that the hub lists for it.
	ErrChecksum = errors.New("the download does not match the hub's hash")
)

// Action is a slow step.
type Action string

// The steps that report progress.
const (
	Waiting     Action = "waiting for another process that is using"
	RateLimited Action = "waiting out the rate limit of"
	Checking    Action = "checking"
	Downloading Action = "downloading"
	Converting  Action = "converting"
)

// Progress says that Done of Total bytes of an action on the named file or model are finished.
// For [RateLimited] it counts seconds, and Name is the server's.
type Progress struct {
	Action      Action
	Name        string
	Done, Total int64
}

// Resolve returns the path of the model's GGUF file, or of its first part. Safetensors weights are converted
// once, to Q8_0 (BERT to F16), or to the type in the tag f16 or q8_0.
//
// It does not use the network for a model that it has resolved before, unless that was converted by an
// earlier converter and the safetensors are gone. If converting again fails, it returns the earlier file.
func Resolve(ctx context.Context, name string, options Options) (string, error) {
	ref, s, err := openName(name, options)
	if err != nil || ref.file != "" {
		return ref.file, err
	}
	at, err := s.locate(ctx, ref.selector)
	if err != nil {
		return "", err
	}
	path, err := s.obtain(ctx, at)
	if err != nil && at.fallback != "" && ctx.Err() == nil {
		s.noticeFallback(err)
		return at.fallback, nil
	}
	return path, err
}

// Pull is like Resolve, but always asks the hub for a repository's current files, and checks cached ones
// against their hashes.
func Pull(ctx context.Context, name string, options Options) (string, error) {
	ref, s, err := openName(name, options)
	if err != nil || ref.file != "" {
		return ref.file, err
	}
	at, err := s.locateNewest(ctx, ref.selector)
	if err != nil {
		return "", err
	}
	return s.obtain(ctx, at)
}

// Convert writes the safetensors weights of a folder or repository to the file out, with matrices of type F16
// or Q8_0. A vision encoder goes beside it, with .mmproj.gguf for .gguf, and [Options.Notice] is told.
func Convert(ctx context.Context, name, out string, kind gguf.Type, options Options) error {
	ref, s, err := openName(name, options)
	if err != nil {
		return err
	}
	if ref.file != "" || ref.tag != "" || !ref.allowsSafetensors() {
		return fmt.Errorf("cannot convert %s: name a folder or an owner/repo with safetensors weights, "+
			"without a tag", name)
	}
	dir, err := s.newestSafetensors(ctx)
	if err != nil {
		return err
	}
	if err := convert.Convert(ctx, dir, out, kind, s.convertOptions()); err != nil {
		return err
	}
	return s.convertProjectorBeside(ctx, dir, out, kind)
}

// openName parses a name and returns the store of its source, which is nil for a file.
func openName(name string, options Options) (reference, *store, error) {
	ref, err := parseName(name, options.endpoint())
	if err != nil || ref.file != "" {
		return ref, nil, err
	}
	s, err := newStore(ref, options)
	return ref, s, err
}
