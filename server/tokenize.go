package server

import (
	"cmp"

	"prism/server/internal/wire"
	"prism/tokenize"
)

// tokenize is llama.cpp's and vLLM's route from a text to its tokens.
func (s *Server) tokenize(x *exchange) error {
	request := struct {
		Model        string  `json:"model"`
		Content      *string `json:"content"`
		AddSpecial   *bool   `json:"add_special"`
		ParseSpecial bool    `json:"parse_special"`
		WithPieces   bool    `json:"with_pieces"`
		// vLLM's names
		Prompt           *string `json:"prompt"`
		AddSpecialTokens *bool   `json:"add_special_tokens"`
	}{ParseSpecial: true}
	if err := wire.Unmarshal(x.body, &request); err != nil {
		return err
	}
	text := cmp.Or(request.Content, request.Prompt)
	if text == nil {
		return wire.BadRequest("content", "content is required")
	}
	if request.WithPieces {
		return wire.BadRequest("with_pieces", "with_pieces is not supported: it must be false")
	}
	addsByDefault := request.Content == nil // vLLM does, and llama.cpp does not.
	addBOS := *cmp.Or(request.AddSpecial, request.AddSpecialTokens, &addsByDefault)

	return s.withModel(x, request.Model, func(served *servedModel) error {
		tokenizer := served.model.Tokenizer()
		encode := tokenizer.Encode
		if request.ParseSpecial {
			encode = tokenizer.EncodeSpecial
		}
		tokens := encode(*text)
		if addBOS {
			tokens = tokenizer.WithBOS(tokens)
		}
		if tokens == nil {
			tokens = []int32{} // not null
		}
		return x.writer.Send(map[string]any{"tokens": tokens})
	})
}

// detokenize is the route from tokens to their text, which llama.cpp calls content and vLLM prompt.
func (s *Server) detokenize(x *exchange) error {
	var request struct {
		Model  string  `json:"model"`
		Tokens []int32 `json:"tokens"`
	}
	if err := wire.Unmarshal(x.body, &request); err != nil {
		return err
	}
	if request.Tokens == nil {
		return wire.BadRequest("tokens", "tokens is required")
	}
	return s.withModel(x, request.Model, func(served *servedModel) error {
		tokenizer := served.model.Tokenizer()
		if err := checkTokens(tokenizer, request.Tokens); err != nil {
			return err
		}
		text := tokenizer.DecodeSpecial(request.Tokens)
		return x.writer.Send(map[string]any{"content": text, "prompt": text})
	})
}

func checkTokens(tokenizer *tokenize.Tokenizer, tokens []int32) error {
	size := 0
	for _, id := range tokens {
		if id < 0 || int(id) >= tokenizer.Size() {
			return wire.BadRequest("tokens", "token %d is outside the vocabulary of %d", id, tokenizer.Size())
		}
		size += len(tokenizer.Spelling(id))
		if size > wire.MaxTextBytes {
			return wire.BadRequest("tokens", "the text would be over %d bytes", wire.MaxTextBytes)
		}
	}
	return nil
}
