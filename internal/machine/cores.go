// Package machine reports how much of this machine the process may use.
package machine

import (
	"runtime"
	"sync"
)

// Cores returns how many threads can compute at once: the physical cores that the process may run on, capped by its
// CPU quota. Extra threads would only fight over the same vector units, or be throttled in the middle of a step.
var Cores = sync.OnceValue(func() int { return max(1, min(usableCores(), runtime.NumCPU())) })
