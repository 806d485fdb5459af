package prism

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimitCapsTheChoice(t *testing.T) {
	zen5, cascadeLake := []ISA{Scalar, AVX2, AVXVNNI, AVX512VNNI, AVX512}, []ISA{Scalar, AVX2, AVX512VNNI}
	assert.Equal(t, AVX512, fastestISA(zen5, NEON))
	assert.Equal(t, AVXVNNI, fastestISA(zen5, AVXVNNI))
	assert.Equal(t, AVX512VNNI, fastestISA(cascadeLake, AVXVNNI))
	assert.Equal(t, AVX2, fastestISA([]ISA{Scalar, AVX2}, AVX512))
	assert.Equal(t, Scalar, fastestISA([]ISA{Scalar, NEON}, AVX2))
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
