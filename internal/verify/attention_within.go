package verify

import "prism"

// attendWithin is the problem for attention within each of several texts.
func attendWithin(d *draw, s style) *problem {
	size := d.length("size", 1, 80)
	heads := d.length("heads", 1, 3)
	var texts []span
	rows := 0
	for range d.length("texts", 1, 4) {
		length := d.length("length", 1, inTurn(d, 9, 70))
		texts = append(texts, span{from: rows, to: rows + length})
		rows += length
	}
	queries := d.rows("queries", rows, heads, size, filler(gaussian).times(1, 8))
	keys := d.rows("keys", rows, heads, size, gaussian)
	values := d.rows("values", rows, heads, size, s.fill)
	s.spoil(d, queries, values)
	for _, text := range texts {
		for head := range heads {
			expectWithin(queries, keys, values, text, head)
		}
	}
	return inBatches(len(texts), func(t *trial, batch span) {
		var lengths []int
		for _, text := range texts[batch.from:batch.to] {
			lengths = append(lengths, text.count())
		}
		rows := span{from: texts[batch.from].from, to: texts[batch.to-1].to}
		t.AttendWithin(t.slice(queries, rows), t.slice(keys, rows), t.slice(values, rows), lengths)
	})
}

func expectWithin(queries, keys, values *operand, text span, head int) {
	var textKeys, textValues [][]float64
	for row := text.from; row < text.to; row++ {
		textKeys = append(textKeys, keys.at(row, head))
		textValues = append(textValues, values.at(row, head))
	}
	reference := newFloatHead(prism.CacheF32, textKeys, textValues, true)
	for row := text.from; row < text.to; row++ {
		want, bound := queries.expect(row, head)
		reference.attend(queries.at(row, head), text.count(), want, bound)
	}
}
