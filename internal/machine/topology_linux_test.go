package machine

import (
	"errors"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The kernel takes the policy for a single node too.
func TestTheKernelAcceptsInterleaving(t *testing.T) {
	block, err := MapPages(1 << 20)
	require.NoError(t, err)
	defer UnmapPages(block)
	nodes := numaNodes(os.DirFS("/"), allowedCPUs())
	err = interleaveOver(block, nodes)
	if len(nodes) == 0 || errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		t.Skip("this system has no memory policies")
	}
	require.NoError(t, err)

	const ofAddress = 2 // MPOL_F_ADDR
	var policy int32
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0,
		uintptr(unsafe.Pointer(&block[len(block)-1])), ofAddress, 0)
	require.Zero(t, errno)
	assert.EqualValues(t, policyInterleave, policy)
}
