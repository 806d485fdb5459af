package jinja

import "slices"

// The filters on lists and mappings.

func length(r *run, input Value, _ arguments) Value { return r.length(input) }

func toList(r *run, input Value, _ arguments) Value { return r.elements(input) }

func first(r *run, input Value, _ arguments) Value { return r.endOf(input, 0) }

func last(r *run, input Value, _ arguments) Value { return r.endOf(input, -1) }

func (r *run) endOf(v Value, index int) Value {
	if _, isText := asText(v); !isText { // A string need not be cut into all its characters.
		v = r.elements(v)
	}
	return r.index(v, index)
}

func reverse(r *run, input Value, _ arguments) Value {
	backwards := sliceBounds{stride: -1}
	if _, isText := asText(input); isText {
		return r.slice(input, backwards)
	}
	return &generator{r.elements(r.slice(r.elements(input), backwards))}
}

func itemsFilter(r *run, input Value, _ arguments) Value {
	if is[undefined](input) {
		return &generator{}
	}
	return &generator{r.pairs(r.dict(input))}
}

// attributes returns a new list of what the attribute path leads to from each element.
func (r *run) attributes(sequence, attribute Value) []Value {
	items := r.copyOfElements(sequence)
	for i, item := range items {
		items[i] = r.path(item, attribute)
	}
	return items
}

func joinFilter(r *run, input Value, args arguments) Value {
	return r.join(r.attributes(input, args.get(1, "attribute", nil)), r.str(args.get(0, "d", "")))
}

func sum(r *run, input Value, args arguments) Value {
	total := args.get(1, "start", 0)
	for _, item := range r.attributes(input, args.get(0, "attribute", nil)) {
		total = r.add(total, item)
	}
	return total
}

// mapEach is map(attribute=…, default=…) or map(filter, its arguments…).
func mapEach(r *run, input Value, args arguments) Value {
	if !isTrue(input) { // even none
		return &generator{}
	}
	if len(args.positional) == 0 {
		items := r.attributes(input, args.get(namedOnly, "attribute", nil))
		fallback := args.get(namedOnly, "default", nil)
		for i, item := range items {
			if fallback != nil && is[undefined](item) {
				items[i] = fallback
			}
		}
		return &generator{items}
	}
	r.enter() // The filter may be map again.
	defer r.leave()
	f := r.filterNamed(r.text(args.positional[0]))
	items := r.copyOfElements(input)
	for i, item := range items {
		r.step(1 + len(args.names))
		items[i] = f(r, item, args.after(1))
	}
	return &generator{items}
}

// A selection is one of the filters select, reject, selectattr and rejectattr.
type selection struct {
	keeps       bool // the items that pass the test, or those that fail it
	byAttribute bool
}

func (s selection) apply(r *run, input Value, args arguments) Value {
	if !isTrue(input) { // even none
		return &generator{}
	}
	var attribute Value
	if s.byAttribute {
		attribute = args.get(0, "", nil)
		args = args.after(1)
	}
	test := func(_ *run, v, _ Value) bool { return isTrue(v) }
	if len(args.positional) > 0 {
		test = r.testNamed(r.text(args.positional[0]))
	}
	operand := args.get(1, "", nil)
	var kept []Value
	for _, item := range r.elements(input) {
		r.step(2)
		if test(r, r.path(item, attribute), operand) == s.keeps {
			r.allocate(1, valueBytes)
			kept = append(kept, item)
		}
	}
	return &generator{kept}
}

// A keyed is an item with what it is compared by.
type keyed struct{ item, key Value }

// withKeys pairs each element with its attribute, in lower case unless caseSensitive.
func (r *run) withKeys(sequence, attribute Value, caseSensitive bool) []keyed {
	items := r.elements(sequence)
	r.allocate(len(items), 2*valueBytes)
	pairs := make([]keyed, len(items))
	for i, item := range items {
		key := r.path(item, attribute)
		if _, isText := asText(key); isText && !caseSensitive {
			key = lower(r, key, arguments{})
		}
		pairs[i] = keyed{item: item, key: key}
	}
	return pairs
}

func (r *run) sorted(pairs []keyed, descending bool) []Value {
	slices.SortStableFunc(pairs, func(a, b keyed) int {
		if descending {
			a, b = b, a
		}
		return r.compareUnlessEqual(a.key, b.key)
	})
	items := r.newList(len(pairs))
	for _, pair := range pairs {
		items = append(items, pair.item)
	}
	return items
}

func sortFilter(r *run, input Value, args arguments) Value {
	pairs := r.withKeys(input, args.get(2, "attribute", nil), args.flag(1, "case_sensitive"))
	return r.sorted(pairs, args.flag(0, "reverse"))
}

func sortDict(r *run, input Value, args arguments) Value {
	position := slices.Index([]string{"key", "value"}, r.text(args.get(1, "by", "key")))
	if position < 0 {
		panic(r.failure(`dictsort sorts by "key" or by "value"`))
	}
	pairs := r.withKeys(r.pairs(r.dict(input)), position, args.flag(0, "case_sensitive"))
	return r.sorted(pairs, args.flag(2, "reverse"))
}

// extreme returns the filter max for the direction 1, and min for -1.
func extreme(direction int) filter {
	return func(r *run, input Value, args arguments) Value {
		pairs := r.withKeys(input, args.get(1, "attribute", nil), args.flag(0, "case_sensitive"))
		if len(pairs) == 0 {
			return undefined{}
		}
		return slices.MaxFunc(pairs, func(a, b keyed) int { return direction * r.compare(a.key, b.key) }).item
	}
}

func unique(r *run, input Value, args arguments) Value {
	var keys, kept []Value // withKeys charges for them
	for _, pair := range r.withKeys(input, args.get(1, "attribute", nil), args.flag(0, "case_sensitive")) {
		if !r.isIn(pair.key, keys) {
			keys = append(keys, pair.key)
			kept = append(kept, pair.item)
		}
	}
	return &generator{kept}
}
