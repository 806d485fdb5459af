package model

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"prism/model/internal/forward"
)

// headRows is how many positions' logits exist at once.
const headRows = 64

// Pass is input for [Session.Evaluate], and what to report about it.
type Pass struct {
	// Tokens are appended to the session, then Rows: hidden rows of the model's Width values each, which
	// enter the session's first layer as they are.
	Tokens []int32
	Rows   []float32
	// Images replace the placeholders among Tokens, as in a [Request]. Each of their positions has an output.
	Images []*Image
	// Logits runs the output head on every position.
	Logits bool
	// Observe, if set, sees the input of every matrix just before it is multiplied, after any rotation: a row
	// for each position of the step. tensors names the matrices that share the input. Observe must not call
	// the model.
	Observe func(tensors []string, inputs []float32)
}

// Output is the result at one position. Its slices are valid until the next one is read.
type Output struct {
	Position int
	Hidden   []float32 // the row that leaves the session's last layer, before the output norm
	Logits   []float32 // for the next token, if the pass asked for them
}

// Evaluate appends a pass to the session and streams an output for each of its positions. It commits when the
// stream has been read to its end. An error is the last element of the stream.
func (s *Session) Evaluate(ctx context.Context, p Pass) iter.Seq2[Output, error] {
	return func(yield func(Output, error) bool) {
		err := s.transact(ctx, func(t *transaction) error {
			e := evaluation{transaction: t, pass: &p, yield: yield}
			return e.run()
		})
		if err != nil && !errors.Is(err, errAbandoned) {
			yield(Output{}, err)
		}
	}
}

// An evaluation is a transaction that reports on every position that it adds.
type evaluation struct {
	*transaction
	pass     *Pass
	yield    func(Output, error) bool
	position int       // the next to report on
	hidden   []float32 // room for the rows of one step
}

func (e *evaluation) check() error {
	p := e.pass
	width := e.model.info.Width
	switch {
	case len(p.Rows)%width != 0:
		return invalid("%d values are not whole rows of %d", len(p.Rows), width)
	case !forward.Finite(p.Rows...):
		return fmt.Errorf("a hidden row: %w", ErrNonFinite)
	case p.Logits && !e.hasHead():
		return e.requireHead()
	}
	return nil
}

func (e *evaluation) run() error {
	if err := e.check(); err != nil {
		return err
	}
	width := e.model.info.Width
	placed, err := e.place(e.history, e.pass.Tokens, e.pass.Images, len(e.pass.Rows)/width)
	if err != nil {
		return err
	}
	e.position = e.history.Len()
	e.begin(placed.history.WithRows(e.pass.Rows, width), e.position)
	total := e.history.Len()
	e.addCuts(total)
	e.room = total
	e.hidden = make([]float32, min(e.options.BatchSize, total-e.position)*width)
	for e.position < total {
		if err := e.advance(); err != nil {
			return err
		}
	}
	return e.interrupted()
}

// advance takes one step. Only what precedes the position may be reused, and it may need computing first.
func (e *evaluation) advance() error {
	earlier := e.history.Prefix(e.position)
	done, _, err := e.prepare(earlier)
	if err != nil {
		return err
	}
	end := e.history.Len()
	if done < e.position {
		end = e.position
	}
	admitted, err := e.admitImages(done, end-done)
	if err != nil || admitted == 0 {
		return err
	}
	if done < e.position {
		return e.step(e.towards(earlier, nil), admitted)
	}
	segment := e.towards(e.history, nil)
	segment.ReadFrom = e.position
	segment.Hidden = e.hidden
	segment.Observe = e.pass.Observe
	if err := e.step(segment, admitted); err != nil {
		return err
	}
	width := e.model.info.Width
	rows := e.state.Len() - done
	for hidden := range slices.Chunk(e.hidden[:rows*width], headRows*width) {
		if err := e.report(hidden); err != nil {
			return err
		}
	}
	return nil
}

// report delivers an output for each of some hidden rows.
func (e *evaluation) report(hidden []float32) error {
	width := e.model.info.Width
	size := e.model.info.Vocabulary
	var logits []float32
	if e.pass.Logits {
		logits = e.logitRows(len(hidden) / width)
		if err := e.head(logits, hidden, e.pass.Observe); err != nil {
			return err
		}
	}
	for row := range slices.Chunk(hidden, width) {
		output := Output{Position: e.position, Hidden: row}
		if e.pass.Logits {
			output.Logits = slices.Clip(logits[:size])
			logits = logits[size:]
		}
		more := false
		e.outside(func() { more = e.yield(output, nil) })
		if !more {
			return errAbandoned
		}
		e.position++
	}
	return nil
}
