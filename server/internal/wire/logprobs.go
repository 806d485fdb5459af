package wire

import (
	"prism/chat"
	"prism/sample"
)

// LogProbs words tokens as OpenAI's chat does, which Ollama follows.
func LogProbs(tokens []chat.Token, vocabulary Vocabulary) []map[string]any {
	entries := make([]map[string]any, len(tokens))
	for i, token := range tokens {
		top := make([]map[string]any, len(token.Top))
		for j, alternative := range token.Top {
			top[j] = logProb(alternative, vocabulary)
		}
		entries[i] = logProb(token.LogProb, vocabulary)
		entries[i]["top_logprobs"] = top
	}
	return entries
}

func logProb(p sample.LogProb, vocabulary Vocabulary) map[string]any {
	spelling := vocabulary.Spelling(p.Token)
	bytes := make([]int, len(spelling)) // A []byte would be written in base64.
	for i := range bytes {
		bytes[i] = int(spelling[i])
	}
	return map[string]any{"token": spelling, "logprob": p.LogProb, "bytes": bytes}
}
