package console

import (
	"iter"
	"reflect"
	"slices"

	"prism/chat"
)

// A full context makes the conversation drop its oldest turns. The dialogue keeps them for /save, which would
// otherwise replace a loaded file with only its end.

// keepingForgotten passes a reply on, and keeps the turns that were dropped to make room for it.
func (d *dialogue) keepingForgotten(events iter.Seq2[chat.Event, error]) iter.Seq2[chat.Event, error] {
	return func(yield func(chat.Event, error) bool) {
		before := d.conversation.Messages()
		turns := 0
		events(func(event chat.Event, err error) bool {
			if dropped, isDropped := event.(chat.Dropped); isDropped {
				turns = dropped.Turns
			}
			return yield(event, err)
		})
		// After an error the conversation is as it was.
		if turns > 0 && !reflect.DeepEqual(before, d.conversation.Messages()) {
			d.forgotten = append(d.forgotten, before[turnStart(before, 0):turnStart(before, turns)]...)
		}
	}
}

// wholeConversation returns the messages with the forgotten turns back in their place.
func (d *dialogue) wholeConversation() []chat.Message {
	messages := d.conversation.Messages()
	return slices.Insert(messages, turnStart(messages, 0), d.forgotten...)
}

// turnStart returns the index of the user's message that follows some turns, or else the number of messages.
func turnStart(messages []chat.Message, turns int) int {
	for i, message := range messages {
		if message.Role != chat.RoleUser {
			continue
		}
		if turns == 0 {
			return i
		}
		turns--
	}
	return len(messages)
}
