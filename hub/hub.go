// Package hub turns a model's name into the path of a local GGUF file, downloading and converting as needed.
//
// A name is a file, a folder, a Hugging Face repository as owner/repo, or the short name of a published Bonsai model.
// All but a file may end in a :tag that picks one quantization, as in "bonsai-8b:Q1_0". Downloads go into the
// standard Hugging Face cache, which other tools share. Several goroutines or processes may use one cache at once.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// Options says where models come from and where they go. Empty fields follow Hugging Face's environment variables.
type Options struct {
	// Home holds the cache. The default is $HF_HOME, else ~/.cache/huggingface, with downloads in $HF_HUB_CACHE if that is set.
	Home string
	// Endpoint is the hub's URL. The default is $HF_ENDPOINT, else https://huggingface.co.
	Endpoint string
	// Token is sent to Endpoint and to no other host. The default is $HF_TOKEN, else the one saved by `hf auth login`.
	Token string
	// Offline forbids use of the network, as does HF_HUB_OFFLINE=1.
	Offline bool
	// Transport makes the requests. The default is http.DefaultTransport.
	Transport http.RoundTripper
	// Progress, if set, is called often during slow steps, on the caller's goroutine.
	Progress func(Progress)
}

// Action is a slow step.
type Action string

// The steps that report progress.
const (
	Waiting     Action = "waiting for another process that is using"
	Checking    Action = "checking"
	Downloading Action = "downloading"
	Converting  Action = "converting"
)

// Progress says that Done of Total bytes of an action on the named file or model are finished.
type Progress struct {
	Action      Action
	Name        string
	Done, Total int64
}

// Resolve returns the path of the model's GGUF file. It does not use the network for a model that it has resolved before.
// Safetensors weights are converted once, to Q8_0, or to F16 with the tag f16.
func Resolve(ctx context.Context, name string, options Options) (string, error) {
	return locate(ctx, name, options, (*store).resolve)
}

// Pull is like Resolve, but always asks the hub for a repository's current files, and checks cached ones against their hashes.
func Pull(ctx context.Context, name string, options Options) (string, error) {
	return locate(ctx, name, options, (*store).pull)
}

func locate(ctx context.Context, name string, options Options, remote func(*store, context.Context, string) (string, error)) (string, error) {
	ref, err := parseName(name)
	if err != nil || ref.file != "" {
		return ref.file, err
	}
	s, err := newStore(ref.source, options)
	if err != nil {
		return "", err
	}
	if s.isFolder() {
		return s.resolveFolder(ctx, ref.tag)
	}
	return remote(s, ctx, ref.tag)
}

// Convert writes the safetensors weights of a folder or repository to the file out, with matrices of type F16 or Q8_0.
func Convert(ctx context.Context, name, out string, kind gguf.Type, options Options) error {
	ref, err := parseName(name)
	if err != nil {
		return err
	}
	if ref.file != "" || ref.tag != "" {
		return fmt.Errorf("cannot convert %s: name a folder or an owner/repo with safetensors weights, without a tag", name)
	}
	s, err := newStore(ref.source, options)
	if err != nil {
		return err
	}
	dir := s.source
	if !s.isFolder() {
		if dir, err = s.safetensors(ctx); err != nil {
			return err
		}
	}
	return s.convert(ctx, dir, out, kind)
}

// withDefaults fills in the options, and returns the folder for downloads.
func (o Options) withDefaults() (_ Options, downloads string, err error) {
	if o.Home == "" {
		downloads = os.Getenv("HF_HUB_CACHE")
		o.Home = os.Getenv("HF_HOME")
	}
	if o.Home == "" {
		o.Home = filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface")
	}
	downloads = cmp.Or(downloads, filepath.Join(o.Home, "hub"))
	for _, dir := range []*string{&o.Home, &downloads} {
		if *dir, err = expand(*dir); err != nil {
			return o, "", fmt.Errorf("no folder for the model cache; set HF_HOME: %w", err)
		}
	}
	o.Endpoint = cmp.Or(o.Endpoint, os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	o.Offline = o.Offline || slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv("HF_HUB_OFFLINE")))
	if o.Transport == nil {
		o.Transport = http.DefaultTransport
	}
	if o.Progress == nil {
		o.Progress = func(Progress) {}
	}
	return o, downloads, nil
}

// expand makes a path absolute. As in Hugging Face's tools, it may start with ~.
func expand(path string) (string, error) {
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path), "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return filepath.Abs(path)
}

// conversionType reads a tag on a model that has only safetensors weights.
func conversionType(tag string) (gguf.Type, error) { return convert.ParseType(cmp.Or(tag, "q8_0")) }
