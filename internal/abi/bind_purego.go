//go:build !cgo

package abi

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/ebitengine/purego"
)

// kernel holds the addresses of the shared library's functions.
var kernel struct {
	abiVersion, supports, poolNew, poolFree, run, matrixBytes, pack, cacheHeadBytes uintptr
}

// loadKernels opens the shared library. It stays loaded for the life of the process.
func loadKernels() error {
	path, err := libraryPath()
	if err != nil {
		return fmt.Errorf("finding the kernel library: %w", err)
	}
	library, err := openLibrary(path)
	if err != nil {
		return fmt.Errorf("this program was built without cgo and needs the kernel library: "+
			"build it with `make lib` in prism's source, "+
			"then put %s beside the program or its path in PRISM_LIBRARY (%w)", libraryName(), err)
	}
	for name, address := range map[string]*uintptr{
		"prism_abi_version":      &kernel.abiVersion,
		"prism_supports":         &kernel.supports,
		"prism_pool_new":         &kernel.poolNew,
		"prism_pool_free":        &kernel.poolFree,
		"prism_run":              &kernel.run,
		"prism_matrix_bytes":     &kernel.matrixBytes,
		"prism_pack":             &kernel.pack,
		"prism_cache_head_bytes": &kernel.cacheHeadBytes,
	} {
		*address, err = findSymbol(library, name)
		if err != nil {
			return fmt.Errorf("%s is not prism's kernel library of version %d: %w", path, Version, err)
		}
	}
	return nil
}

// libraryPath is absolute, so that the loader never searches folders that others may write to.
func libraryPath() (string, error) {
	if path := os.Getenv("PRISM_LIBRARY"); path != "" {
		return filepath.Abs(path)
	}
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	return filepath.Join(filepath.Dir(program), libraryName()), err
}

type arguments [5]uintptr

// SyscallN moves its arguments to the heap, and decoding must not allocate.
var argumentPool = sync.Pool{New: func() any { return new(arguments) }}

func invoke(function uintptr, values ...uintptr) uintptr {
	args := argumentPool.Get().(*arguments)
	defer argumentPool.Put(args)
	count := copy(args[:], values)
	result, _, _ := purego.SyscallN(function, args[:count]...)
	return result
}

func libraryVersion() int { return int(invoke(kernel.abiVersion)) }

// Supports calls prism_supports.
func Supports(isa int) bool { return invoke(kernel.supports, uintptr(isa)) != 0 }

// PoolNew calls prism_pool_new.
func PoolNew(isa, threads int) uintptr { return invoke(kernel.poolNew, uintptr(isa), uintptr(threads)) }

// PoolFree calls prism_pool_free.
func PoolFree(pool uintptr) { invoke(kernel.poolFree, pool) }

// Run calls prism_run.
func Run(pool uintptr, op Op, args, call uintptr) Status {
	return Status(invoke(kernel.run, pool, uintptr(op), args, call))
}

// MatrixBytes calls prism_matrix_bytes.
func MatrixBytes(isa int, matrix uintptr) int {
	return int(invoke(kernel.matrixBytes, uintptr(isa), matrix))
}

// Pack calls prism_pack.
func Pack(isa int, matrix uintptr, first, count int, source uintptr) Status {
	return Status(invoke(kernel.pack, uintptr(isa), matrix, uintptr(first), uintptr(count), source))
}

// CacheHeadBytes calls prism_cache_head_bytes.
func CacheHeadBytes(cacheType, headSize int) int {
	return int(invoke(kernel.cacheHeadBytes, uintptr(cacheType), uintptr(headSize)))
}
