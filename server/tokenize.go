package server

import "prism/server/internal/wire"

// tokenize is llama.cpp's route from a text to its tokens.
func (s *Server) tokenize(x *exchange) error {
	request := struct {
		Content      *string `json:"content"`
		AddSpecial   bool    `json:"add_special"`
		ParseSpecial bool    `json:"parse_special"`
		WithPieces   bool    `json:"with_pieces"`
	}{ParseSpecial: true}
	if err := wire.Unmarshal(x.body, &request); err != nil {
		return err
	}
	if request.Content == nil {
		return wire.BadRequest("content", "content is required")
	}
	if request.WithPieces {
		return wire.BadRequest("with_pieces", "with_pieces is not supported: it must be false")
	}
	served, err := s.pickModel()
	if err != nil {
		return err
	}
	tokenizer := served.model.Tokenizer()
	encode := tokenizer.Encode
	if request.ParseSpecial {
		encode = tokenizer.EncodeSpecial
	}
	tokens := encode(*request.Content)
	if request.AddSpecial {
		tokens = tokenizer.WithBOS(tokens)
	}
	if tokens == nil {
		tokens = []int32{} // not null
	}
	return x.writer.Send(map[string]any{"tokens": tokens})
}

// detokenize is llama.cpp's route from tokens to their text.
func (s *Server) detokenize(x *exchange) error {
	var request struct {
		Tokens []int32 `json:"tokens"`
	}
	if err := wire.Unmarshal(x.body, &request); err != nil {
		return err
	}
	if request.Tokens == nil {
		return wire.BadRequest("tokens", "tokens is required")
	}
	served, err := s.pickModel()
	if err != nil {
		return err
	}
	tokenizer := served.model.Tokenizer()
	size := 0
	for _, id := range request.Tokens {
		if id < 0 || int(id) >= tokenizer.Size() {
			return wire.BadRequest("tokens", "token %d is outside the vocabulary of %d", id, tokenizer.Size())
		}
		size += len(tokenizer.Spelling(id))
		if size > wire.MaxBodyBytes {
			return wire.BadRequest("tokens", "the text would be over %d bytes", wire.MaxBodyBytes)
		}
	}
	return x.writer.Send(map[string]any{"content": tokenizer.DecodeSpecial(request.Tokens)})
}
