package chat_test

import (
	"context"
	"fmt"
	"log"

	"prism/chat"
	"prism/model"
	"prism/sample"
)

// open loads a tiny model with random weights. Its text is noise unless a grammar shapes it.
func open(ctx context.Context) (*model.Model, *chat.Assistant) {
	m, err := model.Open(ctx, "../testdata/models/qwen35.Q1_0.gguf", model.Options{})
	if err != nil {
		log.Fatal(err)
	}
	assistant, err := chat.New(m, model.SessionOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return m, assistant
}

func Example() {
	ctx := context.Background()
	m, assistant := open(ctx)
	defer m.Close()

	options := chat.Options{Grammar: sample.Text("Paris."), Thinking: chat.ThinkingOff}
	conversation, err := assistant.NewConversation(options, chat.System("Be brief."))
	if err != nil {
		panic(err)
	}
	defer conversation.Close()

	for _, question := range []string{"What is the capital of France?", "And its largest city?"} {
		for event, err := range conversation.Send(ctx, question) {
			if err != nil {
				panic(err)
			}
			switch event := event.(type) {
			case chat.Text:
				fmt.Print(event)
			case chat.Done:
				fmt.Println(" History reused:", event.Usage.CachedTokens > 0)
			}
		}
	}
	// Output:
	// Paris. History reused: false
	// Paris. History reused: true
}

func ExampleAssistant_Reply_schema() {
	ctx := context.Background()
	m, assistant := open(ctx)
	defer m.Close()

	grammar, err := sample.JSONSchema([]byte(`{"type": "integer", "minimum": 4, "maximum": 4}`))
	if err != nil {
		panic(err)
	}
	messages := []chat.Message{chat.User("What is 2 + 2?")}
	options := chat.Options{Grammar: grammar, ReasoningBudget: 100}
	done, err := chat.Collect(assistant.Reply(ctx, messages, options))
	fmt.Println(done.Message.Content, done.Finish, err)
	// Output: 4 stop <nil>
}
