package schema

import (
	"math/big"
	"slices"
	"strconv"
	"strings"

	"prism/sample/internal/grammar"
)

// numbers is what a goal asks of a number.
type numbers struct {
	lower, upper limit
	step         *big.Rat   // it is a multiple of this, if set
	avoided      []*big.Rat // and of none of these
}

func (c *Compiler) numbersOf(g goal) (n numbers) {
	n.lower, n.upper = g.all.interval()
	if c.mode == Basic {
		return n
	}
	for _, value := range g.all.values("multipleOf") {
		n.step = commonMultiple(n.step, numberOf(value))
	}
	for _, value := range g.excludedBy("multipleOf") {
		n.avoided = append(n.avoided, numberOf(value))
	}
	return n
}

// commonMultiple returns the least common multiple of two positive numbers, of which the first may be nil.
func commonMultiple(a, b *big.Rat) *big.Rat {
	if a == nil {
		return b
	}
	ratio := new(big.Rat).Quo(a, b)
	return new(big.Rat).Mul(a, new(big.Rat).SetInt(ratio.Denom()))
}

func (n numbers) admit(x *big.Rat) bool {
	divides := func(step *big.Rat) bool { return new(big.Rat).Quo(x, step).IsInt() }
	return n.lower.admits(x) && n.upper.admits(x) &&
		(n.step == nil || divides(n.step)) && !slices.ContainsFunc(n.avoided, divides)
}

// digits writes the decimals within bounds that are multiples of some steps, and not of others. Numbers are
// in units of 10^-places.
type digits struct {
	*Compiler
	places int
	rules  map[digitsKey]*grammar.Expr
}

type digitsKey struct{ lo, hi, divisors string }

// divisor is a step, with the remainder that the digits so far leave if all the others are zeros.
type divisor struct {
	step, remainder *big.Int
	avoided         bool
}

// with returns the divisors that are still undecided once a digit is written in a place of some weight, and
// whether they can all be met.
func with(divisors []divisor, digit byte, weight *big.Int) (open []divisor, possible bool) {
	added := new(big.Int).Mul(weight, big.NewInt(int64(digit-'0')))
	for _, d := range divisors {
		d.remainder = new(big.Int).Add(d.remainder, added)
		d.remainder.Mod(d.remainder, d.step)
		// The other digits add less than weight.
		reachesMultiple := d.remainder.Sign() == 0 || new(big.Int).Add(d.remainder, weight).Cmp(d.step) > 0
		if reachesMultiple {
			open = append(open, d)
		} else if !d.avoided {
			return nil, false
		}
	}
	return open, true
}

// met reports whether the number may end, which is writing zeros.
func met(divisors []divisor) bool {
	return !slices.ContainsFunc(
		divisors,
		func(d divisor) bool { return (d.remainder.Sign() == 0) == d.avoided },
	)
}

// between matches the digit strings from lo to hi that meet the divisors.
func (d *digits) between(lo, hi string, divisors []divisor) *grammar.Expr {
	if divisors == nil {
		d.spend(len(lo) / 4)
		return between(lo, hi, d.places)
	}
	key := digitsKey{lo: lo, hi: hi, divisors: fingerprint(divisors)}
	if d.rules[key] != nil || !d.spend(16+len(lo)/4) {
		return d.rules[key]
	}
	rule := grammar.Choice()
	d.rules[key] = rule
	if len(lo) <= d.places && strings.Trim(lo, "0") == "" && met(divisors) {
		rule.Add(empty)
	}
	if lo == "" {
		return rule
	}
	point := ""
	if len(lo) == d.places {
		point = "."
	}
	weight := powerOfTen(len(lo) - 1)
	zeros := strings.Repeat("0", len(lo)-1)
	nines := strings.Repeat("9", len(lo)-1)
	for digit := lo[0]; digit <= hi[0]; digit++ {
		open, possible := with(divisors, digit, weight)
		if !possible {
			continue
		}
		restLo := zeros
		if digit == lo[0] {
			restLo = lo[1:]
		}
		restHi := nines
		if digit == hi[0] {
			restHi = hi[1:]
		}
		rule.Add(grammar.Sequence(grammar.Text(point+string(digit)), d.between(restLo, restHi, open)))
	}
	return rule
}

func fingerprint(divisors []divisor) string {
	var text []byte
	for _, d := range divisors {
		text = append(d.step.Append(text, 16), ' ')
		text = strconv.AppendBool(d.remainder.Append(text, 16), d.avoided)
	}
	return string(text)
}
