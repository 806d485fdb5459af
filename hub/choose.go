package hub

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// ChoiceError reports that a name does not single out one file.
type ChoiceError struct {
	// Source is the repository or folder, and Tag what was asked of it, if anything.
	Source, Tag string
	// Choices are the tags that would work.
	Choices []string
}

func (e *ChoiceError) Error() string {
	const shown = 40
	choices := strings.Join(e.Choices[:min(len(e.Choices), shown)], ", ")
	if len(e.Choices) > shown {
		choices += ", ..."
	}
	if e.Tag == "" {
		return fmt.Sprintf("%s has several models; add one of these as :TAG: %s", e.Source, choices)
	}
	return fmt.Sprintf("%s has no single model with the tag %q; choose from: %s", e.Source, e.Tag, choices)
}

var (
	// A side file is a vision projector, drafter or importance matrix, none of which runs alone.
	sidePattern  = regexp.MustCompile(`(?i)(^|[-._])(mmproj|dspark|dflash)[-._]|^(mtp|eagle3)-|(^|[._])imatrix[^-]*$`)
	splitPattern = regexp.MustCompile(`-\d{5}-of-\d{5}\.gguf$`)
	tagPattern   = regexp.MustCompile(`(?i)^.*[-._]((?:I|T|P|PT)?Q\d.*|B?FP?(?:16|32))$`)
)

func isGGUF(name string) bool { return strings.EqualFold(path.Ext(name), ".gguf") }

// modelFiles keeps the GGUF files that hold a whole model.
func modelFiles(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !isGGUF(name) || sidePattern.MatchString(path.Base(name)) || splitPattern.MatchString(name)
	})
}

// tagOf returns a file's name from its quantization on, or all of it if it names none, without the extension.
func tagOf(file string) string {
	stem := strings.TrimSuffix(path.Base(file), path.Ext(file))
	if match := tagPattern.FindStringSubmatch(stem); match != nil {
		return match[1]
	}
	return stem
}

// withTag finds the files that have the whole tag, in any letter case. A file's name serves as a tag too.
func withTag(files []string, tag string) []string {
	if slices.Contains(files, tag) {
		return []string{tag}
	}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		// A tag may include what precedes the quantization, as in UD-Q4_K_XL.
		longer := len(tag) > len(tagOf(file)) && strings.HasSuffix(strings.ToLower("-"+file), strings.ToLower("-"+tag+".gguf"))
		return !longer && !strings.EqualFold(tagOf(file), tag) && !strings.EqualFold(file, tag)
	})
}

// uniqueTags gives each file its tag, or its name where the tag is shared.
func uniqueTags(files []string) []string {
	tags, uses := make([]string, len(files)), map[string]int{}
	for i, file := range files {
		tags[i] = tagOf(file)
		uses[strings.ToLower(tags[i])]++
	}
	for i, tag := range tags {
		if uses[strings.ToLower(tag)] > 1 {
			tags[i] = files[i]
		}
	}
	return tags
}

// defaultTags lists what to pick when no tag is given: a Bonsai model's lossless packings from the smallest up, then Q8_0.
func defaultTags(source string) []string {
	name := strings.ToLower(baseName(source))
	ternary := []string{"PTQ1_0", "PQ2_0", "Q2_0", "Q2_0_g64", "Q2_g64", "Q8_0"}
	switch {
	case !strings.Contains(name, "bonsai"):
		return []string{"Q8_0"}
	case strings.Contains(name, "ternary"):
		return ternary
	}
	return append([]string{"Q1_0"}, ternary...)
}

// choose picks one of a source's model files.
func choose(source string, files []string, tag string) (string, error) {
	tags := []string{tag}
	if tag == "" {
		if len(files) == 1 {
			return files[0], nil
		}
		tags = defaultTags(source)
	}
	for _, tag := range tags {
		if found := withTag(files, tag); len(found) == 1 {
			return found[0], nil
		}
	}
	return "", &ChoiceError{Source: source, Tag: tag, Choices: uniqueTags(files)}
}
