package chat

import (
	"context"
	"iter"

	"prism/model"
	"prism/sample"
	"prism/tokenize"
)

// A reply turns one generation's pieces into events.
type reply struct {
	options   Options
	tokenizer *tokenize.Tokenizer
	parser    *parser
	stops     *sample.Stops // applied here, not by the model, so that they spare the reasoning and the calls
	yield     func(Event, error) bool
	cancel    context.CancelFunc

	transcript
	usage     Usage
	ended     bool // by a stop string or by the one call allowed
	abandoned bool // by the caller
}

func (r *Request) streamOn(ctx context.Context, session *model.Session) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		o := r.options
		stops, _ := sample.NewStops(o.Stop) // Prepare has checked them.
		out := reply{
			options: o, tokenizer: r.assistant.model.Tokenizer(), parser: newParser(r.prompt.phase, o.callable()),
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
	r.sendText(r.stops.Flush())

	done := Done{Message: r.message(), Finish: FinishStop, Usage: r.usage}
	if cutShort && !r.ended {
		done.Finish = FinishLength
	} else if len(r.calls) > 0 {
		done.Finish = FinishToolCalls
	}
	r.send(done, nil)
}

func (r *reply) take(piece model.Piece) {
	text := piece.Text
	if r.tokenizer.Kind(piece.Token) == tokenize.Control {
		// Some converters mark these as control tokens, which have no text.
		switch spelling := r.tokenizer.Spelling(piece.Token); spelling {
		case thinkOpen, thinkClose, callOpen, callClose:
			text += spelling
		}
	}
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
		r.send(Token{sample.LogProb{Token: piece.Token, LogProb: piece.LogProb}, piece.Top, answer}, nil)
	}
	r.deliver(events)
}

func (r *reply) deliver(events []Event) {
	for _, event := range events {
		if r.ended {
			return
		}
		switch event := event.(type) {
		case Text:
			var text []byte
			text, r.ended = r.stops.Feed([]byte(event))
			r.sendText(text)
		case ToolCall:
			r.sendText(r.stops.Flush())
			r.send(event, nil)
			r.ended = r.options.SingleCall || r.options.ToolChoice.Name != ""
		default:
			r.send(event, nil)
		}
	}
}

func (r *reply) sendText(text []byte) {
	if len(text) > 0 {
		r.send(Text(text), nil)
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
