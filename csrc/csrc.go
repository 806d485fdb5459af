//go:build cgo && !prism_prebuilt

// Package csrc compiles the C kernels. Package prism is their Go interface.
package csrc

// #cgo CFLAGS: -O3 -std=c11
// #cgo !windows LDFLAGS: -lm -lpthread
import "C"
