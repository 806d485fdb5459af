//go:build unix

package machine

import "golang.org/x/sys/unix"

// MapPages returns a block of zeros that the garbage collector does not manage.
func MapPages(bytes int) ([]byte, error) {
	block, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		preferHugePages(block)
	}
	return block, err
}

// UnmapPages frees a block exactly as [MapPages] returned it.
func UnmapPages(block []byte) { _ = unix.Munmap(block) }
