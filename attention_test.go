package prism_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
)

func TestCacheTypeNames(t *testing.T) {
	assert.Equal(t, "q8", prism.CacheQ8.String())
	for _, want := range prism.CacheTypes() {
		got, err := prism.ParseCacheType(strings.ToUpper(want.String()))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := prism.ParseCacheType("q3")
	assert.ErrorContains(t, err, `unknown cache type "q3"`)
}
