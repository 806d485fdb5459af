package jinja

import "slices"

// maxSearched is the number of entries up to which a Dict is searched instead of indexed.
const maxSearched = 8

// Dict is a mapping that keeps its keys in the order in which they were first set. Its zero value is empty.
type Dict struct {
	entries   []entry
	positions map[Value]int // in entries; nil while a search is cheaper
}

type entry struct{ key, value Value }

// Set gives a key its value.
func (d *Dict) Set(key string, value Value) { d.set(key, value) }

// set and position take only what asKey returns: Go panics when it hashes or compares a slice.
func (d *Dict) set(key, value Value) {
	if i := d.position(key); i >= 0 {
		d.entries[i].value = value
		return
	}
	d.entries = append(d.entries, entry{key: key, value: value})
	if len(d.entries) <= maxSearched {
		return
	}
	if d.positions == nil {
		d.positions = map[Value]int{}
	}
	for i := len(d.positions); i < len(d.entries); i++ {
		d.positions[d.entries[i].key] = i
	}
}

func (d *Dict) position(key Value) int {
	if d.positions == nil {
		return slices.IndexFunc(d.entries, func(e entry) bool { return e.key == key })
	}
	if i, ok := d.positions[key]; ok {
		return i
	}
	return -1
}

// asKey returns v as a Dict holds it, if it can be a key.
func (r *run) asKey(v Value) (Value, bool) {
	switch key := v.(type) {
	case nil, bool, int, float64:
		return v, true
	case string:
		r.scan(key)
		return v, true
	case bigInteger:
		r.scan(string(key))
		return v, true
	case markup:
		return r.asKey(string(key))
	case undefined:
		return undefined{}, true
	default:
		return nil, false
	}
}

func (r *run) get(d *Dict, key Value) (Value, bool) {
	key, ok := r.asKey(key)
	if !ok {
		return nil, false
	}
	i := d.position(key)
	if i < 0 {
		return nil, false
	}
	return d.entries[i].value, true
}

// put is for a Dict that is still being built, or a namespace's.
func (r *run) put(d *Dict, key, value Value) {
	held, ok := r.asKey(key)
	if !ok {
		panic(r.wrongType("a string or a number as a key", key))
	}
	if d.position(held) < 0 {
		r.allocate(4, valueBytes) // the key and the value, and room for the entries and the index to grow
	}
	d.set(held, value)
}

func (r *run) fromEntries(d *Dict, convert func(entry) Value) []Value {
	list := r.newList(len(d.entries))
	for _, e := range d.entries {
		list = append(list, convert(e))
	}
	return list
}

func (r *run) pairs(d *Dict) []Value {
	r.allocate(len(d.entries), 2*valueBytes)
	return r.fromEntries(d, func(e entry) Value { return tuple{e.key, e.value} })
}
