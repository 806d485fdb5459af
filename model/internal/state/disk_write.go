package state

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"prism"
	"prism/internal/atomicfile"
)

const (
	writeInterval = 2 * time.Second
	// A file holds a whole prefix. So that a conversation does not write all of itself again at every turn, a
	// prefix is written only if one part in growthRatio of it is new to the folder.
	growthRatio = 8
	// At Close, the last lastPrefixes of each conversation are written however little is new. One ends with
	// the reply, and the other before it, for a client that does not send the reply back as it was.
	lastPrefixes = 2
	// pieceBytes is how much is copied at a time under the pool's lock.
	pieceBytes = 1 << 20
)

var errEvicted = errors.New("the prefix has left the cache")

// A candidate is a copy of an entry of the cache, which holds none of its blocks. Writing thus never keeps
// memory from a request; it is given up if the entry goes.
type candidate struct {
	prefix
	source *prefix
}

func (d *Disk) writeInBackground() {
	defer close(d.stopped)
	ticker := time.NewTicker(writeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.writeAll(false)
		case <-d.stop:
			d.writeAll(true)
			return
		}
	}
}

func (d *Disk) writeAll(closing bool) {
	for _, c := range d.choose(d.candidates(closing), closing) {
		if err := d.write(c); err != nil && !errors.Is(err, errEvicted) {
			d.Logger.Warn("a prefix could not be stored", "error", err)
		}
	}
}

// candidates returns the cache's new entries, or all of them, least recently used first.
func (d *Disk) candidates(all bool) (found []*candidate) {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	for _, e := range d.pool.prefixes {
		if e.owner == nil && e.length >= prism.PageTokens && (all || !e.offered) {
			e.offered = true
			found = append(found, &candidate{prefix: *e, source: e})
		}
	}
	return found
}

// choose returns the candidates that are worth writing and fit in the folder, in the same order.
func (d *Disk) choose(candidates []*candidate, closing bool) []*candidate {
	// Pages alone serve any shorter prompt, so there the longest goes first. A recurrent state serves only
	// longer ones.
	rank := func(c *candidate) int {
		if c.recurrent == nil {
			return -c.length
		}
		return c.length
	}
	ranked := slices.Clone(candidates)
	slices.SortStableFunc(ranked, func(a, b *candidate) int { return cmp.Compare(rank(a), rank(b)) })

	worthy := map[*candidate]bool{}
	planned := map[Key][]*prefix{} // what the folder will hold
	for _, c := range ranked {
		if _, listed := planned[c.key]; !listed {
			planned[c.key] = nil
			for _, e := range d.list(c.key, c.layout) {
				planned[c.key] = append(planned[c.key], &e.prefix)
			}
		}
		news := c.newTo(planned[c.key])
		worthy[c] = news >= max(prism.PageTokens, c.length/growthRatio) ||
			closing && news > 0 && c.isAmongLast(candidates)
		if worthy[c] {
			planned[c.key] = append(planned[c.key], &c.prefix)
		}
	}

	var chosen []*candidate
	room := d.Limit
	for _, c := range slices.Backward(candidates) {
		if worthy[c] && c.fileBytes() <= room {
			room -= c.fileBytes()
			chosen = append(chosen, c)
		}
	}
	slices.Reverse(chosen)
	return chosen
}

// newTo returns how many of the candidate's positions a prompt that continues it could get from none of some
// prefixes.
func (c *candidate) newTo(others []*prefix) int {
	const unmatched = -1 // no prefix holds a hidden row
	prompt := c.history.Prefix(c.history.Len()).WithTokens(unmatched)
	covered := 0
	for _, e := range others {
		covered = max(covered, e.usable(prompt))
	}
	return c.length - covered
}

func (c *candidate) isAmongLast(all []*candidate) bool {
	longer := 0
	for _, other := range all {
		if other.length > c.length && c.leadsTo(other.key, other.history) {
			longer++
		}
	}
	return longer < lastPrefixes
}

// fileBytes returns a little more than the size of the candidate's file.
func (c *candidate) fileBytes() int64 {
	const headerBytes, tokenBytes, imageBytes = 512, 24, 256
	return c.layout.SnapshotBytes(c.length) +
		int64(headerBytes+4*c.layout.Width+tokenBytes*c.history.Len()+imageBytes*len(c.history.Images))
}

func (d *Disk) write(c *candidate) error {
	name, start, err := encodeSummary(&c.prefix)
	if err != nil {
		return err
	}
	// Deleting the folder is a fair way to empty it.
	if err := os.MkdirAll(d.Folder, folderMode); err != nil {
		return err
	}
	earlier := d.list(c.key, c.layout)
	d.touchOpening(earlier, c.key, c.history)
	d.trim(c.fileBytes())
	final := c.final
	if final == nil {
		final = make([]float32, c.layout.Width)
	}
	err = atomicfile.WritePrivate(d.path(name), func(file io.Writer) error {
		if _, err := file.Write(start); err != nil {
			return err
		}
		return writeSaved(file, c.key.Identity, c.history.Prefix(c.length), final, func(w io.Writer) error {
			return d.writeBlocks(w, c)
		})
	})
	if err != nil {
		return err
	}
	for _, e := range earlier {
		if c.makesNeedless(&e.prefix) {
			d.remove(e.name)
		}
	}
	d.trim(0) // Another process may have written meanwhile.
	return nil
}

func (d *Disk) writeBlocks(w io.Writer, c *candidate) error {
	buffer := make([]byte, max(c.layout.PageBytes, pieceBytes))
	for i, page := range c.pages {
		data := buffer[:c.layout.PageBytes]
		if err := d.copyOut(data, c, page, 0); err != nil {
			return err
		}
		if i == c.layout.firstWritten(c.length) { // The rest of it may hold what another sequence wrote.
			blankFrom(d.Runner, c.layout, data, c.length-i*prism.PageTokens)
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	size := c.layout.recurrentBytes()
	for offset := 0; offset < size; offset += len(buffer) {
		data := buffer[:min(len(buffer), size-offset)]
		if err := d.copyOut(data, c, c.recurrent, offset); err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return d.Runner.Err()
}

// copyOut copies a part of one of a candidate's blocks, if the cache still holds them.
func (d *Disk) copyOut(to []byte, c *candidate, b *block, offset int) error {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	if c.source.length != c.length || !slices.Contains(d.pool.prefixes, c.source) {
		return errEvicted
	}
	copy(to, b.data[offset:])
	return nil
}
