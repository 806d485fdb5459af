package forward

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/internal/arch"
)

func TestTurnsDependOnThePositionAlone(t *testing.T) {
	rope := &arch.RoPE{Magnitude: 1.25}
	frequencies := []float64{1, 0.37, 1e-6}
	table := newAngleTable(rope, frequencies)
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		pair := random.IntN(len(frequencies))
		position := random.IntN(1 << random.IntN(21))
		turn := table.turn(pair, position)

		sin, cos := math.Sincos(float64(position) * frequencies[pair])
		require.InDelta(t, rope.Magnitude*cos, real(turn), 1e-9)
		require.InDelta(t, rope.Magnitude*sin, imag(turn), 1e-9)
		require.Equal(t, newAngleTable(rope, frequencies).turn(pair, position), turn)
	}
}
