package openai

import (
	"time"

	"prism/chat"
	"prism/server/internal/wire"
)

// A reading is where and when the reading of a prompt began.
type reading struct {
	began  time.Time
	cached int
}

// sendProgress reports on the prompt as llama.cpp does for return_progress.
func (r *reply) sendProgress(w *wire.Writer, index int, progress chat.Progress) error {
	if !r.progress {
		return nil
	}
	c := &r.choices[index]
	if c.reading.began.IsZero() {
		c.reading = reading{began: time.Now(), cached: progress.Done}
	}
	chunk := r.chunk(index, delta{}, "")
	chunk.Progress = object{
		"total":     progress.Total,
		"cache":     c.reading.cached,
		"processed": progress.Done,
		"time_ms":   time.Since(c.reading.began).Milliseconds(),
	}
	if progress.Image > 0 {
		chunk.Progress["image"] = progress.Image
		chunk.Progress["image_progress"] = progress.Encoded
	}
	return w.Send(chunk)
}

// Loading and Queued make the reply a [wire.Reporter].
func (r *reply) Loading(w *wire.Writer, model wire.Model) {
	r.open(w, model)
	chunk := r.chunk(0, delta{}, "")
	chunk.Loading = object{"model": model.Name}
	_ = w.Send(chunk) // Strings always encode.
}

func (r *reply) Queued(w *wire.Writer, position int) {
	chunk := r.chunk(0, delta{}, "")
	chunk.Queue = object{"position": position}
	_ = w.Send(chunk) // Strings and integers always encode.
}
