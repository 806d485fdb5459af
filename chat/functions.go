package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// ErrTooManyRounds reports a model that was still calling functions when [Assistant.RunFunctions] gave up.
var ErrTooManyRounds = errors.New("the model did not answer within the limit on rounds of calls")

// Function is a tool together with the Go code that answers its calls.
type Function struct {
	Tool Tool
	// Call gets the call's arguments, and returns the text that the model reads.
	Call func(ctx context.Context, arguments string) (string, error)
}

// NewFunction makes a strict tool of a Go function. The schema of its parameters is that of the struct In, as
// for [Decode]. The model reads a result as it is if it is a string, and otherwise as JSON.
func NewFunction[In, Out any](
	name, description string,
	f func(context.Context, In) (Out, error),
) (Function, error) {
	parameters, err := schemaOf[In]()
	if err != nil {
		return Function{}, err
	}
	if json.Unmarshal([]byte("{}"), new(In)) != nil { // The arguments of a call are always an object.
		return Function{}, invalid("the function %.40q must take a struct or a map, not %T", name, *new(In))
	}
	call := func(ctx context.Context, arguments string) (string, error) {
		var in In
		if err := json.Unmarshal([]byte(cmp.Or(arguments, "{}")), &in); err != nil {
			return "", fmt.Errorf("bad arguments: %w", err)
		}
		out, err := f(ctx, in)
		if text, isText := any(out).(string); isText || err != nil {
			return text, err
		}
		return jsonForModel(out)
	}
	tool := Tool{Name: name, Description: description, Parameters: []byte(parameters), Strict: true}
	return Function{Tool: tool, Call: call}, nil
}

// RunFunctions answers the messages, running the functions that the model calls, one after another, until it
// replies without a call. A function's error is given to the model, which may try again. Options.ToolChoice
// holds for the first reply only.
//
// It returns the messages that were added, of which the last is the answer. After maxRounds rounds of calls
// it runs no more, and returns what was added so far with [ErrTooManyRounds], as it does with any error.
func (a *Assistant) RunFunctions(
	ctx context.Context, messages []Message, o Options, maxRounds int, functions ...Function,
) (added []Message, err error) {
	if len(o.Tools) > 0 {
		return nil, invalid("nothing would answer the calls of Options.Tools; give each as a Function")
	}
	o.Tools = nil // so that appending cannot write to the caller's array
	for _, function := range functions {
		o.Tools = append(o.Tools, function.Tool)
	}
	for round := 0; ; round++ {
		done, err := Collect(a.Reply(ctx, slices.Concat(messages, added), o))
		if err != nil {
			return added, err
		}
		added = append(added, done.Message)
		switch {
		case done.Finish == FinishLength:
			return added, ErrCutShort
		case len(done.Message.ToolCalls) == 0:
			return added, nil
		case round >= maxRounds:
			return added, ErrTooManyRounds
		}
		for _, call := range done.Message.ToolCalls {
			if err := ctx.Err(); err != nil {
				return added, err
			}
			added = append(added, call.Result(runCall(ctx, functions, call)))
		}
		// A call that was required every time would never let the model answer.
		o.ToolChoice = ToolChoice{}
	}
}

func runCall(ctx context.Context, functions []Function, call ToolCall) string {
	index := slices.IndexFunc(functions, func(f Function) bool { return f.Tool.Name == call.Name })
	if index < 0 {
		return "Error: there is no such function."
	}
	result, err := functions[index].Call(ctx, call.Arguments)
	if err != nil {
		return "Error: " + err.Error()
	}
	return result
}
