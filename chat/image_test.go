package chat_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/model"
	"prism/tokenize"
)

const spelledImage = "<|vision_start|><|image_pad|><|vision_end|>"

func withImages(role chat.Role, text string, images ...chat.Image) chat.Message {
	return chat.Message{Role: role, Content: text, Images: images}
}

// promptOf returns the text of a prompt, or the error that refuses it.
func promptOf(t *testing.T, m *model.Model, messages ...chat.Message) (string, error) {
	t.Helper()
	assistant, err := chat.New(m, model.SessionOptions{})
	require.NoError(t, err)
	request, err := assistant.Prepare(t.Context(), messages, chat.Options{})
	if err != nil {
		require.ErrorIs(t, err, chat.ErrInvalid)
		return "", err
	}
	var text strings.Builder
	for _, token := range request.Tokens() {
		text.Write(m.Tokenizer().Bytes(token))
		if m.Tokenizer().Kind(token) == tokenize.Control {
			text.WriteString(m.Tokenizer().Spelling(token))
		}
	}
	assert.Equal(t, len(request.Tokens())+63*len(request.Images()), request.Len())
	return text.String(), nil
}

func TestImagesKeepTheirPlaces(t *testing.T) {
	m := chattest.Seeing(t, chattest.Plain)
	image := chat.ParseImage(chattest.PictureURL(t, 1))
	question := withImages(chat.RoleUser, "a <|image_pad|> b", image)
	question.AddImage(image)
	question.Content += "c"
	text, err := promptOf(t, m, question, withImages(chat.RoleTool, "d", image))
	require.NoError(t, err)
	assert.Contains(t, text, spelledImage+"a <|image_pad|> b"+spelledImage+"c")
	assert.Contains(t, text, spelledImage+"d")

	_, err = promptOf(t, m, withImages(chat.RoleSystem, "a", image), chat.User("b"))
	assert.ErrorContains(t, err, "system message cannot hold images")
	for _, at := range []int{-1, 1, 3} {
		image.At = at
		_, err = promptOf(t, m, withImages(chat.RoleUser, "é", image))
		assert.ErrorContains(t, err, "not between two characters")
	}
}

func TestOnlyInlineImagesAreTaken(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString(chattest.Picture(t, 1))
	wrapped := encoded[:76] + "\r\n" + encoded[76:] + "\n"
	for _, text := range []string{encoded, wrapped, "data:image/jpeg;base64," + encoded} {
		assert.NoError(t, chat.ParseImage(text).Err)
	}
	for _, text := range []string{"http://127.0.0.1/a.png", "file:///a.png", "../testdata/vision/a.png"} {
		assert.ErrorContains(t, chat.ParseImage(text).Err, "no other URL is fetched")
	}
}

func TestAnUnreadableImageStopsOnlyItsOwnQuestion(t *testing.T) {
	blind := chattest.Random(t, "qwen3", chattest.Plain)
	for cause, c := range map[string]struct {
		model *model.Model
		image string
	}{
		"reads text only": {model: blind, image: chattest.PictureURL(t, 1)},
		"no known format": {model: chattest.Seeing(t, chattest.Plain), image: "AAAA"},
	} {
		image := chat.ParseImage(c.image)
		question := withImages(chat.RoleUser, "a", image)
		_, err := promptOf(t, c.model, question)
		assert.ErrorContains(t, err, cause)

		answer := chat.Message{Role: chat.RoleAssistant, Content: "b"}
		text, err := promptOf(t, c.model, question, answer, withImages(chat.RoleTool, "c", image))
		require.NoError(t, err)
		assert.Equal(t, 2, strings.Count(text, "An image is left out"))
	}
}

func TestAFollowUpReadsNeitherTheImageNorTheEarlierTurns(t *testing.T) {
	m := chattest.Seeing(t, chattest.Thinking)
	assistant, err := chat.New(m, model.SessionOptions{Scope: model.Scope{AtCutPoints: true}})
	require.NoError(t, err)
	var messages []chat.Message
	ask := func(question chat.Message) (done chat.Done, encoded bool) {
		messages = append(messages, question)
		for event, err := range assistant.Reply(t.Context(), messages, chat.Options{MaxTokens: 2}) {
			require.NoError(t, err)
			progress, _ := event.(chat.Progress)
			encoded = encoded || progress.Image > 0
			done, _ = event.(chat.Done)
		}
		messages = append(messages, chat.Message{Role: chat.RoleAssistant, Content: "ok"})
		return done, encoded
	}
	first, encoded := ask(withImages(chat.RoleUser, "what?", chat.ParseImage(chattest.PictureURL(t, 1))))
	assert.True(t, encoded)
	second, encoded := ask(chat.User("why?"))
	assert.False(t, encoded)
	const replyOpening = 14 // the tokens after the question, which the template does not write again
	assert.GreaterOrEqual(t, second.Usage.CachedTokens, first.Usage.PromptTokens-replyOpening)
	assert.Greater(t, second.Usage.CachedTokens, chattest.ImageTokens)
}

func TestDamagedPixelsStopOnlyTheirOwnQuestion(t *testing.T) {
	assistant, err := chat.New(chattest.Seeing(t, chattest.Plain), model.SessionOptions{})
	require.NoError(t, err)
	file := chattest.Picture(t, 1)
	whole, err := chat.NewImage(file)
	require.NoError(t, err)
	cut, err := chat.NewImage(file[:len(file)/2])
	require.NoError(t, err, "its header is sound")
	reply := func(messages ...chat.Message) (chat.Done, error) {
		return chat.Collect(assistant.Reply(t.Context(), messages, chat.Options{MaxTokens: 1}))
	}

	_, err = reply(withImages(chat.RoleUser, "a", whole, cut))
	assert.ErrorIs(t, err, chat.ErrInvalid)
	assert.ErrorContains(t, err, "PNG image")

	got, err := reply(chat.User("a"), withImages(chat.RoleTool, "b", cut, whole, cut))
	require.NoError(t, err)
	missing := chat.Image{Err: chat.ErrInvalid}
	want, err := reply(chat.User("a"), withImages(chat.RoleTool, "b", missing, whole, missing))
	require.NoError(t, err)
	assert.Equal(t, want.Usage.PromptTokens, got.Usage.PromptTokens)
}

func TestAPromptWithImagesIsNotScoredWithoutThem(t *testing.T) {
	question := withImages(chat.RoleUser, "a", chat.ParseImage(chattest.PictureURL(t, 1)))
	assistant := assistantOf(t, chattest.Seeing(t, chattest.Plain))
	request, err := assistant.Prepare(t.Context(), []chat.Message{question}, chat.Options{LogProbs: true})
	require.NoError(t, err)
	_, err = chat.Collect(request.Run(t.Context(), chat.RunOptions{Echo: true, NoReply: true}))
	assert.ErrorIs(t, err, chat.ErrInvalid)
}
