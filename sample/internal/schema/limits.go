package schema

import (
	"math"
	"math/big"

	"prism/internal/jsonvalue"
)

// The directions in which a limit admits numbers, as big.Rat.Cmp gives them.
const (
	upwards   = 1
	downwards = -1
)

// limit is one end of an interval.
type limit struct {
	value     *big.Rat // nil for none
	exclusive bool
	inwards   int // upwards for a lower limit
}

func (l limit) admits(x *big.Rat) bool {
	if l.value == nil {
		return true
	}
	side := x.Cmp(l.value)
	return side == l.inwards || (side == 0 && !l.exclusive)
}

func (all conjunction) interval() (lower, upper limit) {
	lower = all.limit("minimum", "exclusiveMinimum", upwards)
	upper = all.limit("maximum", "exclusiveMaximum", downwards)
	return lower, upper
}

// limit returns the tightest limit that a pair of keywords sets.
func (all conjunction) limit(inclusiveName, exclusiveName string, inwards int) limit {
	tightest := limit{inwards: inwards}
	tighten := func(value *node, exclusive bool) {
		if value.Kind() == jsonvalue.Number && tightest.admits(numberOf(value)) {
			tightest.value = numberOf(value)
			tightest.exclusive = exclusive
		}
	}
	for _, schema := range all {
		exclusive := keyword(schema, exclusiveName)
		tighten(keyword(schema, inclusiveName), exclusive.IsBoolean(true)) // the form of draft 4
		tighten(exclusive, true)
	}
	return tightest
}

// scaled returns the admitted multiple of 10^-places nearest to the limit, in those units.
func (l limit) scaled(places int) *big.Int {
	l.value = new(big.Rat).Set(l.value)
	if l.exclusive && places > 0 {
		// Stay clear of the limit even after a reader rounds to float64.
		rounded, _ := l.value.Float64()
		next := math.Nextafter(rounded, math.Inf(l.inwards))
		if !math.IsInf(rounded, 0) && !math.IsInf(next, 0) {
			l.value.SetFloat64(next)
		}
	}
	l.value.Mul(l.value, new(big.Rat).SetInt(powerOfTen(places)))
	n := new(big.Int).Quo(l.value.Num(), l.value.Denom())
	if !l.admits(new(big.Rat).SetInt(n)) {
		n.Add(n, big.NewInt(int64(l.inwards)))
	}
	return n
}
