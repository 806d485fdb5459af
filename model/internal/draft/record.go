package draft

// confidenceLevels is the number of ranges of confidence whose outcomes are counted apart.
const confidenceLevels = 8

// A record is how one source has done lately.
type record struct {
	all          tally
	byConfidence [confidenceLevels]tally
	cost         float64 // of a guess
	wrongRun     int     // how many of the latest guesses were wrong
}

// A tally counts outcomes, the older ones for less.
type tally struct{ right, total float64 }

func (t *tally) add(right bool) {
	const memory = 40 // outcomes
	t.right *= 1 - 1.0/memory
	t.total *= 1 - 1.0/memory
	t.total++
	if right {
		t.right++
	}
}

// share returns the share that was right, leaning on an expectation while there are few outcomes.
func (t *tally) share(expected float64) float64 {
	const weight = 2 // outcomes
	return (t.right + weight*expected) / (t.total + weight)
}

func (g guess) level() int { return min(int(g.confidence*confidenceLevels), confidenceLevels-1) }

func (r *record) add(made guess, right bool) {
	r.wrongRun++
	if right {
		r.wrongRun = 0
	}
	r.all.add(right)
	r.byConfidence[made.level()].add(right)
}

// typicalChance is how often a good drafter is right.
const typicalChance = 0.7

// usualChance returns the chance that a guess which has yet to be made is right.
func (r *record) usualChance() float64 { return r.all.share(typicalChance) }

// chance returns the chance that a guess is right.
func (r *record) chance(made guess) float64 {
	// A source is right somewhat more often than it thinks, unless it does badly on the whole.
	expected := (0.2 + 0.8*made.confidence) * min(r.usualChance()/typicalChance, 1)
	return r.byConfidence[made.level()].share(expected)
}

// learnCost moves towards a measurement, which a busy machine may have put far out. It falls faster than it
// rises, since a drafter that seems dear is seldom measured again.
func (r *record) learnCost(measured float64) {
	if measured > r.cost {
		r.cost += min(measured-r.cost, r.cost) / 8
	} else {
		r.cost -= (r.cost - measured) / 3
	}
}
