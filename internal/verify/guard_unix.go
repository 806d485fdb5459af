//go:build unix

package verify

import "golang.org/x/sys/unix"

// mapGuarded returns size usable bytes followed by guard bytes that fault.
func mapGuarded(size, guard int) ([]byte, error) {
	const access = unix.PROT_READ | unix.PROT_WRITE
	region, err := unix.Mmap(-1, 0, size+guard, access, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	if err := unix.Mprotect(region[size:], unix.PROT_NONE); err != nil {
		unmapGuarded(region)
		return nil, err
	}
	return region, nil
}

func unmapGuarded(region []byte) { _ = unix.Munmap(region) }
