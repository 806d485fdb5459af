package terminal

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
)

// quietTime is how long a task may take without being shown.
const quietTime = 500 * time.Millisecond

// Progress shows one task at a time: as a bar on a terminal, and elsewhere as one line that names it.
// It is safe for concurrent use.
type Progress struct {
	out io.Writer

	mu      sync.Mutex
	task    string
	started time.Time
	bar     *progressbar.ProgressBar
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out io.Writer) *Progress { return &Progress{out: out} }

// Count reports that done of a task's total steps are finished. Naming another task ends the one before.
func (p *Progress) Count(task string, done, total int) {
	p.update(task, int64(done), int64(total), false)
}

// Bytes is like Count for a task that is measured in bytes.
func (p *Progress) Bytes(task string, done, total int64) { p.update(task, done, total, true) }

// Clear ends the current task and removes its bar. Call it before printing anything else.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

func (p *Progress) clear() {
	if p.bar != nil && Is(p.out) {
		_, _ = io.WriteString(p.out, "\r\x1b[K") // the whole line: it may end in an echoed ^C
	}
	p.task = ""
	p.bar = nil
}

func (p *Progress) update(task string, done, total int64, bytes bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if task != p.task {
		p.clear()
		p.task = task
		p.started = time.Now()
	}
	if p.bar == nil && done < total && time.Since(p.started) >= quietTime {
		p.bar = p.newBar(total, bytes)
	}
	if p.bar != nil {
		_ = p.bar.Set64(min(done, total))
	}
}

func (p *Progress) newBar(total int64, bytes bool) *progressbar.ProgressBar {
	label := Line(p.task)
	if !Is(p.out) {
		if bytes && total > 1 {
			label += " (" + humanize.Bytes(uint64(total)) + ")"
		}
		_, _ = fmt.Fprintln(p.out, label)
	}
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(p.out),
		progressbar.OptionSetVisibility(Is(p.out)),
		progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(bytes),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(12),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}
