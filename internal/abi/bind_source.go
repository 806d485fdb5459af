//go:build cgo && !prism_prebuilt

package abi

import _ "prism/csrc" // compiles the kernels that bind_cgo.go calls
