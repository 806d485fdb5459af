package verify

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"prism/internal/atomicfile"
)

// journal is a temporary folder of replay files. It is removed if nothing fails.
type journal struct {
	folder       string
	running      *os.File // the case in progress
	runningBytes int
	stopWatching func()
}

func openJournal(watch func(file string) (stop func())) (*journal, error) {
	folder, err := os.MkdirTemp("", "prism-verify-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for replay files: %w", err)
	}
	running, err := os.Create(filepath.Join(folder, "running.json"))
	if err != nil {
		_ = os.Remove(folder)
		return nil, err
	}
	j := &journal{folder: folder, running: running, stopWatching: func() {}}
	if watch != nil {
		j.stopWatching = watch(running.Name())
	}
	return j, nil
}

// begin records the trial that is about to start, in one write that covers the previous one.
func (j *journal) begin(f *Failure) error {
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	for len(text) < j.runningBytes {
		text = append(text, ' ')
	}
	j.runningBytes = len(text)
	_, err = j.running.WriteAt(text, 0)
	return err
}

func (j *journal) save(f *Failure) error {
	file := filepath.Join(j.folder, f.Kernel+"-"+f.Path+".json")
	err := atomicfile.Write(file, func(w io.Writer) error { return json.NewEncoder(w).Encode(f) })
	f.File = file
	return err
}

func (j *journal) close() {
	_ = j.running.Close()
	_ = os.Remove(j.running.Name())
	_ = os.Remove(j.folder) // fails if it holds failures
	j.stopWatching()
}
