//go:build unix && !linux

package machine

func preferHugePages([]byte) {}
