package schema

import (
	"math/big"
	"slices"
	"strings"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

const (
	// wholeDigits keeps a number that the schema does not bound within an int64.
	wholeDigits    = 18
	fractionDigits = 17
	// avoidingDigits is the fraction of a number that must not be a multiple of something.
	avoidingDigits = 9
)

var (
	digit     = grammar.ByteRange('0', '9')
	nonZero   = grammar.ByteRange('1', '9')
	anySign   = grammar.Optional(grammar.OneOf("+-"))
	anyNumber = grammar.Sequence(
		anyInteger,
		fraction(fractionDigits),
		grammar.Optional(grammar.OneOf("eE"), anySign, grammar.Repeat(digit, 1, 2)),
	)
	anyInteger = grammar.Sequence(
		grammar.Optional(grammar.Text("-")),
		grammar.Choice(grammar.Text("0"), grammar.Sequence(nonZero, grammar.Repeat(digit, 0, wholeDigits-1))),
	)
)

func fraction(digits int) *grammar.Expr {
	return grammar.Optional(grammar.Text("."), grammar.Repeat(digit, 1, digits))
}

func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

// number writes a constrained number without an exponent, so that its digits can be
// compared with those of the limits.
func (c *Compiler) number(g goal, allowed types) *grammar.Expr {
	asked := c.numbersOf(g)
	holes := c.excludedValues(g, jsonvalue.Number)
	one := big.NewRat(1, 1)
	if !allowed.has(typeInteger) {
		asked.avoided = append(asked.avoided, one)
	}
	if !allowed.has(typeFraction) && asked.step != nil {
		asked.step = commonMultiple(asked.step, one)
	}
	bounded := asked.lower.value != nil || asked.upper.value != nil
	if !bounded && asked.step == nil && asked.avoided == nil && holes == nil {
		if allowed.has(typeFraction) {
			return anyNumber
		}
		return anyInteger
	}

	before := c.steps
	d := &digits{Compiler: c, rules: map[digitsKey]*grammar.Expr{}}
	if allowed.has(typeFraction) {
		d.places = asked.places(holes)
	}
	divisors := d.divisors(asked)
	// Each excluded value ends one interval and begins the next.
	slices.SortFunc(holes, func(a, b *node) int { return numberOf(a).Cmp(numberOf(b)) })
	rule := grammar.Choice()
	lower := asked.lower
	for _, hole := range holes {
		if x := numberOf(hole); lower.admits(x) && asked.upper.admits(x) {
			rule.Add(d.interval(lower, limit{value: x, exclusive: true, inwards: downwards}, divisors))
			lower = limit{value: x, exclusive: true, inwards: upwards}
		}
	}
	rule.Add(d.interval(lower, asked.upper, divisors))
	if steps := g.all.values("multipleOf"); steps != nil && c.steps-before > maxSteps/2 {
		c.blame(steps[0], "has too many remainders to follow")
	}
	return rule
}

// places returns how many digits may follow the point. Two more than a limit has leave room beside an
// exclusive one, and two more than a step has allow 0.500.
func (n numbers) places(holes []*node) int {
	placesOf := func(x *big.Rat) int {
		if x == nil {
			return 0
		}
		exact, _ := x.FloatPrec()
		return exact + 2
	}
	if n.step != nil {
		return placesOf(n.step)
	}
	places := max(fractionDigits, placesOf(n.lower.value), placesOf(n.upper.value))
	if n.avoided != nil { // a reader that rounds to float64 should still see that it is no multiple
		places = avoidingDigits
	}
	for _, hole := range holes {
		places = max(places, placesOf(numberOf(hole)))
	}
	return places
}

// divisors returns the steps in whole units, before any digit.
func (d *digits) divisors(asked numbers) (divisors []divisor) {
	add := func(step *big.Rat, avoided bool) {
		units := new(big.Rat).Mul(step, new(big.Rat).SetInt(powerOfTen(d.places)))
		divisors = append(divisors, divisor{step: units.Num(), remainder: new(big.Int), avoided: avoided})
	}
	if asked.step != nil {
		add(asked.step, false)
	}
	for _, step := range asked.avoided {
		add(step, true)
	}
	return divisors
}

// interval matches the numbers between two limits.
func (d *digits) interval(lower, upper limit, divisors []divisor) *grammar.Expr {
	lo, hi := scaledInterval(lower, upper, d.places)
	positives := d.magnitudes(atLeast(lo, 0), hi, divisors)
	negatives := d.magnitudes(atLeast(negated(hi), 1), negated(lo), divisors)
	return grammar.Choice(positives, grammar.Sequence(grammar.Text("-"), negatives))
}

// scaledInterval returns the limits in units of 10^-places, and closes an open side far from the other.
func scaledInterval(lower, upper limit, places int) (lo, hi *big.Int) {
	beyond := func(x *big.Int) *big.Int {
		return new(big.Int).Add(powerOfTen(wholeDigits+places), new(big.Int).Abs(x))
	}
	switch {
	case lower.value == nil && upper.value == nil:
		hi = beyond(new(big.Int))
		return negated(hi), hi
	case upper.value == nil:
		lo = lower.scaled(places)
		return lo, beyond(lo)
	case lower.value == nil:
		hi = upper.scaled(places)
		return negated(beyond(hi)), hi
	}
	return lower.scaled(places), upper.scaled(places)
}

func negated(x *big.Int) *big.Int { return new(big.Int).Neg(x) }

func atLeast(x *big.Int, floor int64) *big.Int {
	lowest := big.NewInt(floor)
	if x.Cmp(lowest) < 0 {
		return lowest
	}
	return x
}

// magnitudes matches the decimals from lo to hi.
func (d *digits) magnitudes(lo, hi *big.Int, divisors []divisor) *grammar.Expr {
	padded := func(x *big.Int) string {
		digits := x.String()
		return strings.Repeat("0", max(d.places+1-len(digits), 0)) + digits
	}
	first, last := padded(lo), padded(hi)
	switch {
	case lo.Cmp(hi) > 0 || !d.spend(8*(len(first)+len(last))):
		return grammar.Choice()
	case len(first) == len(last):
		return d.between(first, last, divisors)
	}
	// Those as long as the first, those as long as the last, and those of any length in between.
	lowest := func(length int) string { return "1" + strings.Repeat("0", length-1) }
	rule := grammar.Choice(
		d.between(first, strings.Repeat("9", len(first)), divisors),
		d.between(lowest(len(last)), last, divisors),
	)
	if divisors == nil {
		others := repeatDigits(len(first)-d.places, len(last)-d.places-2)
		rule.Add(grammar.Sequence(nonZero, others, fraction(d.places)))
		return rule
	}
	for length := len(first) + 1; length < len(last); length++ {
		rule.Add(d.between(lowest(length), strings.Repeat("9", length), divisors))
	}
	return rule
}

func repeatDigits(minCount, maxCount int) *grammar.Expr {
	if maxCount < minCount {
		return grammar.Choice()
	}
	return grammar.Repeat(digit, minCount, maxCount)
}

// between matches the digit strings from lo to hi, which are equally long. Their
// last places digits come after a point, and may be left out where they are zeros.
func between(lo, hi string, places int) *grammar.Expr {
	if lo == "" {
		return empty
	}
	zeros := strings.Repeat("0", len(lo))
	nines := strings.Repeat("9", len(lo))
	var digits *grammar.Expr
	switch {
	case lo == zeros && hi == nines && len(lo) > places:
		return grammar.Sequence(repeatDigits(len(lo)-places, len(lo)-places), fraction(places))
	case lo == zeros && hi == nines:
		digits = repeatDigits(1, len(lo))
	case lo[0] == hi[0]:
		digits = grammar.Sequence(grammar.Text(lo[:1]), between(lo[1:], hi[1:], places))
	default:
		digits = grammar.Choice(
			grammar.Sequence(grammar.Text(lo[:1]), between(lo[1:], nines[1:], places)),
			grammar.Sequence(grammar.ByteRange(lo[0]+1, hi[0]-1), between(zeros[1:], nines[1:], places)),
			grammar.Sequence(grammar.Text(hi[:1]), between(zeros[1:], hi[1:], places)),
		)
	}
	if len(lo) == places {
		digits = grammar.Sequence(grammar.Text("."), digits)
	}
	if len(lo) <= places && lo == zeros { // ending here is writing zeros
		return grammar.Optional(digits)
	}
	return digits
}
