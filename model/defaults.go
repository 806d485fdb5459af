package model

import (
	"slices"
	"strings"

	"prism/gguf"
	"prism/sample"
)

// samplingDefaults returns the sampling that the file asks for, filled in from its publisher's advice.
func samplingDefaults(file *gguf.File, info *Info, thinking bool) (sample.Options, error) {
	o := publishedSampling(file, info, thinking)
	k := &keys{metadata: file.Metadata, prefix: "general.sampling."}
	o.Temperature = optional(k, "temp", o.Temperature)
	o.TopP = optional(k, "top_p", o.TopP)
	o.TopK = max(optional(k, "top_k", o.TopK), 0)
	o.MinP = optional(k, "min_p", o.MinP)
	o.RepeatPenalty = optional(k, "penalty_repeat", o.RepeatPenalty)
	if k.has("penalty_last_n") {
		o.SetPenaltyWindow(optional(k, "penalty_last_n", o.PenaltyWindow))
	}
	k.fail(o.Validate())
	return o, k.err
}

// publishedSampling tells the Bonsai generations apart by their structure, since files get renamed.
func publishedSampling(file *gguf.File, info *Info, thinking bool) sample.Options {
	const layersOf27B = 64
	switch hybrid := info.Architecture == "qwen35"; {
	case !isBonsai(file, info):
		return sample.Defaults()
	case !hybrid:
		return sample.Options{Temperature: 0.5, TopP: 0.85, TopK: 20}
	case !info.Rotated:
		return sample.Options{Temperature: 0.7, TopP: 0.95, TopK: 20}
	case !thinking:
		return sample.Options{Temperature: 0.7, TopP: 0.8, TopK: 20, PresencePenalty: 1.5}
	case info.Layers < layersOf27B:
		return sample.Options{Temperature: 1, TopP: 0.95, TopK: 20, PresencePenalty: 1}
	case strings.Contains(info.Name, "2.5"):
		return sample.Options{Temperature: 1, TopP: 0.95, TopK: 20}
	}
	return sample.Options{Temperature: 1, TopP: 0.95, TopK: 20, MinP: 0.05}
}

func isBonsai(file *gguf.File, info *Info) bool {
	embedding, _ := file.Tensor(embeddingName)
	lowBit := slices.Contains([]gguf.Type{gguf.Q1_0, gguf.Q2_0, gguf.PQ2_0, gguf.PTQ1_0}, embedding.Type)
	named := strings.Contains(strings.ToLower(info.Name), "bonsai")
	return strings.HasPrefix(info.Architecture, "qwen3") && (lowBit || named || info.Rotated)
}
