//go:build cgo

package abi

// #include "../../csrc/prism.h"
//
// // Addresses cross as integers, as they do in the other binding; the caller holds what they point to.
// static int64_t call_run(uintptr_t pool, int64_t op, uintptr_t args, uintptr_t call) {
//     return prism_run((prism_pool *)pool, op, (void *)args, (prism_call *)call);
// }
// static uintptr_t call_pool_new(int64_t isa, int64_t threads) {
//     return (uintptr_t)prism_pool_new(isa, threads);
// }
// static void call_pool_free(uintptr_t pool) { prism_pool_free((prism_pool *)pool); }
// static int64_t call_matrix_bytes(int64_t isa, uintptr_t matrix) {
//     return prism_matrix_bytes(isa, (const prism_matrix *)matrix);
// }
// static int64_t call_pack(int64_t isa, uintptr_t matrix, int64_t first, int64_t count, uintptr_t source) {
//     return prism_pack(isa, (const prism_matrix *)matrix, first, count, (const void *)source);
// }
import "C"

// loadKernels has nothing to do: the kernels are linked in.
func loadKernels() error { return nil }

func libraryVersion() int { return int(C.prism_abi_version()) }

// Supports calls prism_supports.
func Supports(isa int) bool { return C.prism_supports(C.int64_t(isa)) != 0 }

// PoolNew calls prism_pool_new.
func PoolNew(isa, threads int) uintptr {
	return uintptr(C.call_pool_new(C.int64_t(isa), C.int64_t(threads)))
}

// PoolFree calls prism_pool_free.
func PoolFree(pool uintptr) { C.call_pool_free(C.uintptr_t(pool)) }

// Run calls prism_run.
func Run(pool uintptr, op Op, args, call uintptr) Status {
	return Status(C.call_run(C.uintptr_t(pool), C.int64_t(op), C.uintptr_t(args), C.uintptr_t(call)))
}

// MatrixBytes calls prism_matrix_bytes.
func MatrixBytes(isa int, matrix uintptr) int {
	return int(C.call_matrix_bytes(C.int64_t(isa), C.uintptr_t(matrix)))
}

// Pack calls prism_pack.
func Pack(isa int, matrix uintptr, first, count int, source uintptr) Status {
	return Status(C.call_pack(
		C.int64_t(isa), C.uintptr_t(matrix), C.int64_t(first), C.int64_t(count), C.uintptr_t(source)))
}

// CacheHeadBytes calls prism_cache_head_bytes.
func CacheHeadBytes(cacheType, headSize int) int {
	return int(C.prism_cache_head_bytes(C.int64_t(cacheType), C.int64_t(headSize)))
}
