package schema

import (
	"math"
	"math/big"
	"strings"

	"prism/sample/internal/grammar"
)

const (
	// wholeDigits keeps a number that the schema does not bound within an int64.
	wholeDigits    = 18
	fractionDigits = 17
)

var (
	digit     = grammar.ByteRange('0', '9')
	nonZero   = grammar.ByteRange('1', '9')
	anyNumber = grammar.Sequence(
		anyInteger,
		fraction(fractionDigits),
		grammar.Optional(grammar.OneOf("eE"), grammar.Optional(grammar.OneOf("+-")), grammar.Repeat(digit, 1, 2)),
	)
	anyInteger = grammar.Sequence(
		grammar.Optional(grammar.Text("-")),
		grammar.Choice(grammar.Text("0"), grammar.Sequence(nonZero, grammar.Repeat(digit, 0, wholeDigits-1))),
	)
)

func fraction(digits int) *grammar.Expr {
	return grammar.Optional(grammar.Text("."), grammar.Repeat(digit, 1, digits))
}

// limit is one end of an interval. Methods take its side: 1 for a lower limit,
// -1 for an upper one.
type limit struct {
	value     *big.Rat // nil for none
	exclusive bool
}

func (l limit) admits(x *big.Rat, side int) bool {
	return l.value == nil || x.Cmp(l.value) == side || x.Cmp(l.value) == 0 && !l.exclusive
}

func (all conjunction) interval() (lo, hi limit) {
	return all.limit("minimum", "exclusiveMinimum", 1), all.limit("maximum", "exclusiveMaximum", -1)
}

func (all conjunction) limit(inclusive, exclusive string, side int) (tightest limit) {
	tighten := func(value *node, exclusive bool) {
		if value != nil && value.kind&typeNumber != 0 && tightest.admits(value.number(), side) {
			tightest = limit{value.number(), exclusive}
		}
	}
	for _, schema := range all {
		tighten(schema.get(inclusive), schema.get(exclusive).is(true)) // the form of draft 4
		tighten(schema.get(exclusive), true)
	}
	return tightest
}

// scaled returns the admitted multiple of 10^-places nearest to the limit, in those units.
func (l limit) scaled(places, side int) *big.Int {
	x := new(big.Rat).Set(l.value)
	if f, _ := x.Float64(); l.exclusive && places > 0 {
		// Stay clear of the limit even after a reader rounds to float64.
		if next := math.Nextafter(f, math.Inf(side)); !math.IsInf(f, 0) && !math.IsInf(next, 0) {
			x.SetFloat64(next)
		}
	}
	x.Mul(x, new(big.Rat).SetInt(powerOfTen(places)))
	n := new(big.Int).Quo(x.Num(), x.Denom())
	if !(limit{x, l.exclusive}).admits(new(big.Rat).SetInt(n), side) {
		n.Add(n, big.NewInt(int64(side)))
	}
	return n
}

func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

// number writes a bounded number without an exponent, so that its digits can be
// compared with those of the limits.
func (c *Compiler) number(all conjunction, fractional bool) *grammar.Expr {
	lower, upper := all.interval()
	switch unbounded := lower.value == nil && upper.value == nil; {
	case unbounded && fractional:
		return anyNumber
	case unbounded:
		return anyInteger
	}
	places := 0
	for _, l := range []limit{lower, upper} {
		if fractional && l.value != nil {
			exact, _ := l.value.FloatPrec()
			places = max(places, fractionDigits, exact+2)
		}
	}
	var lo, hi *big.Int
	far := powerOfTen(wholeDigits + places)
	switch {
	case upper.value == nil:
		lo = lower.scaled(places, 1)
		hi = far.Add(far, new(big.Int).Abs(lo))
	case lower.value == nil:
		hi = upper.scaled(places, -1)
		lo = far.Neg(far.Add(far, new(big.Int).Abs(hi)))
	default:
		lo, hi = lower.scaled(places, 1), upper.scaled(places, -1)
	}
	negatives := c.magnitudes(atLeast(new(big.Int).Neg(hi), 1), new(big.Int).Neg(lo), places)
	return grammar.Choice(c.magnitudes(atLeast(lo, 0), hi, places), grammar.Sequence(grammar.Text("-"), negatives))
}

func atLeast(x *big.Int, floor int64) *big.Int {
	if least := big.NewInt(floor); x.Cmp(least) < 0 {
		return least
	}
	return x
}

// magnitudes matches the decimals from lo to hi, which are in units of 10^-places.
func (c *Compiler) magnitudes(lo, hi *big.Int, places int) *grammar.Expr {
	padded := func(x *big.Int) string {
		digits := x.String()
		return strings.Repeat("0", max(places+1-len(digits), 0)) + digits
	}
	first, last := padded(lo), padded(hi)
	switch {
	case lo.Cmp(hi) > 0 || !c.spend(8*(len(first)+len(last))):
		return grammar.Choice()
	case len(first) == len(last):
		return between(first, last, places)
	}
	return grammar.Choice(
		between(first, strings.Repeat("9", len(first)), places),
		grammar.Sequence(nonZero, repeatDigits(len(first)-places, len(last)-places-2), fraction(places)),
		between("1"+strings.Repeat("0", len(last)-1), last, places),
	)
}

func repeatDigits(least, most int) *grammar.Expr {
	if most < least {
		return grammar.Choice()
	}
	return grammar.Repeat(digit, least, most)
}

// between matches the digit strings from lo to hi, which are equally long. Their
// last places digits come after a point, and may be left out where they are zeros.
func between(lo, hi string, places int) *grammar.Expr {
	if lo == "" {
		return empty
	}
	zeros, nines := strings.Repeat("0", len(lo)), strings.Repeat("9", len(lo))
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
	if len(lo) <= places && lo == zeros {
		return grammar.Optional(digits)
	}
	return digits
}
