package chat

import (
	"context"
	"iter"
	"math"

	"prism/model"
	"prism/sample"
)

// A reply turns one generation's pieces into events.
type reply struct {
	options Options
	parser  *parser
	stops   *sample.Stops // applied here, not by the model, so that they spare the reasoning and the calls
	yield   func(Event, error) bool
	cancel  context.CancelFunc

	transcript
	usage     Usage
	ended     bool // by a stop string or by the one call allowed
	abandoned bool // by the caller

	tokens   []heldToken
	length   int // of the text so far, in bytes
	withheld int // how much of it stops holds or has removed
}

// A heldToken waits until it is known whether a stop string removes its text.
type heldToken struct {
	Token
	start int // in the reply's text
}

func (r *Request) streamOn(ctx context.Context, session *model.Session) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		o := r.options
		stops, _ := sample.NewStops(o.Stop) // Prepare has checked them.
		out := reply{
			options: o, parser: newParser(markersOf(r.assistant.model.Tokenizer()), r.prompt.phase, o.callable()),
			stops: stops, yield: yield, cancel: cancel,
		}
		out.read(session.Generate(ctx, model.Request{
			Prompt: r.prompt.tokens, Boundaries: r.boundaries, MaxTokens: o.MaxTokens, Sampling: &r.sampling,
			LogProbs: o.LogProbs, TopLogProbs: o.TopLogProbs, KeepPartial: true,
			Progress: func(done, total int) { out.send(Progress{done, total}, nil) },
		}))
	}
}

func (r *reply) read(pieces iter.Seq2[model.Piece, error]) {
	cutShort := false
	for piece, err := range pieces {
		if err != nil {
			r.send(nil, err)
			return
		}
		r.take(piece)
		if r.abandoned || r.ended {
			break
		}
		cutShort = piece.Finish.CutShort()
	}
	r.deliver(r.parser.finish(cutShort))
	if r.ended {
		for i := range r.tokens {
			r.tokens[i].Answer = false
		}
	}
	r.flush()

	done := Done{Message: r.message(), Finish: FinishStop, Usage: r.usage}
	if cutShort && !r.ended {
		done.Finish = FinishLength
	} else if len(r.calls) > 0 {
		done.Finish = FinishToolCalls
	}
	r.send(done, nil)
}

func (r *reply) take(piece model.Piece) {
	text := r.parser.tag(piece.Token, piece.Text)
	wasReasoning := r.parser.reasoning()
	events := r.parser.feed(text)

	u, reasoning := piece.Usage, wasReasoning || r.parser.reasoning()
	r.usage = Usage{
		PromptTokens: u.PromptTokens, CachedTokens: u.CachedTokens, CompletionTokens: u.GeneratedTokens,
		ReasoningTokens: r.usage.ReasoningTokens, Prefill: u.PrefillTime, Decode: u.DecodeTime,
	}
	if reasoning {
		r.usage.ReasoningTokens++
	}
	if r.options.LogProbs {
		answer := !reasoning && !r.parser.trim && piece.Finish != model.FinishEnd
		r.tokens = append(r.tokens, heldToken{Token{sample.LogProb{Token: piece.Token, LogProb: piece.LogProb}, piece.Top, answer}, r.length})
	}
	r.length += len(untag(text))
	r.deliver(events)
}

func (r *reply) deliver(events []Event) {
	for i, event := range events {
		if r.ended {
			return
		}
		if text, ok := event.(Text); ok {
			r.deliverText(text, events[i+1:])
			continue
		}
		r.flush()
		r.send(event, nil)
		if _, ok := event.(ToolCall); ok {
			r.ended = r.options.SingleCall || r.options.ToolChoice.Name != ""
		}
	}
}

// deliverText sends what the stop strings let through, after the tokens that start in it.
func (r *reply) deliverText(text Text, later []Event) {
	var passed []byte
	passed, r.ended = r.stops.Feed([]byte(text))
	r.withheld += len(text) - len(passed)
	if len(passed) == 0 {
		return
	}
	end := r.length - r.parser.pending() - r.withheld
	for _, event := range later {
		if text, ok := event.(Text); ok {
			end -= len(text)
		}
	}
	r.sendTokens(end)
	r.send(Text(passed), nil)
}

// flush sends all that waits on the stop strings.
func (r *reply) flush() {
	r.sendTokens(math.MaxInt)
	if text := r.stops.Flush(); len(text) > 0 {
		r.send(Text(text), nil)
	}
	r.withheld = 0
}

// sendTokens sends the held tokens that start before end.
func (r *reply) sendTokens(end int) {
	for ; len(r.tokens) > 0 && r.tokens[0].start < end; r.tokens = r.tokens[1:] {
		r.send(r.tokens[0].Token, nil)
	}
}

func (r *reply) send(event Event, err error) {
	if r.abandoned {
		return
	}
	r.add(event)
	if r.abandoned = !r.yield(event, err); r.abandoned {
		r.cancel() // which is the only way to stop a prefill
	}
}
