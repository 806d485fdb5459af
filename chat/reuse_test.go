package chat

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
)

var longSystem = System(strings.Repeat("Be helpful. ", 10))

// probabilities returns a reply's Token events, which are equal only if its logits are.
func probabilities(t *testing.T, a *Assistant, messages []Message, o Options) (tokens []Token, done Done) {
	t.Helper()
	o.LogProbs = true
	o.TopLogProbs = maxTopLogProbs
	o.MaxTokens = 12
	o.Sampling = seeded(1)
	for event, err := range a.Reply(t.Context(), messages, o) {
		require.NoError(t, err)
		if token, ok := event.(Token); ok {
			tokens = append(tokens, token)
		}
		done, _ = event.(Done)
	}
	return tokens, done
}

// beforeLast returns the number of tokens before the prompt's last turn, which is the one to be generated.
func beforeLast(t *testing.T, a *Assistant, messages []Message, o Options) int {
	t.Helper()
	request, err := a.Prepare(t.Context(), messages, o)
	require.NoError(t, err)
	start, _ := a.model.Tokenizer().Lookup("<|im_start|>")
	tokens := request.Tokens()
	slices.Reverse(tokens)
	return len(tokens) - 1 - slices.Index(tokens, start)
}

func checkFollowUps(t *testing.T, template string) {
	t.Helper()
	m := chattest.Random(t, "qwen35", template)
	warm := assistant(t, m, model.SessionOptions{})
	cold := assistant(t, m, model.SessionOptions{NoReuse: true})
	for name, o := range map[string]Options{
		"thinking":     {Thinking: ThinkingOn},
		"not thinking": {Thinking: ThinkingOff},
		"tools":        {Tools: []Tool{{Name: "f"}}},
	} {
		messages := []Message{longSystem, User(name)}
		reusable := 0
		for turn := 1; turn <= 3; turn++ {
			got, done := probabilities(t, warm, messages, o)
			assert.GreaterOrEqual(t, done.Usage.CachedTokens, reusable, "%s, turn %d", name, turn)
			if turn == 3 {
				want, _ := probabilities(t, cold, messages, o)
				assert.Equal(t, want, got, name)
			}
			reusable = beforeLast(t, warm, messages, o)
			next := User("And then?")
			if len(o.Tools) > 0 {
				done.Message.ToolCalls = []ToolCall{{ID: "1", Name: "f"}}
				next = done.Message.ToolCalls[0].Result("done")
			}
			messages = append(messages, done.Message, next)
			ask(t, warm, fmt.Sprint("Something unrelated ", turn), Options{MaxTokens: 2})
		}
	}
}

func TestFollowUpsOnAHybridModelReuseTheHistory(t *testing.T) {
	checkFollowUps(t, chattest.Thinking)
}

func TestFollowUpsReuseTheHistoryWithTheRealTemplate(t *testing.T) {
	checkFollowUps(t, realTemplate(t, "Qwen3.5-4B.jinja"))
}

func TestAnotherQuestionReusesTheSystemPrompt(t *testing.T) {
	m := chattest.Random(t, "qwen35", chattest.Thinking)
	a := assistant(t, m, model.SessionOptions{})
	earlier := []Message{longSystem, User("One"), {Role: RoleAssistant, Content: "1"}, User("Two")}
	probabilities(t, a, earlier, Options{})
	_, done := probabilities(t, a, []Message{longSystem, User("Three")}, Options{})
	assert.Equal(t, beforeLast(t, a, []Message{longSystem}, Options{}), done.Usage.CachedTokens)
}

func TestMemoryLevelsOffAtTheBudget(t *testing.T) {
	const budget = 8 << 20
	const template = "{{ messages[0].content }}<|im_end|><|im_start|>"
	m := chattest.RandomWith(t, "qwen35", template, model.Options{CacheBytes: budget})
	a := assistant(t, m, model.SessionOptions{})
	for i := range 200 {
		ask(t, a, fmt.Sprint(i), Options{MaxTokens: 1})
		require.LessOrEqual(t, m.MemoryUsage().Cache, int64(budget))
	}
	assert.Greater(t, m.MemoryUsage().Cache, int64(budget/2))
	assert.Zero(t, m.MemoryUsage().State)
}

func TestARetryStartsFromTheFinishedPartOfACancelledPrefill(t *testing.T) {
	a := assistant(t, chattest.Random(t, "qwen35", chattest.Plain), model.SessionOptions{BatchSize: 16})
	for _, how := range []string{"cancel", "break"} {
		messages := []Message{User(strings.Repeat(how, 40))}
		ctx, cancel := context.WithCancel(t.Context())
		finished := 0
		for event, err := range a.Reply(ctx, messages, Options{}) {
			if err != nil {
				require.ErrorIs(t, err, context.Canceled)
				continue
			}
			finished = event.(Progress).Done
			if finished >= 64 && how == "break" {
				break
			}
			if finished >= 64 {
				cancel()
			}
		}
		cancel()
		_, done := probabilities(t, a, messages, Options{})
		assert.Less(t, finished, 64+2*16)
		assert.Equal(t, finished, done.Usage.CachedTokens, how)
	}
}

func TestAssistantsShareStateOnlyWithinAScope(t *testing.T) {
	a := assistant(t, chattest.Random(t, "qwen3", chattest.Plain), model.SessionOptions{})
	cached := func(a *Assistant, text string) int {
		return ask(t, a, text, Options{MaxTokens: 1}).Usage.CachedTokens
	}
	const secret = "The PIN is 1234"
	cached(a, secret)
	assert.Greater(t, cached(a, secret+"5"), len(secret), "by default a match is to the token")
	assert.Zero(t, cached(a.WithoutReuse(), secret))

	guarded := a.InScope(model.Scope{Name: "guests", AtCutPoints: true})
	assert.Zero(t, cached(guarded, secret))
	assert.Zero(t, cached(guarded, secret+"5"))
	assert.Greater(t, cached(guarded, secret), len(secret))

	conversation, err := a.InScope(model.Scope{Name: "another"}).NewConversation(Options{MaxTokens: 1})
	require.NoError(t, err)
	defer func() { require.NoError(t, conversation.Close()) }()
	assert.Zero(t, collect(t, conversation.Send(t.Context(), secret)).Usage.CachedTokens)
}
