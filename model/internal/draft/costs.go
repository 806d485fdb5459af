package draft

import (
	"math"
	"time"
)

// maxTimedRows is the largest step whose cost is learned. Beyond it, cost grows as the rows do.
const maxTimedRows = 32

// The variances of the logarithm of a cost.
const (
	firstDoubt    = 0.2 * 0.2
	noiseDoubt    = 0.15 * 0.15 // of one comparison of two steps
	doubtEachStep = 1e-5        // the machine's load and the depth of the context change
)

// A step is one that a sequence took part in.
type step struct {
	rows int // of all sequences
	took time.Duration
}

func (s step) timed() bool { return s.took > 0 && s.rows <= maxTimedRows }

// stepCosts knows what a step of some rows costs. It learns only from the ratio of consecutive steps, since
// their times drift with the depth of the context and the load on the machine.
type stepCosts struct {
	logCost, doubt [maxTimedRows + 1]float64 // by rows; that of one row is 0 for sure
}

func newStepCosts() stepCosts {
	var c stepCosts
	for rows := 2; rows <= maxTimedRows; rows++ {
		// A few rows hide behind reading the weights, and many cost their arithmetic.
		c.logCost[rows] = math.Log(max(1+0.08*float64(rows-1), float64(rows)/5))
		c.doubt[rows] = firstDoubt
	}
	return c
}

func (c *stepCosts) cost(rows int) float64 {
	timed := min(rows, maxTimedRows)
	// Hoping for the best of a doubtful size gets it tried, and so corrected.
	logCost := c.logCost[timed] - math.Sqrt(c.doubt[timed])/4
	// Noise aside, a row costs between next to nothing and a step.
	cost := min(max(math.Exp(logCost), 1+0.01*float64(timed-1)), float64(timed))
	return cost * float64(rows) / float64(timed)
}

// learn shares out the surprise in two steps' ratio between their sizes, by how doubtful each is.
func (c *stepCosts) learn(earlier, latest step) {
	for rows := 2; rows <= maxTimedRows; rows++ {
		c.doubt[rows] = min(c.doubt[rows]+doubtEachStep, firstDoubt)
	}
	if !earlier.timed() || !latest.timed() || earlier.rows == latest.rows {
		return
	}
	const maxSurprise = 0.4 // more than that is likely to be another program's doing
	measured := math.Log(float64(latest.took) / float64(earlier.took))
	surprise := measured - (c.logCost[latest.rows] - c.logCost[earlier.rows])
	surprise = min(max(surprise, -maxSurprise), maxSurprise)
	total := c.doubt[earlier.rows] + c.doubt[latest.rows] + noiseDoubt
	c.correct(latest.rows, surprise, total)
	c.correct(earlier.rows, -surprise, total)
}

func (c *stepCosts) correct(rows int, surprise, totalDoubt float64) {
	share := c.doubt[rows] / totalDoubt
	c.logCost[rows] += share * surprise
	c.doubt[rows] *= 1 - share
}
