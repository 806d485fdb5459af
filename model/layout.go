package model

import "prism"

// LayerRange is the layers from From up to, but not including, To.
type LayerRange struct{ From, To int }

// A layout gives the sizes of the state that a range of layers keeps. A size is 0 if no layer keeps that kind.
type layout struct {
	LayerRange
	slots []int // for each layer, its index among those of its kind
	cache prism.Cache

	pageBytes, recurrentBytes, logBytes int
}

func newLayout(c *Config, kv prism.CacheType, layers LayerRange) *layout {
	l := &layout{LayerRange: layers, cache: prism.Cache{Type: kv, Heads: c.KVHeads, HeadSize: c.HeadSize}}
	recurrent := 0
	for _, isRecurrent := range c.Recurrent[layers.From:layers.To] {
		count := &l.cache.Layers
		if isRecurrent {
			count = &recurrent
		}
		l.slots = append(l.slots, *count)
		*count++
	}
	l.pageBytes = l.cache.PageBytes()
	if d := c.DeltaNet; recurrent > 0 {
		l.recurrentBytes = 4 * recurrent * d.stateLen()
		l.logBytes = 4 * logTokens * (recurrent*d.inputWidth() + d.channels() + d.valueWidth())
	}
	return l
}

func (l *layout) hybrid() bool { return l.recurrentBytes > 0 }

func (l *layout) pages(tokens int) int {
	if l.pageBytes == 0 {
		return 0
	}
	return divideUp(tokens, prism.PageTokens)
}

// workingBytes is what a request may need besides new pages: copies of a shared last page before and after its
// prompt, and the recurrent states before, inside and after a step.
func (l *layout) workingBytes() int64 { return 2*int64(l.pageBytes) + 3*int64(l.recurrentBytes) }

// sessionBytes is the most memory that a session needs to reach a length.
func (l *layout) sessionBytes(tokens int) int64 {
	trail := 2*int64(l.recurrentBytes) + 2*int64(l.logBytes) // the second log is a backup's
	return trail + l.workingBytes() + int64(l.pages(tokens))*int64(l.pageBytes)
}

// tokensWithin is the inverse of sessionBytes, up to limit.
func (l *layout) tokensWithin(bytes int64, limit int) int {
	if bytes >= l.sessionBytes(limit) {
		return limit
	}
	return int(max(bytes-l.sessionBytes(0), 0)/int64(max(l.pageBytes, 1))) * prism.PageTokens
}

func (l *layout) snapshotBytes(tokens int) int64 {
	return int64(l.pages(tokens))*int64(l.pageBytes) + int64(min(tokens, 1)*l.recurrentBytes)
}
