//go:build cgo && !prism_prebuilt

// Package csrc compiles the C kernels. Package prism is their Go interface.
package csrc

// // Full debugging information would double the time that the first build takes.
// #cgo CFLAGS: -O3 -g1 -std=c11
// #cgo !windows LDFLAGS: -lm -lpthread
import "C"
