//go:build unix && !linux

package prism

func preferHugePages([]byte) {}
