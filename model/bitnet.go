package model

import (
	"strings"

	"prism/internal/arch"
)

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
