package machine

import "golang.org/x/sys/unix"

// preferHugePages is only advice: a kernel without them refuses it.
func preferHugePages(block []byte) { _ = unix.Madvise(block, unix.MADV_HUGEPAGE) }
