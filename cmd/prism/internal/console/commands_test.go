package console

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
)

func TestAMistypedCommandNeverReachesTheModel(t *testing.T) {
	for _, line := range []string{
		"/sav x.json", "/Save", " /clear all", "/think maybe", "/load", "/", "/read-file\ta",
	} {
		messages, notes := converse(t, line)
		assert.Equal(t, []chat.Message{chat.System("s")}, messages, line)
		assert.Contains(t, notes, "Error: ", line)
	}
}

func TestSystemAndRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b.txt")
	require.NoError(t, os.WriteFile(path, []byte("\xef\xbb\xbftea\n"), 0o600))
	messages, notes := converse(t, "/system", "/system Be\nbrief", "/think off", "/read '"+path+"'", "why?")
	assert.Equal(
		t,
		[]chat.Message{chat.System("Be\nbrief"), chat.User("a b.txt:\n\ntea\n\nwhy?")},
		messages[:2],
	)
	assert.Contains(t, notes, "s\nSet the system prompt.\nThinking is off.")

	messages, _ = converse(t, "/system none", "/read "+path, "/undo", "a")
	assert.Equal(t, chat.User("a"), messages[0])
}

func TestSaveAndLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chat.json")
	saved, _ := converse(t, "/save "+path, "a", "/save "+path)
	loaded, _ := converse(t, "b", "/load "+path)
	assert.Equal(t, saved, loaded)

	for text, cause := range map[string]string{
		"notes": "is not a saved conversation",
		`{"format": "prism-conversation", "version": 2, "messages": 1}`: "has version 2",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		for _, command := range []string{"/load ", "/save "} {
			messages, notes := converse(t, command+path)
			assert.Len(t, messages, 1)
			assert.Contains(t, notes, cause)
		}
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, text, string(kept))
	}
}

func TestSaveKeepsTheTurnsThatTheContextHasLost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chat.json")
	savedQuestions := func(lines ...string) (questions string) {
		_, notes := converse(t, append(lines, "/save "+path)...)
		require.Contains(t, notes, "The context is full")
		saved, err := loadConversation(path)
		require.NoError(t, err)
		require.Equal(t, chat.System("s"), saved.Messages[0])
		for _, message := range saved.Messages {
			if message.Role == chat.RoleUser {
				questions += message.Content
			}
		}
		return questions
	}
	assert.Equal(t, "abcdef", savedQuestions("a", "b", "c", "d", "e", "f"))
	assert.Equal(t, "abcdef", savedQuestions("/load "+path, "/retry"))
	assert.Equal(t, "abcdefg", savedQuestions("/load "+path, "g"))
	assert.Equal(t, "h", savedQuestions("/load "+path, "g", "/clear", "h"))
}

// This is as the chat page exports it, and every later release must load it.
func TestVersion1Loads(t *testing.T) {
	messages, _ := converse(t, "/load testdata/conversation-v1.json")
	reply := chat.Message{Role: chat.RoleAssistant, Content: "Hi **there**", Reasoning: "Greet back."}
	assert.Equal(t, []chat.Message{chat.System("Be brief."), chat.User("hello"), reply}, messages)
}

func TestSavingOverAConversationKeepsItsTitle(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chat.json")
	const text = `{"format": "prism-conversation", "version": 1, "title": "Tea", "messages": []}`
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	converse(t, "/load "+path, "a", "/save "+path)
	saved, err := loadConversation(path)
	require.NoError(t, err)
	assert.Equal(t, "Tea", saved.Title)
	assert.Len(t, saved.Messages, 2)
}

func TestReadingAnImagePointsToImage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "photo.JPG")
	require.NoError(t, os.WriteFile(path, []byte("\xff\xd8\xff"), 0o600))
	_, notes := converse(t, "/read "+path)
	assert.Contains(t, notes, "use /image")
}
