package server

import (
	"crypto/sha256"
	"fmt"

	"prism/chat"
	"prism/model"
	"prism/server/internal/wire"
)

// assistantFor returns the assistant that reuses just the state that a request may know of.
//
// Reuse shows, in cached_tokens and in time. A client that is told how many of its tokens match another's
// prompt can guess that prompt token by token. So state never crosses a key or a salt; and where strangers
// may share a key, a match counts only if it takes in a whole message, prompt or reply.
func (s *Server) assistantFor(served *servedModel, key wire.Client, r *wire.Request) *chat.Assistant {
	if r.CachePrompt != nil && !*r.CachePrompt {
		return served.assistant.WithoutReuse()
	}
	trusted := s.trusts(r)
	// A raw prompt may end anywhere. Were chat to reuse it, one could plant the start of a message and
	// watch for whether another client's matches.
	rawApart := !trusted && r.Raw != nil
	// Both digests have a fixed length, so no two combinations give one name.
	salt := sha256.Sum256([]byte(r.CacheSalt))
	return served.assistant.InScope(model.Scope{
		Name:        fmt.Sprintf("%x %x %t %s", key, salt, rawApart, served.scope.Name),
		AtCutPoints: !trusted || served.scope.AtCutPoints,
	})
}

// trusts reports whether all who share state with a request may know its prompt.
func (s *Server) trusts(r *wire.Request) bool { return s.options.SingleUser || r.CacheSalt != "" }

// cachedInWholeMessages is what strangers may be told of a request's reuse: the part that ends with one of
// its own messages. An earlier prompt or reply ends where its sender chose. Whoever saw all of the reuse
// could plant guesses, each a token longer, and learn which of them another client goes on from.
func cachedInWholeMessages(m *model.Model, prompt *chat.Request, cached int) int {
	placeholder, _ := m.ImagePlaceholder()
	images := prompt.Images()
	var position, messageEnd int
	for _, token := range prompt.Tokens() {
		length := 1
		if token == placeholder && len(images) > 0 {
			length, _ = m.PromptLength([]int32{token}, images[:1]) // The request was checked.
			images = images[1:]
		}
		position += length
		if position > cached {
			break
		}
		if m.Tokenizer().IsEnd(token) {
			messageEnd = position
		}
	}
	return messageEnd
}
