package server

import (
	"bytes"
	"encoding/base64"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"prism/internal/chattest"
	"prism/server/internal/wire"
)

func imagePart(url string) object {
	return object{"type": "image_url", "image_url": object{"url": url}}
}

func TestChatCompletionsReadAnImageOnce(t *testing.T) {
	s := start(t, chattest.Seeing(t, chattest.Plain), Options{})
	ask := func(url string, later ...object) result {
		question := object{"role": "user", "content": []object{{"type": "text", "text": "a"}, imagePart(url)}}
		return s.result(chatPath, object{"max_tokens": 1, "messages": slices.Insert(later, 0, question)}, 200)
	}
	text := s.result(chatPath, say("a", "max_tokens", 1), 200)
	first := ask(chattest.PictureURL(t, 1))
	assert.Equal(t, text.Usage.Prompt+chattest.ImageTokens, first.Usage.Prompt)

	result := object{"role": "tool", "content": []object{imagePart(chattest.PictureURL(t, 2))}}
	second := ask(chattest.PictureURL(t, 1), object{"role": "assistant", "content": "b"}, result)
	assert.Greater(t, second.Usage.Details.Cached, chattest.ImageTokens)
	assert.Greater(t, second.Usage.Prompt, 2*chattest.ImageTokens)
	assert.Zero(t, ask(chattest.PictureURL(t, 3)).Usage.Details.Cached)

	// Decoders ignore what follows a file's end, so this is as large as a photo and as quick as an icon.
	large := append(chattest.Picture(t, 1), bytes.Repeat([]byte{7}, wire.MaxTextBytes)...)
	photo := ask("data:image/png;base64," + base64.StdEncoding.EncodeToString(large))
	assert.Equal(t, first.Usage.Prompt, photo.Usage.Prompt)
}

func TestMetricsCountTheMessagesBeforeANewImage(t *testing.T) {
	s := start(t, chattest.Seeing(t, chattest.Plain), Options{})
	showing := func(picture byte) object {
		return object{"role": "user", "content": []object{imagePart(chattest.PictureURL(t, picture))}}
	}
	history := []object{showing(1), {"role": "assistant", "content": "b"}}
	first := s.result(chatPath, object{"max_tokens": 1, "messages": history[:1]}, 200)
	s.result(chatPath, object{"max_tokens": 1, "messages": append(history, showing(2))}, 200)
	assert.Greater(t, s.cachedInMetrics(), chattest.ImageTokens)
	assert.Less(t, s.cachedInMetrics(), first.Usage.Prompt, "the reply's header ends no message")
}

func TestAnImageThatCannotBeReadIsTheClientsFault(t *testing.T) {
	s := start(t, chattest.Seeing(t, chattest.Plain), Options{})
	url := chattest.PictureURL(t, 1)
	for image, cause := range map[string]string{
		s.url + "/a.png":           "no other URL is fetched",
		"../testdata/vision/a.png": "no path is read",
		url[:len(url)-40]:          "PNG image",
		"":                         "has no url",
	} {
		messages := []object{{"role": "user", "content": []object{imagePart(image)}}}
		assert.Contains(t, s.result(chatPath, object{"messages": messages}, 400).Error.Message, cause)
	}
}
