package terminal

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

// If the library renames its variable, the program still links, and shellInput is one of its own that is nil.
func TestShellInputIsTheLibrarysVariable(t *testing.T) {
	assert.Equal(t, os.Stdin, shellInput,
		"the go:linkname in shell.go must name the variable through which reeflective/readline reads keys")
}
