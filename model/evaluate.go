package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// headRows is how many positions' logits exist at once.
const headRows = 64

// Pass is input for [Session.Evaluate], and what to report about it.
type Pass struct {
	// Tokens are appended to the session, then Rows: hidden rows of [Config.Width] values each, which enter the
	// session's first layer as they are.
	Tokens []int32
	Rows   []float32
	// Logits runs the output head on every position.
	Logits bool
	// Observe, if set, sees the input of every matrix just before it is multiplied, after any rotation: a row for each
	// position of the step. tensors names the matrices that share the input. Observe must not call the model.
	Observe func(tensors []string, inputs []float32)
}

// Output is the result at one position. Its slices are valid until the next one is read.
type Output struct {
	Position int
	Hidden   []float32 // the row that leaves the session's last layer, before the output norm
	Logits   []float32 // for the next token, if the pass asked for them
}

// Evaluate appends a pass to the session and streams an output for each of its positions. It commits when the stream
// has been read to its end. An error is the last element of the stream.
func (s *Session) Evaluate(ctx context.Context, p Pass) iter.Seq2[Output, error] {
	return func(yield func(Output, error) bool) {
		err := s.transact(ctx, func(t *transaction) error { return t.evaluate(&p, yield) })
		if err != nil && !errors.Is(err, errAbandoned) {
			yield(Output{}, err)
		}
	}
}

func (t *transaction) checkPass(p *Pass) error {
	width := t.model.info.Width
	switch {
	case len(p.Rows)%width != 0:
		return invalid("%d values are not whole rows of %d", len(p.Rows), width)
	case !finite(p.Rows...):
		return fmt.Errorf("a hidden row: %w", ErrNonFinite)
	case p.Logits && !t.hasHead():
		return t.requireHead()
	}
	return cmp.Or(t.checkTokens(p.Tokens), t.checkRoom(t.history.len()+len(p.Tokens)+len(p.Rows)/width))
}

func (t *transaction) evaluate(p *Pass, yield func(Output, error) bool) error {
	if err := t.checkPass(p); err != nil {
		return err
	}
	t.begin()
	width, start := t.model.info.Width, t.history.len()
	t.seek(t.history, start)
	earlier := t.work(t.history)
	t.history = t.history.withTokens(p.Tokens...).withRows(p.Rows, width)
	err := t.reserve(t.history.len())
	for err == nil && earlier.remaining() > 0 {
		err = t.step(earlier)
	}
	w := t.work(t.history)
	w.readFrom, w.observe = start, p.Observe
	w.hidden = make([]float32, min(w.batch, t.history.len()-start)*width)
	for err == nil && w.remaining() > 0 {
		position := t.state.length
		if err = t.step(w); err == nil {
			err = t.emit(p, position, w.hidden[:(t.state.length-position)*width], yield)
		}
	}
	return cmp.Or(err, t.interrupted())
}

func (t *transaction) emit(p *Pass, position int, hidden []float32, yield func(Output, error) bool) error {
	width, size := t.model.info.Width, t.model.info.Vocabulary
	for chunk := range slices.Chunk(hidden, headRows*width) {
		var logits []float32
		if p.Logits {
			logits = t.logitRows(len(chunk) / width)
			if err := t.head(logits, chunk, p.Observe); err != nil {
				return err
			}
		}
		for row := range slices.Chunk(chunk, width) {
			output, more := Output{Position: position, Hidden: row}, false
			if p.Logits {
				output.Logits, logits = logits[:size:size], logits[size:]
			}
			if t.outside(func() { more = yield(output, nil) }); !more {
				return errAbandoned
			}
			position++
		}
	}
	return nil
}
