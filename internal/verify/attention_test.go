package verify

import (
	"testing"

	"github.com/stretchr/testify/require"

	"prism"
)

// The bounds must be tight enough to show one wrong value among those of a whole page.
func TestOneWrongCachedValueCannotHide(t *testing.T) {
	var c checker
	defer c.memory.close()
	defer c.packed.memory.close()
	style := attentionStyle{rows: span{8, 12}, past: span{50, 64}, queries: gaussian}
	for _, cache := range prism.CacheTypes() {
		for seed := range uint64(10) {
			d := newDraw(Case{Seed: seed})
			a := newAttention(d, cache, style)
			a.expect(prism.Scalar)
			spoiled := a.sequences[0].keys
			if seed%2 == 1 {
				spoiled = a.sequences[0].values
			}
			spoiled.values[d.IntN(len(spoiled.values))] += 4

			run := &trial{
				ctx: t.Context(), isa: prism.Scalar, schedule: everySchedule[0],
				memory: &c.memory, packed: &c.packed,
			}
			err := run.run(&problem{run: a.run}, 0, nil)
			require.ErrorContains(t, err, "the reference gives", "%v, seed %d", cache, seed)
		}
	}
}
