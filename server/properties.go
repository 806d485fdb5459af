package server

import (
	"cmp"

	"prism/chat"
	"prism/model"
)

// tokenizerInfo is vLLM's route from which an evaluation learns what it needs of the tokenizer.
func (s *Server) tokenizerInfo(x *exchange) error {
	return s.withModel(x, x.request.URL.Query().Get("model"), func(served *servedModel) error {
		return x.writer.Send(describeTokenizer(served.model))
	})
}

func describeTokenizer(m *model.Model) map[string]any {
	tokenizer := m.Tokenizer()
	info := map[string]any{"bos_token": nil, "eos_token": nil, "chat_template": m.Info().ChatTemplate}
	if id, ok := tokenizer.BOS(); ok {
		info["bos_token"] = tokenizer.Spelling(id)
	}
	if id, ok := tokenizer.EOS(); ok {
		info["eos_token"] = tokenizer.Spelling(id)
	}
	return info
}

// properties is llama.cpp's route from which a client learns the context and the default settings.
func (s *Server) properties(x *exchange) error {
	return s.withModel(x, x.request.URL.Query().Get("model"), func(served *servedModel) error {
		properties := describeTokenizer(served.model)
		properties["model_alias"] = served.description.Name
		properties["total_slots"] = s.options.Parallel
		properties["modalities"] = map[string]bool{"vision": served.model.SeesImages(), "audio": false}
		properties["default_generation_settings"] = map[string]any{
			"n_ctx":  served.describe().Context,
			"params": describeDefaults(served.model, s.options.Defaults),
		}
		return x.writer.Send(properties)
	})
}

// describeDefaults gives the settings of a request that has none, under the names that would change them.
func describeDefaults(m *model.Model, defaults chat.Options) map[string]any {
	const noLimit = -1
	sampling := m.Info().Sampling(defaults.Thinking != chat.ThinkingOff)
	if defaults.Sampling != nil {
		defaults.Sampling(&sampling)
	}
	return map[string]any{
		"n_predict":         cmp.Or(defaults.MaxTokens, noLimit),
		"temperature":       sampling.Temperature,
		"top_k":             sampling.TopK,
		"top_p":             cmp.Or(sampling.TopP, 1),
		"min_p":             sampling.MinP,
		"repeat_penalty":    cmp.Or(sampling.RepeatPenalty, 1),
		"presence_penalty":  sampling.PresencePenalty,
		"frequency_penalty": sampling.FrequencyPenalty,
	}
}
