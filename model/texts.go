package model

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"prism/internal/arch"
	"prism/model/internal/forward"
	"prism/model/internal/textbatch"
	"prism/tokenize"
)

// stepSessions is how many texts a language model reads at once. Each takes a page of the cache at least.
const stepSessions = 32

// A textBatch is the tokenized input of one call of Embed or Rerank. All of it is checked before any is
// computed.
type textBatch struct {
	model     *Model
	maxTokens int
	truncate  bool

	texts             []forward.Text
	tokens, truncated int
	sessions          []*Session // with which a language model reads the texts of a step
}

func (m *Model) newTextBatch(maxTokens int, truncate bool) *textBatch {
	maxTokens = min(cmp.Or(maxTokens, m.info.MaxTextTokens()), m.info.DefaultContext)
	return &textBatch{model: m, maxTokens: maxTokens, truncate: truncate}
}

// countLimit is how far a text is tokenized: beyond maxTokens, so that an error can mostly give its length.
func (b *textBatch) countLimit() int { return b.maxTokens + 4096 }

func (b *textBatch) encode(text string, trusted []tokenize.Range) []int32 {
	return b.model.tokenizer.EncodeStart(text, trusted, b.countLimit())
}

// admit returns nil if the next text fits or may be cut. It has a frame, which cannot be cut, and parts of
// the given lengths.
func (b *textBatch) admit(frame int, parts ...int) error {
	excess := ContextError{Needed: frame, Context: b.maxTokens}
	for _, length := range parts {
		excess.Needed += min(length, b.countLimit()+1)
		excess.AtLeast = excess.AtLeast || length > b.countLimit()
	}
	switch {
	case excess.Needed <= b.maxTokens:
		return nil
	case frame >= b.maxTokens:
		return b.noRoomError()
	case !b.truncate:
		return &TextLengthError{Index: len(b.texts), ContextError: excess}
	}
	b.truncated++
	return nil
}

func (b *textBatch) noRoomError() error {
	return invalid("a limit of %d tokens leaves no room for a text", b.maxTokens)
}

func (b *textBatch) addText(ctx context.Context, before []int32, text string, after []int32) error {
	tokens := b.encode(text, nil)
	frame := len(before) + len(after)
	if err := cmp.Or(context.Cause(ctx), b.admit(frame, len(tokens))); err != nil {
		return err
	}
	tokens = tokens[:min(len(tokens), b.maxTokens-frame)]
	return b.add(forward.Text{Tokens: slices.Concat(before, tokens, after)})
}

func (b *textBatch) add(text forward.Text) error {
	if len(text.Tokens) == 0 {
		return invalid("the text at index %d is empty", len(b.texts))
	}
	b.texts = append(b.texts, text)
	b.tokens += len(text.Tokens)
	return b.model.checkTokens(text.Tokens)
}

// textFrame returns the tokens that go before and after a text.
func (m *Model) textFrame() (before, after []int32) {
	t := m.tokenizer
	before = t.WithBOS(nil)
	if separator, ok := t.Separator(); ok {
		return before, []int32{separator}
	}
	// Qwen3 was trained to pool this token. Early files name another as their end, and do not ask for it.
	if end, ok := t.Lookup("<|endoftext|>"); ok && m.info.Architecture == arch.Qwen3 {
		return before, []int32{end}
	}
	keys := &arch.Keys{Metadata: m.file.Metadata}
	if end, ok := t.EOS(); ok && arch.Optional(keys, "tokenizer.ggml.add_eos_token", false) {
		return before, []int32{end}
	}
	return before, nil
}

// pairsWith returns the function that adds a document to the batch, in the form that the model knows.
func (b *textBatch) pairsWith(query string) (func(document string) error, error) {
	queryTokens := b.encode(query, nil)
	if b.model.info.IsEncoder() {
		return func(document string) error { return b.addPair(queryTokens, document) }, nil
	}
	prompt, err := b.model.rerankPrompt()
	if err != nil {
		return nil, err
	}
	if len(queryTokens) > b.countLimit() { // so that a huge query is not copied for each document
		query = b.model.tokenizer.Decode(queryTokens)
	}
	return func(document string) error { return b.addPrompt(prompt, query, queryTokens, document) }, nil
}

// queryRoom returns how many of the query's tokens stay when it shares some room with a document.
func queryRoom(room, query, document int) int { return min(query, max(room-document, room/2, 0)) }

// addPair adds BERT's form of a query and a document.
func (b *textBatch) addPair(query []int32, document string) error {
	first, separator := b.model.textFrame()
	tokens := b.encode(document, nil)
	frame := len(first) + 2*len(separator)
	if err := b.admit(frame, len(query), len(tokens)); err != nil {
		return err
	}
	room := b.maxTokens - frame
	query = query[:queryRoom(room, len(query), len(tokens))]
	tokens = tokens[:min(len(tokens), room-len(query))]
	return b.add(forward.Text{
		Tokens: slices.Concat(first, query, separator, tokens, separator),
		Second: len(first) + len(query) + len(separator),
	})
}

// qwen3RerankPrompt is the prompt that Qwen3's rerankers were trained on, for files that lack it.
const qwen3RerankPrompt = "<|im_start|>system\nJudge whether the Document meets the requirements based on " +
	`the Query and the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>` +
	"\n<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that answer the " +
	"query\n<Query>: {query}\n<Document>: {document}<|im_end|>\n" +
	"<|im_start|>assistant\n<think>\n\n</think>\n\n"

// A rerankPrompt is what a language model reads around a query and a document.
type rerankPrompt struct {
	start, middle string
	end           []int32
	tokens        int // of all three, or one or two more than they take beside the texts
}

func (m *Model) rerankPrompt() (rerankPrompt, error) {
	const key = "tokenizer.chat_template.rerank"
	keys := &arch.Keys{Metadata: m.file.Metadata}
	start, rest, _ := strings.Cut(arch.Optional(keys, key, qwen3RerankPrompt), "{query}")
	middle, end, complete := strings.Cut(rest, "{document}")
	keys.Check(complete, key, "does not hold {query} and then {document}")
	encode := m.tokenizer.EncodeSpecial
	prompt := rerankPrompt{start: start, middle: middle, end: encode(end)}
	prompt.tokens = len(encode(start)) + len(encode(middle)) + len(prompt.end)
	return prompt, keys.Err
}

// addPrompt adds a language model's form of a query and a document.
func (b *textBatch) addPrompt(p rerankPrompt, query string, queryTokens []int32, document string) error {
	// The texts are encoded in their places, since a space before one belongs to its first token.
	encode := func(query string) []int32 {
		middle := len(p.start) + len(query)
		trusted := []tokenize.Range{
			{Start: 0, End: len(p.start)},
			{Start: middle, End: middle + len(p.middle)},
		}
		return b.encode(p.start+query+p.middle+document, trusted)
	}
	tokens := encode(query)
	room := b.maxTokens - len(p.end)
	if len(tokens) > room && b.maxTokens <= p.tokens {
		return b.noRoomError()
	}
	if err := b.admit(len(p.end), len(tokens)); err != nil {
		return err
	}
	if len(tokens) > room {
		kept := queryRoom(b.maxTokens-p.tokens, len(queryTokens), len(b.encode(document, nil)))
		if kept < len(queryTokens) {
			tokens = encode(b.model.tokenizer.Decode(queryTokens[:kept]))
		}
		tokens = tokens[:min(len(tokens), room)]
	}
	return b.add(forward.Text{Tokens: slices.Concat(tokens, p.end)})
}

// pool computes the texts, and delivers the pooled row of each in turn.
func (b *textBatch) pool(ctx context.Context, deliver func(index int, pooled []float32) error) error {
	m := b.model
	if !m.info.IsEncoder() {
		defer b.closeSessions()
		return textbatch.Run(ctx, textbatch.Group(b.texts, defaultBatch, stepSessions), 1, b.decode, deliver)
	}
	steps, idle := m.encoders.Plan(b.texts, b.tokens)
	encode := func(ctx context.Context, texts []forward.Text) ([][]float32, error) {
		if err := m.lifetime.enter(); err != nil {
			return nil, err
		}
		defer m.lifetime.leave()
		return idle.Encode(ctx, m.open, texts)
	}
	return textbatch.Run(ctx, steps, m.info.Threads, encode, deliver)
}

// decode reads each text in a session of its own. Those share forward steps by themselves.
func (b *textBatch) decode(ctx context.Context, texts []forward.Text) ([][]float32, error) {
	for len(b.sessions) < len(texts) {
		// The prefix cache is left alone: these texts would only push out conversations.
		session, err := b.model.NewSession(SessionOptions{Context: b.maxTokens, NoReuse: true})
		if err != nil {
			return nil, err
		}
		b.sessions = append(b.sessions, session)
	}
	pooled := make([][]float32, len(texts))
	group, ctx := errgroup.WithContext(ctx)
	for i, text := range texts {
		group.Go(func() (err error) {
			pooled[i], err = b.sessions[i].pool(ctx, text.Tokens)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return pooled, nil
}

func (b *textBatch) closeSessions() {
	for _, session := range b.sessions {
		_ = session.Close()
	}
}

// pool replaces the session's tokens and returns their pooled row.
func (s *Session) pool(ctx context.Context, tokens []int32) ([]float32, error) {
	m := s.model
	// A reranker's prompts begin alike up to the document, and only their last row counts.
	kept := 0
	if m.info.Purpose == ForReranking {
		earlier := s.committedTokens()
		for kept < min(len(earlier), len(tokens)-1) && earlier[kept] == tokens[kept] {
			kept++
		}
	}
	if err := s.Rewind(kept); err != nil {
		return nil, err
	}
	pooled := make([]float32, m.info.Width)
	for output, err := range s.Evaluate(ctx, Pass{Tokens: tokens[kept:]}) {
		if err != nil {
			return nil, err
		}
		m.weights.Pool(pooled, output.Hidden, output.Position, len(tokens))
	}
	if m.ranksByHead() {
		return s.answerLogits(ctx)
	}
	return pooled, nil
}
