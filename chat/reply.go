package chat

import (
	"context"
	"crypto/rand"
	"iter"
	"math"

	"prism/chat/internal/parse"
	"prism/chat/internal/toolcall"
	"prism/model"
	"prism/sample"
)

// A reply turns one generation into events. Each piece goes through the lexer, the parser and, if it is
// part of the answer, the stop strings.
type reply struct {
	options Options
	lexer   *parse.Lexer
	parser  *parse.Parser
	stops   *sample.Stops
	yield   func(Event, error) bool
	cancel  context.CancelFunc

	sent      transcript
	usage     Usage
	ended     bool // by a stop string or by the one call allowed
	abandoned bool // by the caller

	callID     string // of the call that has begun
	callFailed bool

	tokens   []heldToken
	parsed   int // the bytes of text that the parser has been given
	withheld int // the bytes at the end of the answer that stops holds or has removed
}

// A heldToken waits until it is known whether a stop string removes its text.
type heldToken struct {
	event Token
	start int // of its text in the reply
}

func (r *Request) streamOn(ctx context.Context, session *model.Session) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		stops, err := sample.NewStops(r.options.Stop)
		if err != nil {
			yield(nil, err)
			return
		}
		stops.Within(r.options.Grammar)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		out := reply{
			options: r.options,
			lexer:   parse.NewLexer(r.parsing, r.assistant.model.Tokenizer().Lookup),
			parser:  parse.New(r.parsing),
			stops:   stops,
			yield:   yield,
			cancel:  cancel,
		}
		defer out.parser.Close()
		out.read(r.generate(ctx, session, out.send))
	}
}

func (r *reply) read(pieces iter.Seq2[model.Piece, error]) {
	cutShort := false
	for piece, err := range pieces {
		if r.abandoned {
			return
		}
		if err != nil {
			r.yield(nil, err)
			return
		}
		r.take(piece)
		if r.abandoned || r.ended {
			break
		}
		cutShort = piece.Finish.CutShort()
	}
	r.finish(cutShort)
}

func (r *reply) take(piece model.Piece) {
	start := r.parsed + r.lexer.Held()
	wasReasoning := r.parser.IsReasoning()
	parts := r.parse(r.lexer.Feed(piece.Token, piece.Text))
	// The markers on both sides count as reasoning.
	isReasoning := wasReasoning || r.parser.IsReasoning()
	r.usage.update(piece.Usage)
	if isReasoning {
		r.usage.ReasoningTokens++
	}
	if r.options.LogProbs {
		endsTurn := piece.Finish == model.FinishEnd || piece.Finish == model.FinishStopToken
		dropped := endsTurn || r.parser.IsTrimming() && r.lexer.Held() == 0
		event := Token{
			LogProb: sample.LogProb{Token: piece.Token, LogProb: piece.LogProb},
			Top:     piece.Top,
			Answer:  !isReasoning && !dropped,
		}
		r.tokens = append(r.tokens, heldToken{event: event, start: start})
	}
	r.deliver(parts)
}

func (r *reply) parse(items []parse.Item) []parse.Part {
	for _, item := range items {
		r.parsed += len(item.Text)
	}
	return r.parser.Feed(items)
}

// finish sends all that is still held, and then Done.
func (r *reply) finish(cutShort bool) {
	r.deliver(r.parse(r.lexer.Finish()))
	r.deliver(r.parser.Finish(cutShort))
	if r.ended {
		for i := range r.tokens {
			r.tokens[i].event.Answer = false
		}
	}
	stopString := r.stops.Found()
	r.flush()

	done := Done{Message: r.sent.message(), Finish: FinishStop, StopString: stopString, Usage: r.usage}
	switch {
	case cutShort && !r.ended:
		done.Finish = FinishLength
	case len(done.Message.ToolCalls) > 0 && !r.callFailed: // A stream's reader would run the half call too.
		done.Finish = FinishToolCalls
	}
	r.send(done)
}

func (r *reply) deliver(parts []parse.Part) {
	for _, part := range parts {
		if r.ended {
			return
		}
		switch part.Kind {
		case parse.Answer:
			r.deliverAnswer(part)
		case parse.Reasoning:
			r.flush()
			r.send(Reasoning(part.Text))
		case parse.Call:
			r.flush()
			r.deliverCall(part.Step)
		}
	}
}

func (r *reply) deliverCall(step toolcall.Step) {
	switch step.Stage {
	case toolcall.Begun:
		r.callID = "call_" + rand.Text()
		r.send(CallStart{ID: r.callID, Name: step.Name})
	case toolcall.Continued:
		r.send(CallArguments(step.Arguments))
	case toolcall.Ended:
		r.send(ToolCall{ID: r.callID, Name: step.Name, Arguments: step.Arguments})
		r.ended = r.options.SingleCall || r.options.ToolChoice.Name != ""
	case toolcall.Failed:
		r.callFailed = true
		r.send(CallFailed{})
	}
}

// deliverAnswer sends what the stop strings let through, after the tokens that start in it.
func (r *reply) deliverAnswer(part parse.Part) {
	passed, stopped := r.stops.Feed([]byte(part.Text))
	r.ended = stopped
	r.withheld += len(part.Text) - len(passed)
	if len(passed) > 0 {
		r.sendTokens(part.End - r.withheld)
		r.send(Text(passed))
	}
}

// flush sends all that waits on the stop strings.
func (r *reply) flush() {
	r.sendTokens(math.MaxInt)
	if text := r.stops.Flush(); len(text) > 0 {
		r.send(Text(text))
	}
	r.withheld = 0
}

// sendTokens sends the held tokens that start before end.
func (r *reply) sendTokens(end int) {
	for len(r.tokens) > 0 && r.tokens[0].start < end {
		r.send(r.tokens[0].event)
		r.tokens = r.tokens[1:]
	}
}

func (r *reply) send(event Event) {
	if r.abandoned {
		return
	}
	r.sent.add(event)
	if !r.yield(event, nil) {
		r.abandoned = true
		r.cancel() // Nothing else can stop a prefill.
	}
}
