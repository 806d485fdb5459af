package chat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"prism/chat"
	"prism/sample"
)

func ExampleMessage_MarshalJSON() {
	call := chat.ToolCall{ID: "1", Name: "now", Arguments: "{}"}
	text, err := json.Marshal(call.Result("noon"))
	if err != nil {
		panic(err)
	}
	fmt.Println(string(text))
	// Output: {"role":"tool","content":"noon","name":"now","tool_call_id":"1"}
}

func ExampleDecode() {
	ctx := context.Background()
	m, assistant := open(ctx)
	defer m.Close()

	type review struct {
		Positive bool `json:"positive" jsonschema:"whether the writer liked it"`
	}
	messages := []chat.Message{chat.User("Judge this review: a fine teapot.")}
	options := chat.Options{Thinking: chat.ThinkingOff}
	judged, err := chat.Decode[review](ctx, assistant, messages, options)
	fmt.Printf("%T %v\n", judged.Positive, err)
	// Output: bool <nil>
}

func ExampleAssistant_RunFunctions() {
	ctx := context.Background()
	m, assistant := open(ctx)
	defer m.Close()

	type lamp struct {
		On bool `json:"on"`
	}
	setLamp, err := chat.NewFunction("set_lamp", "Turns the lamp on or off.",
		func(_ context.Context, _ lamp) (string, error) { return "done", nil })
	if err != nil {
		panic(err)
	}
	// A real model needs none of these options.
	options := chat.Options{
		ToolChoice: chat.ToolChoice{Name: "set_lamp"},
		Thinking:   chat.ThinkingOff,
		Sampling:   func(o *sample.Options) { o.Temperature = 0 },
		MaxTokens:  100,
	}
	const maxRounds = 5
	added, err := assistant.RunFunctions(
		ctx,
		[]chat.Message{chat.User("Lights!")},
		options,
		maxRounds,
		setLamp,
	)
	if err != nil && !errors.Is(err, chat.ErrCutShort) {
		panic(err)
	}
	fmt.Println(added[0].ToolCalls[0].Name, added[1].Content, added[2].Role)
	// Output: set_lamp done assistant
}

func ExampleAssistant_Score() {
	ctx := context.Background()
	m, assistant := open(ctx)
	defer m.Close()

	question := []chat.Message{chat.User("Is tea a drink?")}
	scores, err := assistant.Score(ctx, question, chat.Options{}, "Yes", "Yes, it is")
	if err != nil {
		panic(err)
	}
	fmt.Println("A text is less likely than its start:", scores[1].LogProb < scores[0].LogProb)
	// Output: A text is less likely than its start: true
}
