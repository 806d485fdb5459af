package state

// minWorthAwaiting is the fewest positions for which a call waits rather than compute them itself.
const minWorthAwaiting = 16

// findState returns a view of the longest state, in the cache or in another call, from which a sequence can
// reach its goal. await says that an older call is about to have a much longer one: prompts that arrive
// together then read their common start once.
func (p *Pool) findState(s *Sequence) (found snapshot, await bool) {
	found = p.findPrefix(s)
	coming := 0
	for reader := range p.sequences {
		if reader == s || !s.Shares || !reader.Shares || reader.Key != s.Key {
			continue
		}
		now, later := reader.offer(s.call.goal.History)
		if now > found.length {
			found = reader.viewAt(now, nil)
		}
		// Waiting only for older calls rules out a cycle.
		if reader.olderThan(s) && !reader.stalled() {
			coming = max(coming, later)
		}
	}
	gain := coming - max(found.length, s.length)
	// A call that has begun to wait sees it through, or the last few positions would be computed twice.
	return found, gain >= minWorthAwaiting || gain > 0 && s.call.status == awaitingReader
}

// offer returns how many of a prompt's positions can be taken from the call in progress now, and how many
// once it has read further. It follows the same rule as the cache, so neither tells more than a hit would.
func (s *Sequence) offer(prompt History) (now, later int) {
	goal := s.call.goal
	if len(goal.History.Rows) > 0 {
		return 0, 0
	}
	common := goal.History.Match(prompt, s.Key.AtCutPoints)
	if s.Layout.Hybrid() {
		later = lastUpTo(goal.SnapshotsAt, common) // those that it has passed are in the cache
	} else {
		later = min(common, prompt.Len()-1) // the last position's logits need computing
		now = min(later, s.length)
	}
	if later <= s.length {
		later = 0
	}
	return now, later
}
