package ollama

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"prism/model"
	"prism/server/internal/wire"
)

// never is when a model expires that stays in memory.
var never = time.Date(2999, time.January, 1, 0, 0, 0, 0, time.UTC)

// tagged returns a name with a tag, as all of Ollama's have. Front ends add :latest to one without.
func tagged(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return name + ":latest"
}

// ModelName returns the model that a body for /api/show or /api/pull names.
func ModelName(body []byte) (string, error) {
	var f struct {
		Model string `json:"model"`
		Name  string `json:"name"` // the field's earlier name
	}
	err := wire.Unmarshal(body, &f)
	return cmp.Or(f.Model, f.Name), err
}

// Tags lists the models, for GET /api/tags.
func Tags(models []wire.Model) any {
	list := []object{}
	for _, m := range models {
		entry := summary(m)
		entry["modified_at"] = modified(m)
		list = append(list, entry)
	}
	return object{"models": list}
}

// Running lists the models that are in memory, for GET /api/ps.
func Running(models []wire.Model) any {
	list := []object{}
	for _, m := range models {
		if m.Loaded.IsZero() {
			continue
		}
		entry := summary(m)
		entry["size"] = m.Info.WeightBytes
		entry["size_vram"] = 0
		entry["context_length"] = m.Context
		entry["expires_at"] = cmp.Or(m.Expires, never)
		list = append(list, entry)
	}
	return object{"models": list}
}

// Show describes a model, for POST /api/show. Clients size their prompts by the context, so it gives the one
// that is served and not the one that was trained.
func Show(m wire.Model) any {
	architecture := m.Info.Architecture
	return object{
		"modified_at":  modified(m),
		"details":      details(m),
		"capabilities": capabilities(m),
		"template":     m.Info.ChatTemplate,
		"parameters":   fmt.Sprint("num_ctx ", m.Context),
		"model_info": object{
			"general.architecture":             architecture,
			"general.basename":                 m.Name,
			"general.parameter_count":          m.Info.Parameters,
			architecture + ".context_length":   m.Context,
			architecture + ".block_count":      m.Info.Layers,
			architecture + ".embedding_length": m.Info.Width,
		},
	}
}

// Pulled answers POST /api/pull for a model that is at hand. It suits a stream and a whole reply alike.
func Pulled(wire.Model) any { return object{"status": "success"} }

func summary(m wire.Model) object {
	// Clients only tell models apart by the digest, which is not worth reading gigabytes for.
	digest := sha256.Sum256(fmt.Append(nil, m.Name, " ", m.Info.FileBytes, m.Modified.Unix()))
	return object{
		"name":    tagged(m.Name),
		"model":   tagged(m.Name),
		"size":    m.Info.FileBytes,
		"digest":  fmt.Sprintf("%x", digest),
		"details": details(m),
	}
}

func modified(m wire.Model) time.Time { return cmp.Or(m.Modified, m.Loaded) }

func details(m wire.Model) object {
	quantization := ""
	if len(m.Info.Types) > 0 {
		quantization = m.Info.Types[0].Type.String()
	}
	count, prefix := humanize.ComputeSI(float64(m.Info.Parameters))
	return object{
		"parent_model": "",
		"format":       "gguf",
		"family":       m.Info.Architecture,
		"families":     []string{m.Info.Architecture},
		"parameter_size": fmt.Sprintf(
			"%.1f%s",
			count,
			strings.NewReplacer("k", "K", "G", "B").Replace(prefix),
		),
		"quantization_level": quantization,
	}
}

func capabilities(m wire.Model) []string {
	switch m.Info.Purpose {
	case model.ForEmbedding:
		return []string{"embedding"}
	case model.ForReranking:
		return []string{}
	}
	list := []string{"completion"}
	template := m.Info.ChatTemplate
	if template != "" {
		list = append(list, "tools")
	}
	if strings.Contains(template, "<think>") || strings.Contains(template, "enable_thinking") {
		list = append(list, "thinking")
	}
	if m.SeesImages {
		list = append(list, "vision")
	}
	return list
}
