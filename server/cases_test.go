package server

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/chattest"
	"prism/model"
)

// A reportedCase is an entry of testdata/cases/*.json: a kind of fault that users of other engines have
// reported, played by a model that recites a given reply.
type reportedCase struct {
	Name string
	// Right is the right behaviour in one line.
	Right string
	Model caseModel
	// Request is posted to Route, by default chat completions, at temperature 0. A chat request that leaves
	// "stream" out must hold both whole and streamed.
	Route   string
	Request map[string]json.RawMessage
	// Expect has keys "PATH" for equality, "PATH matches" and "PATH lacks" for regular expressions, and
	// "PATH at-least". A PATH is a key of what summarize returns, then keys and indices after dots. The
	// status is 200 unless it is given.
	Expect object
	// Prompt is what the template must render, compared by its number of tokens, nearly one a byte.
	Prompt string
}

// caseModel is a [chattest.Reciter] as JSON.
type caseModel struct {
	Recites []any // each step is a piece, or a list of them
	// Template is the text of one, or the name of a file beside the cases.
	Template, End   string
	Markers, Merges []string
	Metadata        object
	Tensors         map[string][]int
}

// originals names the real templates for which those beside the cases stand in.
var originals = map[string]string{"xml.jinja": "Qwen3.5-4B.jinja", "json.jinja": "Qwen-Qwen3-0.6B.jinja"}

func TestCases(t *testing.T) {
	files, err := filepath.Glob("testdata/cases/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		var cases []reportedCase
		require.NoError(t, json.Unmarshal([]byte(readFile(t, file)), &cases))
		for _, c := range cases {
			name := strings.TrimSuffix(filepath.Base(file), ".json") + "/" + c.Name
			t.Run(name, func(t *testing.T) {
				for _, template := range c.Model.templates(t) {
					c.check(t, c.Model.reciter(template).Load(t))
				}
			})
		}
	}
}

func readFile(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

// templates returns the case's template, and its original too if the corpus is at hand.
func (m caseModel) templates(t *testing.T) []string {
	original, isFile := originals[m.Template]
	if !isFile {
		return []string{m.Template}
	}
	templates := []string{readFile(t, "testdata/cases", m.Template)}
	if corpus := os.Getenv("PRISM_TEST_CORPUS"); corpus != "" {
		templates = append(templates, readFile(t, corpus, "templates", original))
	}
	return templates
}

func (m caseModel) reciter(template string) chattest.Reciter {
	reciter := chattest.Reciter{
		Template: template, End: m.End, Markers: m.Markers, Merges: m.Merges,
		Metadata: gguf.Metadata{}, Tensors: m.Tensors,
	}
	for _, step := range m.Recites {
		if piece, alone := step.(string); alone {
			step = []any{piece}
		}
		reciter.Steps = append(reciter.Steps, metadataValue(step).([]string))
	}
	for key, value := range m.Metadata {
		reciter.Metadata[key] = metadataValue(value)
	}
	return reciter
}

// metadataValue gives a value from JSON the type that it has in a GGUF file.
func metadataValue(value any) any {
	switch value := value.(type) {
	case float64:
		return uint32(value)
	case []any:
		var texts []string
		var numbers []int32
		for _, item := range value {
			if text, isText := item.(string); isText {
				texts = append(texts, text)
			} else {
				numbers = append(numbers, int32(item.(float64)))
			}
		}
		if numbers != nil {
			return numbers
		}
		return texts
	}
	return value
}

func (c reportedCase) check(t *testing.T, m *model.Model) {
	s := start(t, m, Options{})

	expect := object{"status": 200}
	maps.Copy(expect, c.Expect)
	if c.Prompt != "" {
		expect["body.usage.prompt_tokens"] = len(m.Tokenizer().EncodeSpecial(c.Prompt))
	}
	for _, request := range c.requests() {
		status, text := s.call(cmp.Or(c.Route, chatPath), request)
		summary := throughJSON(t, summarize(t, status, text))
		for key, want := range expect {
			path, test, _ := strings.Cut(key, " ")
			got := follow(summary, path)
			assert.True(t, passes(test, got, throughJSON(t, want)),
				"%s\n%s %v: got %#v in %.400s", c.Right, key, want, got, text)
		}
	}
}

func (c reportedCase) requests() []object {
	whole := object{"temperature": 0}
	for name, value := range c.Request {
		whole[name] = value
	}
	if c.Route != "" || c.Request["stream"] != nil {
		return []object{whole}
	}
	streamed := maps.Clone(whole)
	streamed["stream"] = true
	streamed["stream_options"] = object{"include_usage": true}
	return []object{whole, streamed}
}

func throughJSON(t *testing.T, value any) any {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return jsonOrText(string(data))
}

func jsonOrText(text string) (value any) {
	if json.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	return value
}

// follow returns the part of a JSON value that a dotted path names.
func follow(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		members, _ := value.(object)
		items, _ := value.([]any)
		index, err := strconv.Atoi(key)
		if member, ok := members[key]; ok {
			value = member
		} else if err == nil && index < len(items) {
			value = items[index]
		} else {
			return struct{ Absent string }{key}
		}
	}
	return value
}

func passes(test string, got, want any) bool {
	switch test {
	case "matches", "lacks":
		text, isText := got.(string)
		return isText && regexp.MustCompile(want.(string)).MatchString(text) == (test == "matches")
	case "at-least":
		number, isNumber := got.(float64)
		return isNumber && number >= want.(float64)
	}
	return reflect.DeepEqual(got, want)
}

type caseFunction struct{ Name, Arguments string }

type caseMessage struct {
	Content   string
	Reasoning string `json:"reasoning_content"`
	Calls     []struct {
		Index    *int
		Function caseFunction
	} `json:"tool_calls"`
}

// A caseReply joins a reply's chunks as a client would. A whole reply is one chunk.
type caseReply struct {
	content, reasoning, finish string
	calls                      []caseFunction
	argumentDeltas             int
}

func (r *caseReply) add(m caseMessage) {
	r.content += m.Content
	r.reasoning += m.Reasoning
	for index, call := range m.Calls {
		if call.Index != nil {
			index = *call.Index
		}
		if index == len(r.calls) {
			r.calls = append(r.calls, caseFunction{})
		}
		r.calls[index].Name += call.Function.Name
		r.calls[index].Arguments += call.Function.Arguments
		if call.Function.Arguments != "" {
			r.argumentDeltas++
		}
	}
}

func summarize(t *testing.T, status int, text string) object {
	chunks := regexp.MustCompile(`(?m)\{.*`).FindAllString(text, -1)
	require.NotEmpty(t, chunks, text)
	var reply caseReply
	for _, chunk := range chunks {
		var fields struct {
			Choices []struct {
				Text           string
				Message, Delta caseMessage
				Finish         string `json:"finish_reason"`
			}
		}
		require.NoError(t, json.Unmarshal([]byte(chunk), &fields))
		for _, choice := range fields.Choices {
			reply.add(choice.Message)
			reply.add(choice.Delta)
			reply.content += choice.Text
			reply.finish += choice.Finish
		}
	}
	calls := []object{}
	for _, call := range reply.calls {
		calls = append(calls, object{call.Name: jsonOrText(call.Arguments)})
	}
	body := jsonOrText(chunks[len(chunks)-1])
	return object{
		"status":          status,
		"body":            body,
		"error":           follow(body, "error.message"),
		"content":         strings.TrimSpace(reply.content),
		"json":            jsonOrText(reply.content),
		"reasoning":       strings.TrimSpace(reply.reasoning),
		"finish":          reply.finish,
		"calls":           calls,
		"argument_deltas": reply.argumentDeltas,
	}
}
