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
	trusted := s.options.SingleUser || r.CacheSalt != ""
	// A raw prompt may end anywhere. Were chat to reuse it, one could plant the start of a message and
	// watch the metrics for whether another client's matches.
	rawApart := !trusted && r.Raw != nil
	// Both digests have a fixed length, so no two combinations give one name.
	salt := sha256.Sum256([]byte(r.CacheSalt))
	return served.assistant.InScope(model.Scope{
		Name:        fmt.Sprintf("%x %x %t %s", key, salt, rawApart, served.scope.Name),
		AtCutPoints: !trusted || served.scope.AtCutPoints,
	})
}
