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
	"prism/model/internal/state"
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
	FinishContext    Finish = "context" // the context is full
)

// CutShort reports whether the reply ended for lack of room rather than by choice.
func (f Finish) CutShort() bool { return f == FinishMaxTokens || f == FinishContext }

// Piece is one generated token.
type Piece struct {
	Token int32
	// Text is valid UTF-8. It is empty while a character is incomplete or a stop string may be starting, and
	// a later piece then carries what was held back.
	Text string
	// LogProb and Top are the model's own probabilities, before any sampling option, if the request asked.
	LogProb float32
	Top     []sample.LogProb
	// Finish is set on the last piece only.
	Finish Finish
	// Usage counts the request up to and including this piece.
	Usage Usage
}

// Generate continues a prompt, one piece for each token. The request commits just before its last piece is
// delivered. If it fails, or the caller stops reading earlier, the session is as it was before; see
// [Request.KeepPartial]. An error is the last element of the stream. A prompt that leaves no room for a token
// is a [*ContextError].
func (s *Session) Generate(ctx context.Context, r Request) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		var last Piece
		err := s.transact(ctx, func(t *transaction) (err error) {
			g := generation{transaction: t, request: &r, yield: yield}
			if err := g.open(); err != nil {
				return err
			}
			last, err = g.run()
			return err
		})
		if !errors.Is(err, errAbandoned) {
			yield(last, err)
		}
	}
}

// A generation is a transaction that samples a reply. The latest token is always in the history and not yet
// in the state.
type generation struct {
	*transaction
	request *Request
	yield   func(Piece, error) bool

	limit int // the length at which the reply must end
	began time.Time
	usage Usage

	decoder tokenize.Decoder
	stops   *sample.Stops
	decoded []byte
	texts   strings.Builder // pieces are substrings of this, to spare an allocation each
}

// open checks the request and computes its prompt.
func (g *generation) open() error {
	r := g.request
	invalidRequest := g.model.checkRequest(r, g.promptStart(r), g.Context())
	if err := cmp.Or(g.requireHead(), invalidRequest); err != nil {
		return err
	}
	if err := g.openPrompt(r); err != nil {
		return err
	}
	if err := g.startSampling(); err != nil {
		return err
	}
	length := g.history.Len()
	if err := g.checkRoom(length + 1); err != nil { // the prompt's images may have shortened the context
		return err
	}
	// The same prompt may come again, and is nearly free if a snapshot lies at or just before its end.
	if len(g.snapshotsAt) == 0 || slices.Max(g.snapshotsAt) <= length-state.RecentTokens {
		g.snapshotsAt = append(g.snapshotsAt, length)
	}
	free := g.options.Context - length
	g.limit = length + min(cmp.Or(r.MaxTokens, free), free)
	g.lookAhead()

	usage, err := g.readPrompt(r.Progress)
	if err != nil {
		return err
	}
	g.usage = usage
	if !g.stack.Layout.Hybrid() { // a hybrid model has shared its snapshots
		g.state.Share(g.history, false)
	}
	return nil
}

func (g *generation) startSampling() error {
	options := cmp.Or(g.request.Sampling, &g.model.info.thinkingSampling)
	stops, err := sample.NewStops(g.request.Stop)
	if err != nil {
		return err
	}
	stops.Within(options.Grammar)
	g.stops = stops
	g.decoder = g.model.tokenizer.NewDecoder()
	g.decoder.Control = g.request.ControlText

	tokens := g.history.Tokens
	if slices.ContainsFunc(tokens, state.IsRow) {
		tokens = slices.DeleteFunc(slices.Clone(tokens), state.IsRow)
	}
	return g.sampler.Start(*options, tokens)
}

// lookAhead asks for memory for the next page of the reply. Asking for all that a generous MaxTokens allows
// would keep other requests waiting for memory that is hardly ever used.
func (g *generation) lookAhead() {
	length := g.history.Len()
	g.limit = min(g.limit, max(g.Context(), length+1)) // another request's image may have shortened it
	g.room = min(g.limit, length+prism.PageTokens)
	g.history.Tokens = slices.Grow(g.history.Tokens, g.room-length)
}

// run delivers every piece but the last, which it returns.
func (g *generation) run() (Piece, error) {
	g.began = time.Now()
	g.drafting.Forget()
	last, err := g.decode()
	length := g.history.Len()
	g.state.Cut(length - 1) // drops what is left of a draft

	cancelled := g.ctx.Err() != nil
	switch {
	case last.Finish == FinishEnd || last.Finish == FinishStopToken:
		g.addCuts(length - 1) // the last token has no text, so a later prompt may well lack it
	case err == nil || errors.Is(err, errAbandoned) && !cancelled:
		g.addCuts(length)
	}
	if g.drafting.small != nil {
		g.drafting.small.Share(g.history)
	}
	stopped := errors.Is(err, errAbandoned) || err != nil && cancelled && !errors.Is(err, ErrClosed)
	if stopped && g.request.KeepPartial && g.usage.GeneratedTokens > 0 {
		g.commit()
	}
	return last, err
}

// decode samples from the logits of one position after another. A step may compute several of them at once,
// for a guess at the coming tokens. Those count only while the guess matches what is sampled, so it changes
// nothing.
func (g *generation) decode() (Piece, error) {
	size := g.model.info.Vocabulary
	logits := g.logits
	for {
		piece, err := g.sample(logits[:size])
		if err != nil || piece.Finish != "" {
			return piece, err
		}
		if err := g.deliver(piece); err != nil {
			return Piece{}, err
		}
		if g.drafting.Check(piece.Token) {
			logits = logits[size:]
			g.usage.AcceptedTokens++
			continue
		}
		logits, err = g.advance()
		if err != nil {
			return Piece{}, err
		}
	}
}

// advance computes the latest token and a guess at the next ones, and returns a row of logits for each.
func (g *generation) advance() ([]float32, error) {
	length := g.history.Len()
	g.state.Cut(length - 1)
	g.lookAhead()
	done, _, err := g.prepare(g.history)
	if err != nil {
		return nil, err
	}
	if done != length-1 { // the request was paused for an older one, and lost its state
		g.drafting.Forget()
		_, err := g.computeHistory(nil)
		return g.logits, err
	}

	guess, err := g.propose()
	if err != nil {
		return nil, err
	}
	g.usage.DraftedTokens += len(guess)
	rows := 1 + len(guess)
	logits := g.logitRows(rows)
	if err := g.step(g.towards(g.history.WithTokens(guess...), logits), rows); err != nil {
		return nil, err
	}
	g.drafting.Stepped(g.job.StepRows, g.job.Took)
	return logits, nil
}

func (g *generation) sample(logits []float32) (Piece, error) {
	token, err := g.sampler.Sample(logits)
	if err != nil {
		return Piece{}, err
	}
	token = g.drafting.pretend(token)
	g.history = g.history.WithTokens(token)
	g.logits = nil
	g.usage.GeneratedTokens++
	piece := Piece{Token: token}
	if r := g.request; r.LogProbs || r.TopLogProbs > 0 {
		top := make([]sample.LogProb, min(r.TopLogProbs, len(logits)))
		piece.LogProb, piece.Top = sample.LogProbs(logits, token, top)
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

// checkLength says whether the reply must end here for lack of room.
func (g *generation) checkLength() Finish {
	switch {
	case g.usage.GeneratedTokens == g.request.MaxTokens:
		return FinishMaxTokens
	case g.history.Len() == g.limit:
		return FinishContext
	}
	return ""
}

// intern copies text to the end of a chunk whose earlier bytes never change.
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
