package openai

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func generatedText(id string, bytes int) *item {
	fields := itemFields{Type: messageItem, ID: id, Content: parts{{Text: strings.Repeat("x", bytes)}}}
	return &item{itemFields: fields, generated: true}
}

func reference(id string) *item { return &item{itemFields: itemFields{Type: referenceItem, ID: id}} }

func TestAStoreForgetsWhatWasUsedLongestAgo(t *testing.T) {
	s := newStore(20_000)
	s.add("kept", []*item{generatedText("kept", 1000)})
	for i := range 100 {
		_, err := s.resolve("kept", nil)
		require.NoError(t, err)
		s.add(fmt.Sprint(i), []*item{generatedText(fmt.Sprint(i), 1000)})
		require.LessOrEqual(t, s.bytes, s.limit)
	}
	assert.Less(t, len(s.generated), 20)
	_, err := s.resolve("", []*item{reference("0")})
	require.ErrorContains(t, err, "not found")
	_, err = s.resolve("99", []*item{reference("kept")})
	assert.NoError(t, err)
}

func TestAConversationOutlivesItsFirstResponses(t *testing.T) {
	s := newStore(100_000)
	previous := ""
	for i := range 60 {
		items, err := s.resolve(previous, nil)
		require.NoError(t, err)
		require.Len(t, items, i)
		previous = fmt.Sprint(i)
		s.add(previous, append(items, generatedText(previous, 1000)))
	}
	assert.NotContains(t, s.responses, "0")
	_, err := s.resolve("", []*item{reference("0")})
	require.NoError(t, err)
	_, err = s.resolve("", slices.Repeat([]*item{reference("0")}, 100))
	assert.ErrorContains(t, err, "over 100000 bytes")
}
