package chat

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sort"

	"prism/model"
)

// replyRoom is how many tokens a Conversation keeps free for a reply, up to a quarter of the context.
const replyRoom = 2048

// Conversation keeps the messages of a chat and the model's state for them. It is not safe for concurrent
// use.
type Conversation struct {
	// Options shapes the next replies.
	Options Options

	assistant *Assistant
	session   *model.Session
	messages  []Message
}

// NewConversation starts a conversation from the given messages, typically one [System] message or none.
func (a *Assistant) NewConversation(o Options, messages ...Message) (*Conversation, error) {
	if _, err := a.formatFor(o); err != nil {
		return nil, err
	}
	session, err := a.model.NewSession(a.sessions)
	if err != nil {
		return nil, err
	}
	return &Conversation{Options: o, assistant: a, session: session, messages: slices.Clone(messages)}, nil
}

// Close frees the model's state.
func (c *Conversation) Close() error { return c.session.Close() }

// Session returns the session behind the conversation, to save it or to set its adapter's scale.
func (c *Conversation) Session() *model.Session { return c.session }

// Messages returns the conversation so far.
func (c *Conversation) Messages() []Message { return slices.Clone(c.messages) }

// SetMessages replaces the conversation. What it shares with the one before need not be read again.
func (c *Conversation) SetMessages(messages []Message) { c.messages = slices.Clone(messages) }

// Send adds a user's message and streams the reply, as Append does.
func (c *Conversation) Send(ctx context.Context, text string) iter.Seq2[Event, error] {
	return c.Append(ctx, User(text))
}

// Append adds messages, such as the results of tool calls, and streams the reply. If the context is nearly
// full, the oldest turns are dropped first.
//
// When ctx ends or the caller stops early, the messages stay, with as much of the reply as was delivered.
// After any other error the conversation is as it was.
func (c *Conversation) Append(ctx context.Context, messages ...Message) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		c.answer(ctx, slices.Concat(c.messages, messages), yield)
	}
}

// Retry streams a new reply in place of the last one. It differs unless sampling is greedy or seeded.
func (c *Conversation) Retry(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if len(turnStarts(c.messages)) == 0 {
			yield(nil, invalid("there is no reply to retry"))
			return
		}
		end := len(c.messages)
		if c.messages[end-1].Role == RoleAssistant {
			end--
		}
		c.answer(ctx, slices.Clone(c.messages[:end]), yield)
	}
}

// Undo forgets the last user's message and all after it, and reports whether there was one.
func (c *Conversation) Undo() bool {
	starts := turnStarts(c.messages)
	if len(starts) > 0 {
		c.messages = c.messages[:starts[len(starts)-1]]
	}
	return len(starts) > 0
}

// Clear forgets every turn, and keeps the messages before the first, such as the system prompt.
func (c *Conversation) Clear() {
	if starts := turnStarts(c.messages); len(starts) > 0 {
		c.messages = c.messages[:starts[0]]
	}
}

// turnStarts returns the indices of the user's messages. A turn runs from one to the next.
func turnStarts(messages []Message) (starts []int) {
	for i, m := range messages {
		if m.Role == RoleUser {
			starts = append(starts, i)
		}
	}
	return starts
}

func (c *Conversation) answer(ctx context.Context, messages []Message, yield func(Event, error) bool) {
	fitted := c.fit(ctx, messages)
	if fitted.err != nil {
		yield(nil, fitted.err)
		return
	}
	before := c.messages
	asked := slices.Grow(fitted.messages, 1) // with room for the reply, which is put there anew at each event
	c.messages = asked
	if fitted.dropped > 0 && !yield(Dropped{Turns: fitted.dropped}, nil) {
		return
	}
	var reply transcript
	for event, err := range fitted.request.streamOn(ctx, c.session) {
		// The messages are right at each event, since any may be the last that the caller reads.
		reply.add(event)
		_, done := event.(Done)
		switch {
		case err != nil && ctx.Err() == nil:
			c.messages = before
		case done || !reply.empty():
			c.messages = withReply(asked, reply.message(), c.Options)
		default:
			c.messages = asked
		}
		if !yield(event, err) {
			return
		}
	}
}

// An attempt is the outcome of preparing a conversation without some of its oldest turns.
type attempt struct {
	dropped  int
	messages []Message
	request  *Request
	err      error
}

// tooLong reports whether the prompt has over limit tokens. With any other fault, dropping more is no use.
func (a attempt) tooLong(limit int) bool {
	if a.err != nil {
		_, overflows := errors.AsType[*model.ContextError](a.err)
		return overflows
	}
	return a.request.Len() > limit
}

// fit prepares the messages, without the oldest turns if they leave too little room for a reply.
func (c *Conversation) fit(ctx context.Context, messages []Message) attempt {
	size := c.assistant.Context()
	limit := size - min(cmp.Or(c.Options.MaxTokens, replyRoom), replyRoom, size/4)
	starts := turnStarts(messages)
	drop := func(turns int) attempt {
		a := attempt{dropped: turns, messages: messages}
		if turns > 0 {
			a.messages = slices.Concat(messages[:starts[0]], messages[starts[turns]:])
		}
		a.request, a.err = c.assistant.Prepare(ctx, a.messages, c.Options)
		return a
	}
	whole := drop(0)
	if !whole.tooLong(limit) || len(starts) <= 1 {
		return whole
	}
	// What remains must be read again, so make room for more than one turn. The last turn always stays.
	roomy := limit * 2 / 3
	more := sort.Search(len(starts)-2, func(more int) bool { return !drop(1 + more).tooLong(roomy) })
	return drop(1 + more)
}
