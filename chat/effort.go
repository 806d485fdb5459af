package chat

import (
	"slices"

	"prism/internal/arch"
	"prism/model"
)

// Effort is OpenAI's reasoning_effort. The template is given the nearest level that it and the model know.
type Effort string

// The levels of effort, in rising order. The empty Effort leaves the choice to the template.
const (
	EffortNone    Effort = "none"
	EffortMinimal Effort = "minimal"
	EffortLow     Effort = "low"
	EffortMedium  Effort = "medium"
	EffortHigh    Effort = "high"
	EffortXHigh   Effort = "xhigh"
	EffortMax     Effort = "max"
)

var efforts = []Effort{
	EffortNone, EffortMinimal, EffortLow, EffortMedium, EffortHigh, EffortXHigh, EffortMax,
}

// trainedEfforts returns the levels that a model follows if its template passes them on.
func trainedEfforts(info model.Info) []Effort {
	// Bonsai 2 and 2.5 are told by their structure, since files get renamed. Their template accepts low, but
	// they then think as long as on xhigh; medium is their short setting.
	if info.Architecture == arch.Qwen35 && info.Rotated {
		return []Effort{EffortNone, EffortMedium, EffortHigh, EffortXHigh, EffortMax}
	}
	return efforts
}

// nearest returns the closest of the known levels, which are in rising order, and the higher on a tie.
// EffortNone stands only for itself. The result is empty if no level will do.
func (e Effort) nearest(known []Effort) Effort {
	if e == "" {
		return ""
	}
	var best Effort
	for _, level := range known {
		if (level == EffortNone) != (e == EffortNone) {
			continue
		}
		if best == "" || e.distance(level) <= e.distance(best) {
			best = level
		}
	}
	return best
}

func (e Effort) distance(other Effort) int {
	steps := slices.Index(efforts, e) - slices.Index(efforts, other)
	return max(steps, -steps)
}
