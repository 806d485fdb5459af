package model

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"prism"
	"prism/sample"
	"prism/tokenize"
)

// Finish is why a reply ended.
type Finish string

// The reasons for a reply to end.
const (
	FinishEnd        Finish = "end"         // the model produced an end token
	FinishStopToken  Finish = "stop_token"  // one of Request.StopTokens
	FinishStopString Finish = "stop_string" // one of Request.Stop
	FinishMaxTokens  Finish = "max_tokens"
	FinishContext    Finish = "context" // the context is full, or the memory for it is
)

// CutShort reports whether the reply ended for lack of room rather than by choice.
func (f Finish) CutShort() bool { return f == FinishMaxTokens || f == FinishContext }

// Piece is one generated token.
type Piece struct {
	Token int32
	// Text is valid UTF-8. It is empty while a character is incomplete or a stop string may be starting, and a later
	// piece then carries what was held back.
	Text string
	// LogProb and Top are the model's own probabilities, before any sampling option, if the request asked for them.
	LogProb float32
	Top     []sample.LogProb
	// Finish is set on the last piece only.
	Finish Finish
	// Usage counts the request up to and including this piece.
	Usage Usage
}

// Generate continues a prompt, one piece for each token. The request commits just before its last piece is delivered.
// If it fails, or the caller stops reading earlier, the session is as it was before; see [Request.KeepPartial].
// An error is the last element of the stream. A prompt that leaves no room for a token is a [*ContextError].
func (s *Session) Generate(ctx context.Context, r Request) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		var last Piece
		err := s.transact(ctx, func(t *transaction) (err error) {
			g := generation{transaction: t, request: &r, yield: yield}
			if err = g.open(); err == nil {
				last, err = g.run()
			}
			return err
		})
		if !errors.Is(err, errAbandoned) {
			yield(last, err)
		}
	}
}

type generation struct {
	*transaction
	request *Request
	yield   func(Piece, error) bool

	limit    int // the length at which the reply must end
	reserved int // the length that memory is set aside for
	began    time.Time
	usage    Usage

	decoder tokenize.Decoder
	stops   *sample.Stops
	decoded []byte
	texts   strings.Builder // pieces are substrings of this, to spare an allocation each
}

// open checks the request and computes its prompt.
func (g *generation) open() (err error) {
	r := g.request
	if err := cmp.Or(g.requireHead(), g.model.checkRequest(r, g.promptStart(r), g.options.Context)); err != nil {
		return err
	}
	options := cmp.Or(r.Sampling, &g.model.info.thinkingSampling)
	if g.stops, err = sample.NewStops(r.Stop); err != nil {
		return err
	}
	g.stops.Within(options.Grammar)
	if err := g.openPrompt(r, 1); err != nil {
		return err
	}
	length, tokens := g.history.len(), g.history.tokens
	if len(g.history.rows) > 0 {
		tokens = slices.DeleteFunc(slices.Clone(tokens), isRow)
	}
	if err := g.sampler.Start(*options, tokens); err != nil {
		return err
	}
	// The same prompt may come again, and is nearly free if a snapshot lies at or just before its end.
	if !slices.ContainsFunc(r.Boundaries, func(b int) bool { return b > len(r.Prompt)-recentTokens }) {
		g.mark(length)
	}
	g.segment.appointment = appointment{} // the pause before a request says nothing of its pace
	room := g.options.Context - length
	g.limit = length + min(cmp.Or(r.MaxTokens, room), room)
	g.reserved = min(g.limit, length+reservedReply)
	g.decoder = g.model.tokenizer.NewDecoder()
	g.decoder.Control = r.ControlText
	if g.usage, err = g.readPrompt(r, g.reserved-length); err == nil && !g.layout.hybrid() {
		g.share(false)
	}
	return err
}

// run delivers every piece but the last, which it returns.
func (g *generation) run() (Piece, error) {
	g.began = time.Now()
	g.history.tokens = slices.Grow(g.history.tokens, g.reserved-g.history.len())
	last, err := g.decode()
	g.cut(min(g.state.length, g.history.len()-1)) // drop what is left of a draft, and leave the last token pending
	if err == nil && g.options.Scope.AtCutPoints {
		g.history = g.history.withCuts(g.history.len(), 0)
	}
	stopped := errors.Is(err, errAbandoned) || err != nil && g.ctx.Err() != nil && !errors.Is(err, ErrClosed)
	if stopped && g.request.KeepPartial && g.usage.GeneratedTokens > 0 {
		g.commit()
	}
	return last, err
}

// decode samples from the logits of one position after another. A step may compute several of them at once, for a
// guess at the coming tokens; those count only while the guess matches what is sampled, so it changes nothing.
func (g *generation) decode() (Piece, error) {
	size := g.model.info.Vocabulary
	logits, draft := g.logits, []int32(nil)
	for {
		piece, err := g.sample(logits[:size])
		if err != nil || piece.Finish != "" {
			return piece, err
		}
		if err := g.deliver(piece); err != nil {
			return Piece{}, err
		}
		if len(draft) > 0 && draft[0] == piece.Token {
			logits, draft = logits[size:], draft[1:]
			g.usage.AcceptedTokens++
			g.drafter.reward()
		} else if logits, draft, err = g.advance(); err != nil {
			return Piece{}, err
		}
	}
}

// advance computes the latest token and a draft, and returns a row of logits for each.
func (g *generation) advance() (logits []float32, draft []int32, err error) {
	length := g.history.len()
	g.cut(length - 1)
	// Extra rows are cheap only while the step has few, and would be paid for by the others who share it.
	if !g.options.NoSpeculation && g.model.scheduler.addCalls(0) == 1 {
		draft = g.drafter.propose(g.history.tokens, min(g.options.BatchSize-1, g.reserved-length-1))
	}
	g.usage.DraftedTokens += len(draft)
	w := g.work(g.history.withTokens(draft...))
	w.logits = g.logitRows(1 + len(draft))
	began := time.Now()
	err = g.step(w)
	g.drafter.charge(len(draft), time.Since(began))
	return w.logits, draft, err
}

func (g *generation) sample(logits []float32) (Piece, error) {
	token, err := g.sampler.Sample(logits)
	if err != nil {
		return Piece{}, err
	}
	g.history = g.history.withTokens(token)
	g.usage.GeneratedTokens++
	piece := Piece{Token: token}
	if r := g.request; r.LogProbs || r.TopLogProbs > 0 {
		piece.LogProb, piece.Top = sample.LogProbs(logits, token, make([]sample.LogProb, min(r.TopLogProbs, len(logits))))
	}
	piece.Text, piece.Finish = g.text(token)
	g.usage.DecodeTime = time.Since(g.began)
	piece.Usage = g.usage
	return piece, nil
}

// text returns what a token adds to the reply, and whether it ends it.
func (g *generation) text(token int32) (string, Finish) {
	var finish Finish
	g.decoded = g.decoded[:0]
	switch {
	case slices.Contains(g.request.StopTokens, token):
		finish = FinishStopToken
	case g.model.tokenizer.IsEnd(token) && !g.request.IgnoreEnd:
		finish = FinishEnd
	default:
		g.decoded = g.decoder.Append(g.decoded, token)
		finish = g.checkLength()
	}
	if finish != "" {
		g.decoded = g.decoder.Flush(g.decoded)
	}
	text, stopped := g.stops.Feed(g.decoded)
	switch {
	case stopped:
		return g.intern(text), FinishStopString
	case finish != "":
		return g.intern(text) + string(g.stops.Flush()), finish
	}
	return g.intern(text), ""
}

// checkLength says whether the reply must end here, and reserves more memory for a long one.
func (g *generation) checkLength() Finish {
	switch length := g.history.len(); {
	case g.usage.GeneratedTokens == g.request.MaxTokens:
		return FinishMaxTokens
	case length == g.limit:
		return FinishContext
	case length == g.reserved:
		g.reserved = min(g.limit, length+prism.PageTokens)
		if g.state.reserve(g.reserved, 0) != nil {
			return FinishContext
		}
		g.history.tokens = slices.Grow(g.history.tokens, g.reserved-length)
	}
	return ""
}

func (g *generation) intern(text []byte) string {
	const chunkBytes = 4096
	if g.texts.Cap()-g.texts.Len() < len(text) {
		g.texts.Reset()
		g.texts.Grow(max(chunkBytes, len(text)))
	}
	g.texts.Write(text)
	return g.texts.String()[g.texts.Len()-len(text):]
}

func (g *generation) deliver(piece Piece) error {
	more := false
	g.outside(func() { more = g.yield(piece, nil) })
	if !more {
		return errAbandoned
	}
	return g.interrupted()
}
