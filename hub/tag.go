package hub

// This file reads file names: which are models, and what their tags are.
// A model in several parts goes by the name of its first part.

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"prism/gguf"
)

func isGGUF(name string) bool { return strings.EqualFold(path.Ext(name), ".gguf") }

var auxiliaryPattern = regexp.MustCompile(`(?i)` +
	`(^|[-._/])(mmproj|dspark|dflash|eagle3)(_?v?\d+)?[-._/]` + // anywhere, perhaps with a generation
	`|(^|/)mtp-[^/]*$` + // a draft head alone; later in a name, mtp marks a whole model that has one
	`|(^|[._/])imatrix[^-/]*$`) // not a model that was quantized with one, as in x-imatrix-Q4_0

// isAuxiliary reports whether a GGUF file is a vision projector, drafter or importance matrix,
// none of which runs alone.
func isAuxiliary(name string) bool { return auxiliaryPattern.MatchString(name) }

// isModelFile reports whether a file is a GGUF model or a part of one.
func isModelFile(name string) bool { return isGGUF(name) && !isAuxiliary(name) }

// modelOf returns the name of the model that a file is, or is a part of.
func modelOf(name string) string {
	if part, ok := gguf.ParsePartName(name); ok {
		return part.Sibling(1)
	}
	return name
}

// modelsAmong returns the models that the files make up, sorted.
func modelsAmong(names []string) []string {
	var models []string
	for _, name := range names {
		if isModelFile(name) {
			models = append(models, modelOf(name))
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}

// stemOf drops a name's extension and part numbers.
func stemOf(name string) string {
	if part, ok := gguf.ParsePartName(name); ok {
		return part.Stem
	}
	return strings.TrimSuffix(name, path.Ext(name))
}

// tagPatterns are tried in turn.
var tagPatterns = []*regexp.Regexp{
	// From the first quantized type on. A later type is that of a piece, as in PQ2_0-MTP-Q8_0.
	regexp.MustCompile(`(?i)(?:^|[-._])((?:I|T|P|PT)?Q\d_.*|B?FP?(?:16|32)[-._]mtp.*)$`),
	// A looser type must be the last one, since Q2.5 or BF16 may also be part of the model's name.
	regexp.MustCompile(`(?i)^(?:.*[-._])?((?:I|T|P|PT)?Q\d.*|I2_S|B?FP?(?:16|32))$`),
}

// tagOf returns a file's name from its quantization on. Where only its folder names one, it is the folder's
// tag, and where neither does, the file's whole stem.
func tagOf(name string) string {
	dir, stem := path.Split(stemOf(name))
	if isAuxiliary(name) {
		return stem // Its type must not pass for a model's.
	}
	for _, text := range []string{stem, path.Base(dir)} {
		for _, pattern := range tagPatterns {
			if match := pattern.FindStringSubmatch(text); match != nil {
				return match[1]
			}
		}
	}
	return stem
}

// withTag finds the models that have the whole tag, in any letter case. A file's name serves as a tag too.
func withTag(models []string, tag string) []string {
	if slices.Contains(models, modelOf(tag)) {
		return []string{modelOf(tag)}
	}
	return slices.DeleteFunc(slices.Clone(models), func(model string) bool { return !hasTag(model, tag) })
}

func hasTag(model, tag string) bool {
	own := tagOf(model)
	if strings.EqualFold(own, tag) || strings.EqualFold(model, modelOf(tag)) {
		return true
	}
	// A tag may include what precedes the quantization, as in UD-Q4_K_XL.
	endsWithTag := strings.HasSuffix(strings.ToLower("-"+stemOf(model)), strings.ToLower("-"+tag))
	return endsWithTag && len(tag) > len(own)
}

// uniqueTags gives each model its tag, or its name where the tag is shared.
func uniqueTags(models []string) []string {
	tags := make([]string, len(models))
	uses := map[string]int{}
	for i, model := range models {
		tags[i] = tagOf(model)
		uses[strings.ToLower(tags[i])]++
	}
	for i, tag := range tags {
		if uses[strings.ToLower(tag)] > 1 {
			tags[i] = models[i]
		}
	}
	return tags
}
