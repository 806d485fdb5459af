package server

import "net/http"

func health(x *exchange) error { return x.send(object{"status": "ok"}) }

func notFound(*exchange) error {
	return &apiError{status: http.StatusNotFound, code: "unknown_url", message: "there is no such route; OpenAI clients need a base URL that ends in /v1"}
}

func (s *Server) description() object {
	return object{
		"id": s.options.Name, "object": "model", "created": s.started.Unix(), "owned_by": "prism",
		"max_model_len": s.assistant.Context(),
	}
}

func (s *Server) models(x *exchange) error {
	return x.send(object{"object": "list", "data": []object{s.description()}})
}

func (s *Server) model(x *exchange) error { return x.send(s.description()) }

func (s *Server) tokenize(x *exchange) error {
	request := struct {
		Content      *string `json:"content"`
		AddSpecial   bool    `json:"add_special"`
		ParseSpecial bool    `json:"parse_special"`
	}{ParseSpecial: true}
	if err := x.decode(&request); err != nil {
		return err
	}
	if request.Content == nil {
		return badRequest("content", "content is required")
	}
	encode := s.tokenizer.Encode
	if request.ParseSpecial {
		encode = s.tokenizer.EncodeSpecial
	}
	tokens := encode(*request.Content)
	if request.AddSpecial {
		tokens = s.tokenizer.WithBOS(tokens)
	}
	if tokens == nil {
		tokens = []int32{}
	}
	return x.send(object{"tokens": tokens})
}

func (s *Server) detokenize(x *exchange) error {
	var request struct {
		Tokens []int32 `json:"tokens"`
	}
	if err := x.decode(&request); err != nil {
		return err
	}
	if request.Tokens == nil {
		return badRequest("tokens", "tokens is required")
	}
	size := 0
	for _, id := range request.Tokens {
		if id < 0 || int(id) >= s.tokenizer.Size() {
			return badRequest("tokens", "token %d is outside the vocabulary of %d", id, s.tokenizer.Size())
		}
		if size += len(s.tokenizer.Bytes(id)); size > maxBodyBytes {
			return badRequest("tokens", "the text would be over %d bytes", maxBodyBytes)
		}
	}
	return x.send(object{"content": s.tokenizer.DecodeSpecial(request.Tokens)})
}
