package draft

import "time"

const (
	// wasteAllowance is the share of each step that drafts may waste.
	wasteAllowance = 0.01
	// maxSavings is how many steps, once won, drafts may gamble away again.
	maxSavings = 4
)

// Budget keeps an account, in steps, of the time that drafts have saved and cost. It allows none while in
// debt, which bounds their loss on any text, model and machine. The zero value is ready.
type Budget struct {
	savings   float64
	plainStep time.Duration // a running mean of steps with no draft
}

// Allows reports whether the next step may carry a draft. The first never does: it is the yardstick.
func (b *Budget) Allows() bool { return b.savings >= 0 && b.plainStep > 0 }

// Charge records a step that carried a draft of some length, perhaps 0.
func (b *Budget) Charge(drafted int, took time.Duration) {
	switch {
	case drafted > 0:
		extraSteps := float64(took)/float64(b.plainStep) - 1
		// Noise aside, a row costs between nothing and a step.
		b.savings -= min(max(extraSteps, 0), float64(drafted))
	case b.plainStep == 0:
		b.plainStep = max(took, 1)
	default:
		b.plainStep += (took - b.plainStep) / 4
	}
	b.savings = min(b.savings+wasteAllowance, maxSavings)
}

// Reward records a step that a draft made unnecessary.
func (b *Budget) Reward() { b.savings++ }
