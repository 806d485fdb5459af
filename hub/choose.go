package hub

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/convert"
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

// A selector is what a name says about which of a source's models is meant. Both fields may be empty.
type selector struct {
	// path is the file or folder of a repository that a URL points to.
	path string
	tag  string
}

// covers reports whether a file belongs to the model at the selector's path, or lies in the folder there.
func (w selector) covers(name string) bool {
	return w.path == "" || modelOf(name) == modelOf(w.path) || strings.HasPrefix(name, w.path+"/")
}

func (w selector) filter(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !w.covers(name) })
}

// allowsSafetensors reports whether the selector can mean the conversion of the source's safetensors:
// it has no path, or that of one of their files.
func (w selector) allowsSafetensors() bool {
	isShard := strings.HasPrefix(w.path, "model") && isSafetensors(w.path) && !strings.Contains(w.path, "/")
	return w.path == "" || isShard || slices.Contains(convert.SettingsFiles(), w.path)
}

// isExact reports whether the selector means the same among any files of the source, so that a cached match
// needs no word from the hub.
func (w selector) isExact() bool { return w.tag != "" || isGGUF(w.path) }

// chooseAmong picks a GGUF model from all of a source's files. It returns no name if safetensors are meant.
func (s *store) chooseAmong(names []string, want selector) (string, error) {
	if models := want.filter(modelsAmong(names)); len(models) > 0 {
		model, err := choose(s.source, models, want.tag)
		var choice *ChoiceError
		if errors.As(err, &choice) {
			choice.Source = s.name()
		}
		return model, err
	}
	wanted := want.filter(names)
	if len(wanted) > 0 && want.allowsSafetensors() && hasSafetensors(names) {
		return "", nil
	}
	return "", fmt.Errorf("%w: %s has %s", ErrNotFound, s.name(), whyNoModel(wanted, want.path))
}

// whyNoModel describes the files that a source has at a path, none of which is a model.
func whyNoModel(names []string, path string) string {
	switch {
	case path == "" && !slices.ContainsFunc(names, isGGUF):
		return "neither a GGUF model nor " + convert.WeightsFile
	case path == "":
		return "only vision projectors, drafters or importance matrices, which do not run alone"
	case len(names) == 0:
		return fmt.Sprintf("no file or folder %.200q", path)
	case slices.ContainsFunc(names, isGGUF):
		return fmt.Sprintf("a vision projector, drafter or importance matrix at %.200q, not a model", path)
	case slices.ContainsFunc(names, isSafetensors):
		return fmt.Sprintf("safetensors at %.200q, but only the model at the top of a repository is "+
			"converted; download their folder and give its path", path)
	}
	return fmt.Sprintf("no model at %.200q", path)
}

// choose picks one of a source's models.
func choose(source string, models []string, tag string) (string, error) {
	tags := []string{tag}
	if tag == "" {
		if model, ok := onlyModel(models); ok {
			return model, nil
		}
		tags = defaultTags(source)
	}
	for _, tag := range tags {
		if model, ok := onlyModel(withTag(models, tag)); ok {
			return model, nil
		}
	}
	return "", &ChoiceError{Source: source, Tag: tag, Choices: uniqueTags(models)}
}

// onlyModel returns the one model in the list. A model that is published both whole and in parts counts once,
// as the whole file.
func onlyModel(models []string) (string, bool) {
	if len(models) == 1 {
		return models[0], true
	}
	var whole []string
	for _, model := range models {
		if _, split := gguf.ParsePartName(model); !split {
			whole = append(whole, model)
		}
	}
	if len(whole) != 1 {
		return "", false
	}
	isOther := func(model string) bool { return baseName(stemOf(model)) != baseName(stemOf(whole[0])) }
	return whole[0], !slices.ContainsFunc(models, isOther)
}

// defaultTags lists what to pick when no tag is given: a Bonsai model's lossless packings from the smallest
// up, then Q8_0.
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
