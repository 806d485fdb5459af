package draft

import (
	"math"
	"sync"
	"time"
)

// All costs here are in steps of one row of the model.

const (
	// probeShare is the most of the time that goes to the guesses of a drafter that has not been paying.
	probeShare = 0.005
	// These are the shares of a reply's expected time that a drafter may spend on catching up with it: if it
	// is expected to pay, and if it is only being tried.
	catchUpShare      = 0.25
	probeCatchUpShare = 0.02
)

// The limits on a run of steps with drafts.
const firstRun, longestRun = 4, 256

const noDrafter = -1

// Policy decides for all the sequences of a model which source guesses, and how many tokens. It aims at the
// most tokens in a given time, and learns what steps cost and how often each source is right. It keeps
// nothing of any text. It is safe for concurrent use.
type Policy struct {
	vocabulary int

	mu       sync.Mutex // guards what changes in the rest
	steps    stepCosts
	history  record
	drafters []drafterRecord
	// Steps with no draft are the yardstick, so one is due after a run of others. The runs grow longer.
	run, maxRun int
}

// Profile is what is known of a drafter before it has run.
type Profile struct {
	// WeightShare and HeadShare are the weights that a prediction reads, and those of its output head, as
	// shares of the model's.
	WeightShare, HeadShare float64
	Vocabulary             int
}

type drafterRecord struct {
	Profile
	record
	idle float64 // the time since it last predicted
}

// isDue reports whether to try the drafter, in case the text has turned to a kind that it predicts well. The
// longer it stays wrong, the rarer that is.
func (d *drafterRecord) isDue() bool {
	const wrongForGood, maxPatience = 6, 8
	patience := min(max(d.wrongRun-wrongForGood, 1), maxPatience)
	return d.idle*probeShare > d.cost*float64(patience)
}

// NewPolicy returns the policy for a model, given the size of its vocabulary and its drafters.
func NewPolicy(vocabulary int, drafters ...Profile) *Policy {
	p := &Policy{vocabulary: vocabulary, steps: newStepCosts(), maxRun: firstRun}
	for _, profile := range drafters {
		p.drafters = append(p.drafters, drafterRecord{
			Profile: profile,
			record:  record{cost: profile.WeightShare},
			idle:    math.Inf(1),
		})
	}
	return p
}

// A plan is the policy's choice for one round, with a copy of what it knew.
type plan struct {
	limit int
	// stepCost is that of the step for each length of draft.
	stepCost [MaxTokens + 1]float64
	// rate is the tokens that a unit of cost is expected to bring, and so the price of time.
	rate    float64
	history record
	drafter int    // or noDrafter
	record  record // of that drafter
	// catchUp is how many predictions' time the drafter may spend on catching up.
	catchUp float64
}

// plan weighs what the history offers against what the first drafters usually bring.
func (p *Policy) plan(r *Round, repeated []guess, drafters int) plan {
	p.mu.Lock()
	defer p.mu.Unlock()
	result := plan{history: p.history, drafter: noDrafter}
	if p.run >= p.maxRun {
		return result
	}
	result.limit = r.Limit
	for length := range r.Limit + 1 {
		// Those who share the step follow this policy too, so their drafts are about as long.
		result.stepCost[length] = p.steps.cost(r.Company * (1 + length))
	}
	chanceOfRepeat := func(i int) float64 { return p.history.chance(repeated[i]) }
	result.rate = result.bestRate(len(repeated), 0, chanceOfRepeat)

	due := noDrafter
	for i := range drafters {
		d := &p.drafters[i]
		rate := result.bestRate(r.Limit, d.cost, func(int) float64 { return d.usualChance() })
		if rate > result.rate {
			result.rate = rate
			result.drafter = i
		}
		d.idle += result.stepCost[0]
		if d.isDue() {
			due = i
		}
	}
	share := catchUpShare
	if due != noDrafter && due != result.drafter {
		result.drafter = due
		share = probeCatchUpShare
	}
	if result.drafter != noDrafter {
		p.drafters[result.drafter].idle = 0
		result.record = p.drafters[result.drafter].record
		result.catchUp = share * float64(r.Outlook) / result.record.cost
	}
	return result
}

// bestRate returns the tokens for a unit of cost at the best length of draft, given what a guess costs and
// the chance that each is right if those before it are.
func (p *plan) bestRate(limit int, guessCost float64, chance func(i int) float64) float64 {
	best := 1 / p.stepCost[0]
	tokens, allRight := 1.0, 1.0
	for i := range limit {
		allRight *= chance(i)
		tokens += allRight
		best = max(best, tokens/(p.stepCost[i+1]+float64(i+1)*guessCost))
	}
	return best
}

// wantsMore reports whether further guesses of the drafter are likely to bring more than they cost.
func (p *plan) wantsMore(guesses []guess) bool {
	_, gainSoFar := p.worthComputing(p.record, guesses)
	tokens, allRight := 0.0, 1.0
	for _, made := range guesses {
		allRight *= p.record.chance(made)
		tokens += allRight
	}
	for length := len(guesses) + 1; length <= p.limit; length++ {
		allRight *= p.record.usualChance()
		tokens += allRight
		cost := p.stepCost[length] - p.stepCost[0] + float64(length-len(guesses))*p.record.cost
		if tokens-p.rate*cost > gainSoFar {
			return true
		}
	}
	return false
}

// worthComputing returns the first guesses whose rows gain the most, and that gain in tokens.
func (p *plan) worthComputing(source record, guesses []guess) (best []guess, gain float64) {
	tokens, allRight := 0.0, 1.0
	for i, made := range guesses[:min(len(guesses), p.limit)] {
		allRight *= source.chance(made)
		tokens += allRight
		if net := tokens - p.rate*(p.stepCost[i+1]-p.stepCost[0]); net > gain {
			best = guesses[:i+1]
			gain = net
		}
	}
	return best, gain
}

// noteDraft counts the run of steps with drafts.
func (p *Policy) noteDraft(length int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if length > 0 {
		p.run++
	} else if p.run > 0 {
		p.run = 0
		p.maxRun = min(2*p.maxRun, longestRun)
	}
}

func (p *Policy) learnOutcome(source *record, made guess, right bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	source.add(made, right)
}

// learnCosts takes two consecutive steps of a sequence, and the time of a prediction before the latest, or 0.
func (p *Policy) learnCosts(earlier, latest step, drafter *record, prediction time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps.learn(earlier, latest)
	if prediction > 0 && latest.timed() {
		drafter.learnCost(p.steps.cost(latest.rows) * float64(prediction) / float64(latest.took))
	}
}
