//go:build unix

package prism

import "golang.org/x/sys/unix"

func mapPages(bytes int) ([]byte, error) {
	block, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		preferHugePages(block)
	}
	return block, err
}

func unmapPages(block []byte) { _ = unix.Munmap(block) }
