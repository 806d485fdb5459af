package verify

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"prism/internal/atomicfile"
)

// A fault at a guard page ends the process from C, where Go cannot recover. So the case in progress is always in a
// replay file, and a second copy of the program waits for this one to end, and names the case if the file is still there.
// The cases themselves cannot move to the second process: under an emulator it would run on another CPU, or not at all.

// watchVariable makes a process the watcher of the file that it names.
const watchVariable = "PRISM_VERIFY_WATCH"

func init() {
	if file := os.Getenv(watchVariable); file != "" {
		watch(file)
		os.Exit(0)
	}
}

func watch(file string) {
	_, _ = io.Copy(io.Discard, os.Stdin)
	text, _ := os.ReadFile(file)
	if f, err := ParseFailure(string(text)); err == nil {
		f.Problem = "the process died"
		fmt.Fprintf(os.Stderr, "\nprism: %q\nRun it again with: prism verify --replay %s\n", f.String(), file)
	}
}

// journal is a temporary folder of replay files. It is removed if nothing fails.
type journal struct {
	folder  string
	running *os.File
	longest int
	watcher *exec.Cmd
	alive   io.Closer // the watcher's input
}

func openJournal() (*journal, error) {
	folder, err := os.MkdirTemp("", "prism-verify-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for replay files: %w", err)
	}
	j := &journal{folder: folder}
	if j.running, err = os.Create(filepath.Join(folder, "running.json")); err != nil {
		_ = os.Remove(folder)
		return nil, err
	}
	if err := j.startWatcher(); err != nil {
		fmt.Fprintf(os.Stderr, "If this process dies, %s names the case.\n", j.running.Name())
	}
	return j, nil
}

func (j *journal) startWatcher() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	watcher := exec.Command(program)
	watcher.Env, watcher.Stderr = append(os.Environ(), watchVariable+"="+j.running.Name()), os.Stderr
	if j.alive, err = watcher.StdinPipe(); err != nil {
		return err
	}
	if err := watcher.Start(); err != nil {
		return err
	}
	j.watcher = watcher
	return nil
}

// begin records the run that is about to start, in one write that covers the previous one.
func (j *journal) begin(f *Failure) error {
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	for len(text) < j.longest {
		text = append(text, ' ')
	}
	j.longest = len(text)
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
	if j.watcher != nil {
		_ = j.alive.Close()
		_ = j.watcher.Wait()
	}
}
