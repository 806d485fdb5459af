package schema

import (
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

// number writes a bounded number without an exponent, so that its digits can be
// compared with those of the limits.
func (c *Compiler) number(all conjunction, fractional bool) *grammar.Expr {
	lower, upper := all.interval()
	unbounded := lower.value == nil && upper.value == nil
	switch {
	case unbounded && fractional:
		return anyNumber
	case unbounded:
		return anyInteger
	}
	places := 0 // after the point; two more than a limit has leave room beside an exclusive one
	for _, l := range []limit{lower, upper} {
		if fractional && l.value != nil {
			exact, _ := l.value.FloatPrec()
			places = max(places, fractionDigits, exact+2)
		}
	}
	lo, hi := scaledInterval(lower, upper, places)
	positives := c.magnitudes(atLeast(lo, 0), hi, places)
	negatives := c.magnitudes(atLeast(negated(hi), 1), negated(lo), places)
	return grammar.Choice(positives, grammar.Sequence(grammar.Text("-"), negatives))
}

// scaledInterval returns the limits in units of 10^-places, and closes an open side far from the other.
func scaledInterval(lower, upper limit, places int) (lo, hi *big.Int) {
	beyond := func(x *big.Int) *big.Int {
		return new(big.Int).Add(powerOfTen(wholeDigits+places), new(big.Int).Abs(x))
	}
	switch {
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
	// Those as long as the first, those of any length in between, and those as long as the last.
	return grammar.Choice(
		between(first, strings.Repeat("9", len(first)), places),
		grammar.Sequence(nonZero, repeatDigits(len(first)-places, len(last)-places-2), fraction(places)),
		between("1"+strings.Repeat("0", len(last)-1), last, places),
	)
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
