package model

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/arch"
	"prism/sample"
)

// readAdvice reads what the file says about using the model.
func (i *Info) readAdvice(file *gguf.File) error {
	keys := &arch.Keys{Metadata: file.Metadata}
	i.Name = arch.Optional(keys, "general.name", "")
	i.ChatTemplate = arch.Optional(keys, "tokenizer.chat_template", "")
	i.repairTemplate()
	i.ToolTemplate = arch.Optional(keys, "tokenizer.chat_template.tool_use", "")
	return cmp.Or(keys.Err, i.readSampling(file))
}

// bitNetTemplate is the form of chat that BitNet b1.58 2B-4T was trained on.
const bitNetTemplate = "{% for m in messages %}" +
	"{{ m.role | capitalize }}: {{ m.content | trim }}<|eot_id|>{% endfor %}" +
	"{% if add_generation_prompt %}Assistant: {% endif %}"

// repairTemplate replaces the placeholder that Microsoft's converter writes, under which replies never end.
func (i *Info) repairTemplate() {
	if i.Architecture == arch.BitNet && strings.Contains(i.ChatTemplate, "BITNETAssistant") {
		i.ChatTemplate = bitNetTemplate
	}
}

// Sampling returns the recommended sampling for replies with or without a reasoning block: the file's own
// settings, else its publisher's, else llama.cpp's. A file has room for one set only; if that is its
// publisher's set for the other kind of reply, it does not apply.
func (i Info) Sampling(thinking bool) sample.Options {
	if thinking {
		return i.thinkingSampling
	}
	return i.sampling
}

func (i *Info) readSampling(file *gguf.File) error {
	stored, err := readStoredSampling(file.Metadata)
	if err != nil {
		return err
	}
	plain := i.publishedSampling(file, false)
	thinking := i.publishedSampling(file, true)
	forPlain := agrees(stored, plain)
	forThinking := agrees(stored, thinking)
	if forPlain || !forThinking {
		stored.Apply(&plain)
	}
	if forThinking || !forPlain {
		stored.Apply(&thinking)
	}
	i.sampling = plain
	i.thinkingSampling = thinking
	return cmp.Or(plain.Validate(), thinking.Validate())
}

func readStoredSampling(metadata gguf.Metadata) (sample.Overrides, error) {
	keys := &arch.Keys{Metadata: metadata, Prefix: "general.sampling."}
	stored := sample.Overrides{
		Temperature:   ifPresent[float64](keys, "temp"),
		TopP:          ifPresent[float64](keys, "top_p"),
		TopK:          ifPresent[int](keys, "top_k"),
		MinP:          ifPresent[float64](keys, "min_p"),
		RepeatPenalty: ifPresent[float64](keys, "penalty_repeat"),
		PenaltyWindow: ifPresent[int](keys, "penalty_last_n"),
	}
	return stored, keys.Err
}

func ifPresent[T gguf.Value](keys *arch.Keys, name string) *T {
	if !keys.Has(name) {
		return nil
	}
	return new(arch.Required[T](keys, name))
}

// agrees reports whether a file's settings could be a copy of some advice. Temperature and top-p are what
// tells a publisher's sets apart.
func agrees(stored sample.Overrides, advice sample.Options) bool {
	same := func(value *float64, advised float64) bool {
		return value == nil || math.Abs(*value-advised) < 1e-6 // files hold float32
	}
	return same(stored.Temperature, advice.Temperature) && same(stored.TopP, advice.TopP)
}

// publishedSampling tells the Bonsai generations apart by their structure, since files get renamed.
func (i *Info) publishedSampling(file *gguf.File, thinking bool) sample.Options {
	const layersOf27B = 64
	switch {
	case !i.isBonsai(file):
		return sample.Defaults()
	case i.Architecture != arch.Qwen35: // the first generation, up to 8B
		return sample.Options{Temperature: 0.5, TopP: 0.85, TopK: 20}
	case !i.Rotated: // the first 27B
		return sample.Options{Temperature: 0.7, TopP: 0.95, TopK: 20}
	case !thinking:
		return sample.Options{Temperature: 0.7, TopP: 0.8, TopK: 20, PresencePenalty: 1.5}
	case i.Layers < layersOf27B:
		return sample.Options{Temperature: 1, TopP: 0.95, TopK: 20, PresencePenalty: 1}
	case strings.Contains(i.Name, "2.5"):
		return sample.Options{Temperature: 1, TopP: 0.95, TopK: 20}
	}
	return sample.Options{Temperature: 1, TopP: 0.95, TopK: 20, MinP: 0.05}
}

func (i *Info) isBonsai(file *gguf.File) bool {
	embedding, _ := file.Tensor(arch.EmbeddingName)
	lowBit := slices.Contains([]gguf.Type{gguf.Q1_0, gguf.Q2_0, gguf.PQ2_0, gguf.PTQ1_0}, embedding.Type)
	named := strings.Contains(strings.ToLower(i.Name), "bonsai")
	isQwen3 := i.Architecture == arch.Qwen3 || i.Architecture == arch.Qwen35
	return isQwen3 && (lowBit || named || i.Rotated)
}
