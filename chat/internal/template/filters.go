package template

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// The filters and string methods that the library lacks, gets wrong, or lets allocate without bound.
var (
	filters = map[string]helper{
		"dictsort": (*run).dictsort,
		"indent":   (*run).indent,
		"replace":  (*run).replace,
		"sort":     (*run).sort,
		"tojson":   (*run).tojson,
		"trim":     stripper(strings.TrimFunc),
		"list":     (*run).list,
		"string":   func(r *run, c call) jinja.Value { return r.made(jinja.NewString(r.str(c.args[0]))) },
		"min":      func(r *run, c call) jinja.Value { return slices.MinFunc(r.elements(c.args[0]), r.compare) },
		"max":      func(r *run, c call) jinja.Value { return slices.MaxFunc(r.elements(c.args[0]), r.compare) },
		"join": func(r *run, c call) jinja.Value {
			return r.joinValues(r.attributes(c.args[0], c.arg(2, "attribute")), c.arg(1, "d"))
		},
	}
	methods = map[string]helper{
		"endswith":   affixTester(strings.HasSuffix),
		"join":       func(r *run, c call) jinja.Value { return r.joinValues(r.elements(c.args[1]), c.args[0]) },
		"lstrip":     stripper(strings.TrimLeftFunc),
		"replace":    (*run).replace,
		"rstrip":     stripper(strings.TrimRightFunc),
		"split":      (*run).split,
		"startswith": affixTester(strings.HasPrefix),
		"strip":      stripper(strings.TrimFunc),
	}
)

func init() { filters["map"] = (*run).mapEach } // It refers to the table.

// IsSpace is Python's str.isspace.
func IsSpace(char rune) bool { return unicode.IsSpace(char) || char >= 0x1c && char <= 0x1f }

func stripper(strip func(string, func(rune) bool) string) helper {
	return func(r *run, c call) jinja.Value {
		unwanted := IsSpace
		if chars := small(c.arg(1, "chars")); !chars.IsNone() {
			unwanted = func(char rune) bool { return strings.ContainsRune(chars.AsString(), char) }
		}
		return jinja.NewString(strip(r.str(c.args[0]), unwanted))
	}
}

func affixTester(has func(text, affix string) bool) helper {
	return func(_ *run, c call) jinja.Value {
		affixes := c.args[1:2]
		if affixes[0].IsList() {
			affixes = affixes[0].AsList().Items
		}
		return jinja.NewBool(slices.ContainsFunc(affixes, func(affix jinja.Value) bool {
			return has(c.args[0].AsString(), affix.AsString())
		}))
	}
}

func (r *run) list(c call) jinja.Value {
	if c.args[0].IsList() {
		return c.args[0]
	}
	return jinja.NewList(r.elements(c.args[0]))
}

// elements returns a new slice of what a loop over v would visit.
func (r *run) elements(v jinja.Value) []jinja.Value {
	switch {
	case v.IsList():
		return slices.Clone(r.made(v).AsList().Items)
	case v.IsDict():
		return r.strings(v.AsDict().Keys)
	case v.IsString():
		r.spendEach(len(v.AsString()), valueBytes)
		return r.strings(strings.Split(v.AsString(), ""))
	case v.IsUndefined():
		return nil
	}
	panic(fmt.Errorf("the template loops over %s", r.str(v)))
}

func (r *run) strings(texts []string) []jinja.Value {
	r.spendEach(len(texts), valueBytes)
	values := make([]jinja.Value, len(texts))
	for i, text := range texts {
		values[i] = jinja.NewString(text)
	}
	return values
}

// attribute follows a dotted path from v. A path of None gives v itself.
func (r *run) attribute(v, path jinja.Value) jinja.Value {
	if !path.IsString() {
		return v
	}
	for name := range strings.SplitSeq(path.AsString(), ".") {
		r.spend(1)
		v = r.item(call{args: []jinja.Value{v, jinja.NewString(name)}})
	}
	return v
}

func (r *run) attributes(list, path jinja.Value) []jinja.Value {
	items := r.elements(list)
	for i, item := range items {
		items[i] = r.attribute(item, path)
	}
	return items
}

func (r *run) mapEach(c call) jinja.Value {
	items := r.attributes(c.args[0], c.keywords["attribute"])
	for i, item := range items {
		if fallback, ok := c.keywords["default"]; ok && item.IsUndefined() {
			items[i] = fallback
		}
		if len(c.args) > 1 {
			filter := filters[c.args[1].AsString()]
			if filter == nil {
				panic(fmt.Errorf("map does not support the filter %.40q", c.args[1].AsString()))
			}
			items[i] = filter(r, call{append([]jinja.Value{item}, c.args[2:]...), c.keywords})
		}
	}
	return r.built(jinja.NewList(items))
}

func (r *run) join(texts []string, separator string) jinja.Value {
	r.spendEach(len(texts), len(separator))
	for _, text := range texts {
		r.spend(len(text))
	}
	return jinja.NewString(strings.Join(texts, separator))
}

func (r *run) joinValues(items []jinja.Value, separator jinja.Value) jinja.Value {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = r.str(item)
	}
	if separator.IsNone() {
		return r.join(texts, "")
	}
	return r.join(texts, r.str(separator))
}

func (r *run) replace(c call) jinja.Value {
	text, old, replacement := r.str(c.args[0]), r.str(c.arg(1, "old")), r.str(c.arg(2, "new"))
	r.spend(len(text))
	r.spendEach(strings.Count(text, old), len(replacement))
	return jinja.NewString(strings.Replace(text, old, replacement, c.integer(3, "count", -1)))
}

func (r *run) split(c call) jinja.Value {
	text, separator, limit := c.args[0].AsString(), c.arg(1, "sep"), c.integer(2, "maxsplit", -1)
	if !separator.IsNone() {
		if separator.AsString() == "" {
			panic(errors.New("the separator of split is empty"))
		}
		cuts := strings.Count(text, separator.AsString())
		if limit >= 0 {
			cuts = min(cuts, limit)
		}
		r.spendEach(cuts, valueBytes)
		return jinja.NewList(r.strings(strings.SplitN(text, separator.AsString(), cuts+1)))
	}
	var words []string
	for text = strings.TrimLeftFunc(text, IsSpace); text != ""; {
		end := strings.IndexFunc(text, IsSpace)
		if end < 0 || len(words) == limit {
			end = len(text)
		}
		r.spend(valueBytes)
		words, text = append(words, text[:end]), strings.TrimLeftFunc(text[end:], IsSpace)
	}
	return jinja.NewList(r.strings(words))
}

// padding returns an indentation given as a string or as a number of spaces.
func (r *run) padding(width jinja.Value) string {
	if width.IsString() {
		return width.AsString()
	}
	return r.multiply(call{args: []jinja.Value{jinja.NewString(" "), width}}).AsString()
}

func (r *run) indent(c call) jinja.Value {
	pad := "    "
	if width := c.arg(1, "width"); !width.IsNone() {
		pad = r.padding(width)
	}
	var lines []string
	for line := range strings.SplitSeq(r.str(c.args[0]), "\n") {
		r.spend(valueBytes + len(pad))
		first := len(lines) == 0
		if first && c.arg(2, "first").IsTruthy() || !first && (line != "" || c.arg(3, "blank").IsTruthy()) {
			line = pad + line
		}
		lines = append(lines, line)
	}
	return r.join(lines, "\n")
}

// compare orders numbers, or strings without regard to case.
func (r *run) compare(a, b jinja.Value) int {
	r.spend(0)
	if a.IsString() && b.IsString() {
		return strings.Compare(strings.ToLower(a.AsString()), strings.ToLower(b.AsString()))
	}
	return cmp.Compare(number(a), number(b))
}

func (r *run) sort(c call) jinja.Value {
	items, path := r.elements(c.args[0]), c.arg(3, "attribute")
	slices.SortStableFunc(items, func(a, b jinja.Value) int {
		if c.arg(1, "reverse").IsTruthy() {
			a, b = b, a
		}
		return r.compare(r.attribute(a, path), r.attribute(b, path))
	})
	return jinja.NewList(items)
}

func (r *run) dictsort(c call) jinja.Value {
	pairs := r.sort(call{args: []jinja.Value{c.args[0], c.arg(3, "reverse")}})
	for i, key := range pairs.AsList().Items {
		pairs.AsList().Items[i] = jinja.NewList([]jinja.Value{key, c.args[0].AsDict().Data[key.AsString()]})
	}
	return r.built(pairs)
}
