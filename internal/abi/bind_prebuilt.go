//go:build cgo && prism_prebuilt

package abi

// The kernels that bind_cgo.go calls come from libprism.a, in a folder that CGO_LDFLAGS names with -L.

// #cgo !darwin LDFLAGS: -l:libprism.a
// #cgo darwin LDFLAGS: -lprism
// #cgo !windows LDFLAGS: -lm -lpthread
import "C"
