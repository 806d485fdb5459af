package prism

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimitCapsTheChoice(t *testing.T) {
	zen5 := []ISA{Scalar, AVX2, AVXVNNI, AVX512VNNI, AVX512}
	cascadeLake := []ISA{Scalar, AVX2, AVX512VNNI}
	haswell := []ISA{Scalar, AVX2}
	neoverseN1 := []ISA{Scalar, NEON}
	neoverseV2 := []ISA{Scalar, NEON, I8MM}

	assert.Equal(t, AVX512, fastestISA(zen5, lastISA))
	assert.Equal(t, AVXVNNI, fastestISA(zen5, AVXVNNI))
	assert.Equal(t, AVX512VNNI, fastestISA(cascadeLake, AVXVNNI))
	assert.Equal(t, AVX2, fastestISA(haswell, AVX512))
	assert.Equal(t, Scalar, fastestISA(neoverseN1, AVX2))
	assert.Equal(t, NEON, fastestISA(neoverseN1, I8MM))
	assert.Equal(t, NEON, fastestISA(neoverseV2, NEON))
	assert.Equal(t, I8MM, fastestISA(neoverseV2, lastISA))
}

func TestEveryNameParses(t *testing.T) {
	require.Len(t, ISAs(), len(isaNames))
	for _, isa := range ISAs() {
		parsed, err := ParseISA(isa.String())
		require.NoError(t, err)
		assert.Equal(t, isa, parsed)
	}
}

func TestTheDefaultIsTheFastestSupported(t *testing.T) {
	t.Setenv("PRISM_ISA", "")
	supported, err := SupportedISAs()
	require.NoError(t, err)
	isa, err := DefaultISA()
	require.NoError(t, err)
	assert.Equal(t, slices.Max(supported), isa)
}

func TestEnvironmentCapsTheDefault(t *testing.T) {
	t.Setenv("PRISM_ISA", "Scalar")
	isa, err := DefaultISA()
	require.NoError(t, err)
	assert.Equal(t, Scalar, isa)

	t.Setenv("PRISM_ISA", "sse9")
	_, err = DefaultISA()
	assert.ErrorContains(t, err, `PRISM_ISA: unknown instruction set "sse9"`)
}

func TestKernelsOfAnotherCPUAreRefused(t *testing.T) {
	_, neonErr := NEON.resolve()
	_, avx2Err := AVX2.resolve()
	assert.True(t, neonErr != nil || avx2Err != nil)
}
