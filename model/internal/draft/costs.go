package draft

import (
	"math"
	"time"
)

// maxTimedRows is the largest step whose cost is learned. Beyond it, cost grows as the rows do.
const maxTimedRows = 32

// A step is one that a sequence took part in.
type step struct {
	rows int // of all sequences
	took time.Duration
}

func (s step) timed() bool { return s.took > 0 && s.rows <= maxTimedRows }

// stepCosts knows what a step of some rows costs. It learns only from the ratio of consecutive steps, since
// their times drift with the depth of the context and the load on the machine.
type stepCosts struct {
	// rise is what the n-th row adds to the logarithm of the cost, and doubt the variance of that.
	rise, doubt [maxTimedRows + 1]float64
}

func firstDoubt(row int) float64 { return 0.1 / float64(row) }

func newStepCosts() stepCosts {
	// A few rows hide behind reading the weights, and many cost their arithmetic.
	usual := func(rows int) float64 { return max(1+0.08*float64(rows-1), float64(rows)/5) }
	var c stepCosts
	for row := 2; row <= maxTimedRows; row++ {
		c.rise[row] = math.Log(usual(row) / usual(row-1))
		c.doubt[row] = firstDoubt(row)
	}
	return c
}

// between sums over the rows that a larger step has beyond a smaller one.
func (c *stepCosts) between(smaller, larger int) (rise, doubt float64) {
	for row := smaller + 1; row <= larger; row++ {
		rise += c.rise[row]
		doubt += c.doubt[row]
	}
	return rise, doubt
}

func (c *stepCosts) cost(rows int) float64 {
	timed := min(rows, maxTimedRows)
	rise, doubt := c.between(1, timed)
	// Hoping for the best of a doubtful size gets it tried, and so corrected.
	cost := math.Exp(rise - math.Sqrt(doubt)/8)
	// Noise aside, a row costs between next to nothing and a step.
	cost = min(max(cost, 1+0.01*float64(timed-1)), float64(timed))
	return cost * float64(rows) / float64(timed)
}

// learn shares out the surprise in two steps' ratio among the rows that they differ by, as a Kalman filter
// would.
func (c *stepCosts) learn(a, b step) {
	const (
		stepsToForget = 5000
		noise         = 0.15 * 0.15 // the variance of one comparison
		maxSurprise   = 0.4         // more than that is likely to be another program's doing
	)
	for row := 2; row <= maxTimedRows; row++ {
		c.doubt[row] += (firstDoubt(row) - c.doubt[row]) / stepsToForget
	}
	if !a.timed() || !b.timed() {
		return
	}
	if a.rows > b.rows {
		a, b = b, a
	}
	expected, doubt := c.between(a.rows, b.rows)
	surprise := math.Log(float64(b.took)/float64(a.took)) - expected
	surprise = min(max(surprise, -maxSurprise), maxSurprise)
	for row := a.rows + 1; row <= b.rows; row++ {
		share := c.doubt[row] / (doubt + noise)
		c.rise[row] += share * surprise
		c.doubt[row] *= 1 - share
	}
}
