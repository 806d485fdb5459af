package jinja

import (
	"slices"
	"strings"
	"unicode"
)

// No method changes its object, as in transformers' sandbox: append, pop and update are undefined.
var textMethods, dictMethods, sequenceMethods map[string]filter

// The tables are filled here because their entries can lead back to them.
func init() {
	textMethods = map[string]filter{
		"capitalize":   capitalize,
		"count":        countText,
		"endswith":     affixTest(strings.HasSuffix),
		"find":         findWith(strings.Index),
		"format":       braceFormat,
		"isdigit":      allChars(unicode.IsDigit),
		"isspace":      allChars(IsSpace),
		"join":         joinMethod,
		"lower":        lower,
		"lstrip":       stripWith(strings.TrimLeftFunc),
		"removeprefix": affixRemoval(strings.TrimPrefix),
		"removesuffix": affixRemoval(strings.TrimSuffix),
		"replace":      replace,
		"rfind":        findWith(strings.LastIndex),
		"rsplit":       splitFromRight,
		"rstrip":       stripWith(strings.TrimRightFunc),
		"split":        split,
		"splitlines":   func(r *run, text Value, _ arguments) Value { return r.lines(r.text(text)) },
		"startswith":   affixTest(strings.HasPrefix),
		"strip":        stripWith(strings.TrimFunc),
		"title":        titleMethod,
		"upper":        upper,
	}
	dictMethods = map[string]filter{
		"copy":   func(_ *run, dict Value, _ arguments) Value { return dict },
		"get":    getOr,
		"items":  func(r *run, dict Value, _ arguments) Value { return r.pairs(r.dict(dict)) },
		"keys":   toList,
		"values": dictValues,
	}
	sequenceMethods = map[string]filter{
		"index": indexOf,
	}
}

// methodOf returns a method, or nil.
func methodOf(object Value, name string) filter {
	switch object.(type) {
	case string, markup:
		return textMethods[name]
	case *Dict:
		return dictMethods[name]
	case []Value, tuple:
		return sequenceMethods[name]
	default:
		return nil
	}
}

func getOr(r *run, dict Value, args arguments) Value {
	if value, ok := r.get(r.dict(dict), args.get(0, "", nil)); ok {
		return value
	}
	return args.get(1, "", nil)
}

func dictValues(r *run, dict Value, _ arguments) Value {
	return r.fromEntries(r.dict(dict), func(e entry) Value { return e.value })
}

func indexOf(r *run, sequence Value, args arguments) Value {
	wanted := r.onlyArgument(args)
	i := slices.IndexFunc(r.elements(sequence), func(item Value) bool { return r.equal(wanted, item) })
	if i < 0 {
		panic(r.failure("the list does not hold what index looks for"))
	}
	return i
}

// onlyArgument refuses the bounds that Python's method would take, which must not go unheeded.
func (r *run) onlyArgument(args arguments) Value {
	if len(args.positional) != 1 || len(args.named) > 0 {
		panic(r.failure("this method is supported with exactly one argument"))
	}
	return args.positional[0]
}

func joinMethod(r *run, separator Value, args arguments) Value {
	return r.join(r.elements(r.onlyArgument(args)), r.text(separator))
}

func countText(r *run, text Value, args arguments) Value {
	return r.occurrences(r.text(text), r.text(r.onlyArgument(args)), nil)
}

// findWith returns find or rfind, whose bounds and result count characters.
func findWith(index func(text, part string) int) filter {
	return func(r *run, input Value, args arguments) Value {
		bounds := sliceBounds{start: args.get(1, "", nil), stop: args.get(2, "", nil)}
		within := bounds.resolve(r, r.length(input))
		text := substring(r.text(input), within.first, within.count)
		part := r.text(args.get(0, "", nil))
		r.search(text, part)
		offset := index(text, part)
		if offset < 0 {
			return -1
		}
		return within.first + r.length(text[:offset])
	}
}

// affixTest returns startswith or endswith, which take one affix or a tuple of them.
func affixTest(has func(text, affix string) bool) filter {
	return func(r *run, text Value, args arguments) Value {
		affixes, isSequence := asSequence(r.onlyArgument(args))
		if !isSequence {
			affixes = args.positional
		}
		return slices.ContainsFunc(affixes, func(affix Value) bool {
			r.scan(r.text(affix))
			return has(r.text(text), r.text(affix))
		})
	}
}

func affixRemoval(remove func(text, affix string) string) filter {
	return func(r *run, text Value, args arguments) Value {
		affix := r.text(r.onlyArgument(args))
		r.scan(affix)
		return remove(r.text(text), affix)
	}
}

// allChars returns a method such as isdigit.
func allChars(passes func(rune) bool) filter {
	return func(r *run, input Value, _ arguments) Value {
		text := r.text(input)
		r.decode(text)
		return text != "" && strings.TrimLeftFunc(text, passes) == ""
	}
}

func split(r *run, input Value, args arguments) Value {
	return r.split(r.text(input), args.get(0, "sep", nil), r.integer(args.get(1, "maxsplit", -1)))
}

// splitFromRight splits the text's mirror image, and mirrors the result.
func splitFromRight(r *run, input Value, args arguments) Value {
	mirror := func(text Value) string { return r.text(reverse(r, text, arguments{})) }
	separator := args.get(0, "sep", nil)
	if separator != nil {
		separator = mirror(separator)
	}
	parts := r.split(mirror(input), separator, r.integer(args.get(1, "maxsplit", -1)))
	for i, part := range parts {
		parts[i] = mirror(part)
	}
	slices.Reverse(parts)
	return parts
}

// split cuts text at a separator, or at runs of whitespace if that is none. A negative maxCuts is no limit.
func (r *run) split(text string, separator Value, maxCuts int) []Value {
	if separator == nil {
		return r.words(text, maxCuts)
	}
	if r.text(separator) == "" {
		panic(r.failure("the separator of split is empty"))
	}
	cuts := r.occurrences(text, r.text(separator), maxCuts)
	parts := r.newList(cuts + 1)
	for range cuts {
		var part string
		part, text, _ = strings.Cut(text, r.text(separator))
		parts = append(parts, part)
	}
	return append(parts, text)
}

func (r *run) words(text string, maxCuts int) []Value {
	r.decode(text)
	words := r.newList(0)
	for {
		text = strings.TrimLeftFunc(text, IsSpace)
		if text == "" {
			return words
		}
		end := strings.IndexFunc(text, IsSpace)
		if end < 0 || len(words) == maxCuts {
			end = len(text)
		}
		r.allocate(1, valueBytes)
		words = append(words, text[:end])
		text = text[end:]
	}
}
