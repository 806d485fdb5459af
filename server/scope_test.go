package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/model"
	"prism/server/internal/wire"
)

// The random models' vocabulary has a token for each digit, so a prompt can be guessed a digit at a time.
const (
	pin          = "7294"
	beforePIN    = "You are a bank's assistant. The customer's PIN is "
	systemHeader = "<|im_start|>system\n"
	systemTurn   = systemHeader + beforePIN + pin + "<|im_end|>\n"
)

func (s *testServer) systemTurnTokens() int {
	return len(s.onlyModel().model.Tokenizer().EncodeSpecial(systemTurn))
}

// onEachKind runs a test on a dense model, whose state can be cut anywhere, and on a hybrid one.
func onEachKind(t *testing.T, o Options, test func(*testing.T, *testServer)) {
	t.Helper()
	o.Defaults = chat.Options{MaxTokens: 3, Thinking: chat.ThinkingOff}
	for _, architecture := range architectures {
		t.Run(architecture, func(t *testing.T) {
			test(t, start(t, chattest.Random(t, architecture, chattest.Plain), o))
		})
	}
}

func instructed(system, question string, fields ...any) object {
	return say(question, append(fields, "messages", []object{
		{"role": "system", "content": system}, {"role": "user", "content": question},
	})...)
}

// cached returns how many of a request's tokens were reused.
func (s *testServer) cached(body object) int {
	s.t.Helper()
	path := chatPath
	if body["prompt"] != nil {
		path = completionsPath
	}
	got := s.result(path, body, 200)
	require.EqualValues(s.t, got.Usage.Details.Cached, got.Timings["cache_n"])
	return got.Usage.Details.Cached
}

func (s *testServer) cachedInMetrics() (tokens int) {
	s.t.Helper()
	_, metrics := s.call("/metrics", nil)
	_, count, _ := strings.Cut(metrics, "\nprism_cached_tokens_total ")
	_, err := fmt.Sscan(count, &tokens)
	require.NoError(s.t, err)
	return tokens
}

// The ways to ask whether a stored system prompt goes on with some digits.
var probes = map[string]func(digits string) object{
	"chat": func(digits string) object { return instructed(beforePIN+digits, "?") },
	"raw":  func(digits string) object { return object{"prompt": systemHeader + beforePIN + digits + "#"} },
	"raw, ending at the guess": func(digits string) object {
		return object{"prompt": systemHeader + beforePIN + digits}
	},
}

// guessPIN extends a guess for as long as one digit is answered unlike the others. Each probe is sent twice,
// since whether it was stored could tell as well. The last digit is left out: a whole message may match.
func guessPIN(s *testServer, probe func(digits string) object) (known string) {
	for len(known) < len(pin)-1 {
		digitsByAnswer := map[[2]int][]string{}
		for digit := range 10 {
			guess := known + fmt.Sprint(digit)
			answer := [2]int{s.cached(probe(guess)), s.cached(probe(guess))}
			if digit > 0 { // The first probe differs anyway, since it has no others to share with.
				digitsByAnswer[answer] = append(digitsByAnswer[answer], guess)
			}
		}
		before := known
		for _, guesses := range digitsByAnswer {
			if len(guesses) == 1 {
				known = guesses[0]
			}
		}
		if known == before {
			break
		}
	}
	return known
}

var victims = map[string]object{
	"chat": instructed(beforePIN+pin, "What is my balance?"),
	"raw":  {"prompt": systemTurn + "What is my balance?"},
}

func TestAnotherClientsPINCannotBeGuessedDigitByDigit(t *testing.T) {
	for victimName, victim := range victims {
		for probeName, probe := range probes {
			t.Run(victimName+" against "+probeName, func(t *testing.T) {
				onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
					s.cached(victim)
					assert.Empty(t, guessPIN(s, probe))
				})
			})
		}
	}
}

// This also shows that guessPIN finds what there is to find.
func TestASingleUserOrASaltMatchesToTheToken(t *testing.T) {
	for salt, o := range map[string]Options{"": {SingleUser: true}, "ours": {}} {
		o.Defaults.MaxTokens = 1
		s := start(t, chattest.Random(t, "qwen3", chattest.Plain), o)
		s.cached(instructed(beforePIN+pin, "What is my balance?", "cache_salt", salt))
		probe := func(digits string) object { return instructed(beforePIN+digits, "?", "cache_salt", salt) }
		assert.Equal(t, pin[:len(pin)-1], guessPIN(s, probe))
	}
}

func TestAMessageMatchesOnlyWithItsEnd(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		s.cached(victims["chat"])
		s.cached(victims["raw"])
		assert.Zero(t, s.cached(instructed(beforePIN+pin+"5", "?")))
		assert.Zero(t, s.cached(object{"prompt": systemHeader + beforePIN + pin + "5"}))
		assert.Equal(t, s.systemTurnTokens(), s.cached(instructed(beforePIN+pin, "What is my limit?")))
		assert.Equal(t, s.systemTurnTokens(), s.cached(object{"prompt": systemTurn + "What is my limit?"}))
	})
}

func TestAPlantedPromptCannotMatchPartOfAMessage(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		s.cached(object{"prompt": systemHeader + beforePIN + pin[:1]})
		assert.Zero(t, s.cached(victims["chat"]))
	})
}

func TestTheMetricsDoNotShowWhoContinuedAPlantedPrompt(t *testing.T) {
	raw := func(digits string) object { return object{"prompt": beforePIN + digits} }
	begunReply := func(digits string) object {
		messages := []object{{"role": "user", "content": "PIN?"}, {"role": "assistant", "content": digits}}
		return object{"messages": messages, "continue_final_message": true}
	}
	for _, request := range []func(digits string) object{raw, begunReply} {
		var told, counted []int
		for _, guess := range []string{"0", pin[:1]} {
			o := Options{Defaults: chat.Options{MaxTokens: 1, Thinking: chat.ThinkingOff}}
			s := start(t, chattest.Random(t, "qwen3", chattest.Plain), o)
			s.cached(request(guess))
			told = append(told, s.cached(request(pin)))
			counted = append(counted, s.cachedInMetrics())
		}
		assert.Less(t, told[0], told[1], "the right guess is reused")
		assert.Equal(t, counted[0], counted[1])
	}
}

func TestTheMetricsCountAllReuseUnderASalt(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		s.cached(object{"prompt": beforePIN, "cache_salt": "ours"})
		cached := s.cached(object{"prompt": beforePIN + pin, "cache_salt": "ours"})
		assert.Positive(t, cached)
		assert.Equal(t, cached, s.cachedInMetrics())
	})
}

func TestFollowUpsReuseTheirHistory(t *testing.T) {
	onEachKind(t, Options{}, func(t *testing.T, s *testServer) {
		messages := []object{{"role": "system", "content": beforePIN}}
		prompt := beforePIN
		// A random model would as soon end its turn with a token that the template does not write.
		endOfTurn, _ := s.onlyModel().model.Tokenizer().Lookup("<|im_end|>")
		bias := map[int32]int{endOfTurn: 100}
		var lastChat, lastRaw result
		for turn := range 5 {
			messages = append(messages, object{"role": "user", "content": fmt.Sprint("Question ", turn)})
			// Jinja drops the template's last newline, so the reply writes it.
			body := object{"messages": messages, "guided_regex": "\nok", "logit_bias": bias, "max_tokens": 9}
			got := s.result(chatPath, body, 200)
			assert.GreaterOrEqual(t, got.Usage.Details.Cached, lastChat.Usage.Prompt+len(lastChat.text()))
			messages = append(messages, object{"role": "assistant", "content": "ok"})
			lastChat = got

			got = s.result(completionsPath, object{"prompt": prompt, "guided_regex": "ok"}, 200)
			assert.GreaterOrEqual(t, got.Usage.Details.Cached, lastRaw.Usage.Prompt+len(lastRaw.text()))
			prompt += got.text() + " And then?"
			lastRaw = got
		}
	})
}

func TestStateNeverCrossesAKeyOrASalt(t *testing.T) {
	for _, singleUser := range []bool{false, true} {
		o := Options{APIKey: "a", APIKeys: []string{"ab"}, SingleUser: singleUser}
		onEachKind(t, o, func(t *testing.T, s *testServer) {
			// Among these, a key and a salt that were simply joined would collide.
			for _, key := range []string{"a", "ab"} {
				s.key = key
				for _, salt := range []string{"", "b", "bc", "c"} {
					body := instructed(beforePIN+pin, "Hello", "cache_salt", salt)
					assert.Zero(t, s.cached(body), "key %q, salt %q", key, salt)
					assert.Greater(t, s.cached(body), s.systemTurnTokens(), "key %q, salt %q", key, salt)
				}
				unsalted := instructed(beforePIN+pin, "Hello")
				assert.Greater(t, s.cached(unsalted), s.systemTurnTokens(), "an empty salt is none")
			}
		})
	}
}

func TestCachePromptFalseNeitherReadsNorStores(t *testing.T) {
	onEachKind(t, Options{SingleUser: true}, func(t *testing.T, s *testServer) {
		system := strings.Repeat(beforePIN, 2)
		assert.Zero(t, s.cached(instructed(system, "Hello", "cache_prompt", false)))
		assert.Zero(t, s.cached(instructed(system, "Hello", "cache_prompt", true)))
		assert.Zero(t, s.cached(instructed(system, "Hello", "cache_prompt", false)))
		assert.Positive(t, s.cached(instructed(system, "Hello")))
	})
}

func TestARetryStartsFromTheFinishedPartOfAnAbandonedPrompt(t *testing.T) {
	onEachKind(t, Options{Session: model.SessionOptions{BatchSize: 16}}, func(t *testing.T, s *testServer) {
		text := strings.Repeat("x", 200)
		// HTTP shows no progress, so the first request is made as the server would make it.
		assistant := s.assistantFor(s.onlyModel(), wire.Client{}, &wire.Request{})
		finished := 0
		messages := []chat.Message{chat.User(text)}
		for event, err := range assistant.Reply(t.Context(), messages, chat.Options{}) {
			require.NoError(t, err)
			finished = event.(chat.Progress).Done
			if finished >= 64 {
				break
			}
		}
		assert.Zero(t, s.cached(say(text[:150]+"y")), "where the reading stopped is no cut point")
		assert.GreaterOrEqual(t, s.cached(say(text)), finished)
	})
}
