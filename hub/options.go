package hub

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Options says where models come from and where they go. Empty fields follow the environment variables of
// Hugging Face's own client, under their current and their older names.
type Options struct {
	// Home holds the cache. The default is $HF_HOME, else ~/.cache/huggingface, with downloads in
	// $HF_HUB_CACHE and conversions in $HF_ASSETS_CACHE if those are set.
	Home string
	// Endpoint is the hub's URL. The default is $HF_ENDPOINT, else https://huggingface.co.
	Endpoint string
	// Token is sent to Endpoint and to no other host. The default is $HF_TOKEN, else the one saved by
	// `hf auth login`, or none with HF_HUB_DISABLE_IMPLICIT_TOKEN=1.
	Token string
	// Offline forbids use of the network, as does HF_HUB_OFFLINE=1.
	Offline bool
	// Transport makes the requests. The default is http.DefaultTransport.
	Transport http.RoundTripper
	// Progress, if set, is called often during slow steps, on the caller's goroutine.
	Progress func(Progress)
	// Notice, if set, is told of a failure that is being worked around, such as a token that has expired or a
	// rate limit, and of a faster file than the one being downloaded.
	Notice func(message string)
}

// settings are Options with the defaults filled in, but for the token, which is read only when needed.
type settings struct {
	Options
	// downloadsRoot has a folder for each repository, in Hugging Face's layout.
	downloadsRoot string
	// ownRoot has a folder for each repository or local folder, with its record and conversions.
	ownRoot string
}

func newSettings(o Options) (settings, error) {
	var downloads, assets string
	if o.Home == "" {
		userCache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache")
		o.Home = cmp.Or(pathVariable("HF_HOME"), filepath.Join(userCache, "huggingface"))
		downloads = pathVariable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE")
		assets = pathVariable("HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE")
	}
	o.Endpoint = o.endpoint()
	o.Offline = o.Offline || switchVariable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")
	if o.Transport == nil {
		o.Transport = http.DefaultTransport
	}
	if o.Progress == nil {
		o.Progress = func(Progress) {}
	}
	if o.Notice == nil {
		o.Notice = func(string) {}
	}
	s := settings{
		Options:       o,
		downloadsRoot: cmp.Or(downloads, filepath.Join(o.Home, "hub")),
		ownRoot:       filepath.Join(cmp.Or(assets, filepath.Join(o.Home, "assets")), "prism"),
	}
	for _, dir := range []*string{&s.Home, &s.downloadsRoot, &s.ownRoot} {
		expanded, err := expandPath(*dir)
		if err != nil {
			return s, fmt.Errorf("no folder for the model cache; set HF_HOME: %w", err)
		}
		*dir = expanded
	}
	return s, nil
}

func (o Options) endpoint() string {
	return cmp.Or(o.Endpoint, os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
}

// A credential is a token, if there is one, and where it came from, or why there is none.
type credential struct{ token, origin string }

const noImplicitToken = "HF_HUB_DISABLE_IMPLICIT_TOKEN"

func (s settings) credential() credential {
	if token := strings.TrimSpace(s.Token); token != "" {
		return credential{token: token, origin: "Options.Token"}
	}
	if switchVariable(noImplicitToken) {
		return credential{origin: noImplicitToken}
	}
	for _, name := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if token := strings.TrimSpace(os.Getenv(name)); token != "" {
			return credential{token: token, origin: name}
		}
	}
	// A token that cannot be read is none: public repositories still work.
	path, _ := expandPath(cmp.Or(pathVariable("HF_TOKEN_PATH"), filepath.Join(s.Home, "token")))
	saved, _ := os.ReadFile(path)
	return credential{token: strings.TrimSpace(strings.TrimPrefix(string(saved), "\ufeff")), origin: path}
}

// variable returns the first of the environment variables that is not empty.
func variable(names ...string) string {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
}

func switchVariable(names ...string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(variable(names...)))
}

var variablePattern = regexp.MustCompile(`\$\w+|\$\{\w+\}`)

// pathVariable replaces $NAME in the value, as Hugging Face's client does. Unlike os.ExpandEnv, that leaves
// the names of unset variables in place.
func pathVariable(names ...string) string {
	return variablePattern.ReplaceAllStringFunc(variable(names...), func(mention string) string {
		if value, ok := os.LookupEnv(strings.Trim(mention, "${}")); ok {
			return value
		}
		return mention
	})
}

// expandPath makes a path absolute. As in Hugging Face's tools, it may start with ~.
func expandPath(path string) (string, error) {
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path)+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return filepath.Abs(path)
}
