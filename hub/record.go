package hub

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
)

const recordFile = "record.json"

// A record is what prism remembers about a source. Every field may be missing: without it, prism asks the hub
// or converts again, and deletes less.
type record struct {
	Source string `json:"source"`
	// The main branch's view lies at the top, and those of other revisions in Views.
	view
	Views map[string]view `json:"views,omitempty"`
	// Downloads maps blobs that prism fetched, or began to, to their file names. Other blobs are other tools'
	// property.
	Downloads map[string]string `json:"downloads,omitempty"`
	// Pinned maps the commits and blobs that were fetched for a revision other than main to that revision.
	Pinned map[string]string `json:"pinned,omitempty"`
	// Converters maps each conversion, as FOLDER/FILE, to the convert.Version that made it.
	Converters map[string]int `json:"converters,omitempty"`
}

// A view is what the hub last said about one revision.
type view struct {
	// Models lists the revision's GGUF models, so that a tag means the same with and without the network.
	Models []string `json:"models,omitempty"`
	// SmallestMTP is the one of them that the tag mtp means, if any.
	SmallestMTP string `json:"smallest_mtp,omitempty"`
	// Fetched is the fingerprint of the safetensors snapshot that was last seen to have all that the hub
	// lists, and FetchedCommit its commit.
	Fetched       string `json:"fetched,omitempty"`
	FetchedCommit string `json:"fetched_commit,omitempty"`
	// TopFiles are the files in that commit's top folder, and its settings below that. A later converter may
	// read more of them.
	TopFiles []string `json:"top_files,omitempty"`
}

func (r *record) viewOf(revision string) view {
	if revision == "" {
		return r.view
	}
	return r.Views[revision]
}

func (r *record) forgetBlob(hash string) {
	delete(r.Downloads, hash)
	delete(r.Pinned, hash)
}

// readRecord treats a missing or damaged record as empty.
func readRecord(dir string) *record {
	r := new(record)
	text, err := os.ReadFile(filepath.Join(dir, recordFile))
	if err != nil || json.Unmarshal(text, r) != nil {
		r = new(record)
	}
	makeIfNil(&r.Views)
	makeIfNil(&r.Downloads)
	makeIfNil(&r.Pinned)
	makeIfNil(&r.Converters)
	return r
}

func makeIfNil[V any](m *map[string]V) {
	if *m == nil {
		*m = map[string]V{}
	}
}

// updateRecord needs the store's lock. It writes only on a change, so that retrying on a full disk needs no
// space.
func (s *store) updateRecord(change func(*record)) error {
	r := readRecord(s.own)
	before, _ := json.Marshal(r)
	r.Source = s.source
	change(r)
	after, err := json.Marshal(r)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	return writeFile(filepath.Join(s.own, recordFile), after)
}

// updateView changes the view of the store's revision. It needs the store's lock.
func (s *store) updateView(change func(*view)) error {
	return s.updateRecord(func(r *record) {
		v := r.viewOf(s.revision)
		change(&v)
		if s.revision == "" {
			r.view = v
		} else {
			r.Views[s.revision] = v
		}
	})
}

func (s *store) view() view { return readRecord(s.own).viewOf(s.revision) }
