package measure

import (
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/npy"
	"prism/model"
)

const models = "../../testdata/models/"

func open(t *testing.T, exact bool) (*model.Model, *model.Session) {
	m, err := model.Open(t.Context(), models+"llama.Q8_0.gguf", model.Options{Threads: 1, Exact: exact})
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	session, err := m.NewSession(model.SessionOptions{})
	require.NoError(t, err)
	return m, session
}

func TestTheSecondHalfOfEachChunkIsScored(t *testing.T) {
	text, err := os.ReadFile(models + "tokens.txt")
	require.NoError(t, err)
	var tokens []int32
	for field := range strings.FieldsSeq(string(text)) {
		id, err := strconv.ParseInt(field, 10, 32)
		require.NoError(t, err)
		tokens = append(tokens, int32(id))
	}
	logits, err := npy.ReadFile(models + "llama.logits.npy")
	require.NoError(t, err)
	surprise := 0.0
	for position := 75; position < 149; position++ {
		surprise += Surprise(logits[position], tokens[position+1]) / 74
	}

	_, fast := open(t, false)
	_, exact := open(t, true)
	result, err := Perplexity(t.Context(), fast, exact, [][]int32{tokens, tokens}, func(int, int) {})
	require.NoError(t, err)
	assert.Equal(t, 2*74, result.Scored)
	assert.InEpsilon(t, math.Exp(surprise), result.ReferencePerplexity, 1e-4)
	assert.InEpsilon(t, math.Exp(surprise), result.Perplexity, 0.05)
	assert.Positive(t, result.MeanKL)
	assert.Less(t, result.MeanKL, 0.01)
}

func TestChunksDropAPartialChunkUnlessItIsTheOnlyOne(t *testing.T) {
	m, _ := open(t, false)
	chunks, err := Chunks(m.Tokenizer(), "ABCDEFG", 3)
	require.NoError(t, err)
	assert.Equal(t, [][]int32{[]rune("ABC"), []rune("DEF")}, chunks)
	chunks, err = Chunks(m.Tokenizer(), "ABCD", 512)
	require.NoError(t, err)
	assert.Equal(t, [][]int32{[]rune("ABCD")}, chunks)
}
