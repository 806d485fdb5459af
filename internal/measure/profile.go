package measure

import (
	"time"

	"prism"
)

// outsideKernels names the time in which no kernel ran. One thread works then, however many there are.
const outsideKernels = "outside the kernels"

// Share is one line of a profile: the part of a token's time that one operation takes.
type Share struct {
	Operation string  `json:"operation"`
	Calls     float64 `json:"calls_per_token"`
	Seconds   float64 `json:"seconds_per_token"`
	Share     float64 `json:"share"`
	// BusyPercent is that of [prism.OperationTime].
	BusyPercent int `json:"busy_percent,omitempty"`
}

// shares divides the total time of some tokens among the operations, and ends with what they leave over.
func shares(operations []prism.OperationTime, total time.Duration, tokens int) []Share {
	rest := prism.OperationTime{Name: outsideKernels, Time: total}
	for _, operation := range operations {
		rest.Time -= operation.Time
	}
	var lines []Share
	for _, operation := range append(operations, rest) {
		lines = append(lines, Share{
			Operation:   operation.Name,
			Calls:       float64(operation.Calls) / float64(tokens),
			Seconds:     operation.Time.Seconds() / float64(tokens),
			Share:       operation.Time.Seconds() / total.Seconds(),
			BusyPercent: operation.BusyPercent,
		})
	}
	return lines
}
