//go:build cgo && !prism_prebuilt

package prism

import _ "prism/csrc" // compiles the kernels that bind_cgo.go calls
