package prism

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"prism/gguf"
	"prism/internal/abi"
)

// Profile adds up the time of a pool's operations. The zero value is empty.
type Profile struct {
	totals map[profileKey]OperationTime
}

// OperationTime is what the calls of one operation took together, as the caller waited for them.
type OperationTime struct {
	// Name is that of the kernel. A product also has its outputs × inputs, and the type of its first matrix.
	Name  string
	Calls int
	Time  time.Duration
	// BusyPercent is how busy the least even of the calls' parallel sections keeps threads of equal speed,
	// by counting its units of work. It is 0 if every section was too small to be worth sharing among them
	// all.
	BusyPercent int
}

// unmeasured asks the kernels to measure a call's balance, and is what they leave if there was none to
// measure.
const unmeasured = 101

// profileKey tells products apart by their matrices, since each shape splits among threads in its own way.
type profileKey struct {
	op            abi.Op
	weights       gguf.Type
	rows, columns int
}

func (key profileKey) String() string {
	if key.rows == 0 {
		return key.op.String()
	}
	return fmt.Sprintf("%v %d×%d %v", key.op, key.rows, key.columns, key.weights)
}

// SetProfile makes the pool add the operations of all its users to a profile. nil ends that.
func (p *Pool) SetProfile(profile *Profile) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.profile = profile
}

// Operations returns the totals, longest first. No pool may be adding to the profile.
func (p *Profile) Operations() []OperationTime {
	return slices.SortedFunc(maps.Values(p.totals), func(a, b OperationTime) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name))
	})
}

// addTo records a call that has just returned.
func (k *Runner) addTo(p *Profile, op abi.Op, began time.Time) {
	elapsed := time.Since(began)
	busy := k.call.BusyPercent
	k.call.BusyPercent = 0
	key := profileKey{op: op}
	if k.err == nil && (op == abi.OpMultiply || op == abi.OpExperts) {
		key.weights = gguf.Type(k.targets[0].Matrix.Type)
		key.columns = k.targets[0].Matrix.Columns
		for _, target := range k.targets {
			key.rows += target.Matrix.Rows
		}
	}
	if p.totals == nil {
		p.totals = map[profileKey]OperationTime{}
	}
	total, seen := p.totals[key]
	if !seen {
		total.Name = key.String()
	}
	total.Calls++
	total.Time += elapsed
	if busy != unmeasured {
		total.BusyPercent = min(busy, cmp.Or(total.BusyPercent, busy))
	}
	p.totals[key] = total
}
