// What every kernel file shares: the context of an operation, the thread pool's loop, and addressing of rows.
#ifndef PRISM_COMMON_H
#define PRISM_COMMON_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "prism.h"

// Fusing is always explicit, so that every instance of an inlined body rounds alike. gcc's -std=c11 implies
// this.
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

// A body that takes its format or tile size as a constant argument, and is specialised by inlining.
#define INLINE static inline __attribute__((always_inline))

#ifdef __clang__
#if __has_feature(address_sanitizer) // which takes many minutes to compile the unrolled kernels
#define UNROLLED_FOR(...) for (__VA_ARGS__)
#else
#define UNROLLED_FOR(...) _Pragma("clang loop unroll(full)") for (__VA_ARGS__)
#endif
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define UNROLLED_FOR(...) _Pragma("GCC unroll 32") for (__VA_ARGS__)
#endif

// A loop that is slower, or much longer to compile, if it is unrolled.
#define ROLLED_FOR(...) _Pragma("GCC unroll 1") for (__VA_ARGS__)

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))

enum { CACHE_LINE = 64, OP_COUNT = PRISM_READ + 1 };

// Float kernels read their large operand in slabs: rows of this many values, end to end.
enum { SLAB = 64 };

typedef struct {
    prism_pool *pool;
    prism_call *call;
    int64_t isa, threads;
} op_context;

typedef void op_function(const op_context *context, void *args);

// Scratch space: one part that all threads share, then a part for each.
typedef struct {
    uint8_t *shared, *threads;
    int64_t thread_bytes;
} scratch_space;

// Returns false if the caller's scratch is too small. The operation must then return having written nothing.
bool prism_reserve_scratch(const op_context *context, int64_t shared_bytes, int64_t thread_bytes,
                           scratch_space *space);

static inline void *thread_scratch(const scratch_space *space, int64_t thread) {
    return space->threads + thread * space->thread_bytes;
}

typedef void task_function(const void *job, int64_t begin, int64_t end, int64_t thread);

// Shares the units below count among the threads, and waits for them. A run has at most max_run units, and
// min_run, which is at least 1, are the fewest that repay a thread's claim. Each thread starts on a part of
// its own, and then helps the others. Runs shrink toward a part's end, so that threads of any speed finish
// together. An abort leaves the remaining runs undone.
void prism_parallel(const op_context *context, int64_t count, int64_t min_run, int64_t max_run,
                    task_function *task, const void *job);

// The same, but units are handed out one at a time, in order.
void prism_parallel_in_order(const op_context *context, int64_t count, task_function *task, const void *job);

// Cuts count into the fewest even parts of at most `limit`, and returns their size.
static inline int64_t even_part(int64_t count, int64_t limit) {
    return CEIL_DIV(count, CEIL_DIV(count, limit));
}

// Whether so many equal units keep the threads nine tenths busy.
static inline bool shares_evenly(int64_t units, int64_t threads) {
    return 10 * units >= 9 * ROUND_UP(units, threads);
}

op_context prism_pool_context(prism_pool *pool, prism_call *call);

static inline bool aborted(const prism_call *call) {
    return __atomic_load_n(&call->abort, __ATOMIC_RELAXED) != 0;
}

static inline float *head_at(const prism_rows *rows, int64_t row, int64_t head) {
    return rows->data + row * rows->stride + head * rows->head_stride;
}

static inline float *row_at(const prism_rows *rows, int64_t row) { return head_at(rows, row, 0); }

// These take an offset that may lead past the buffer, where forming a pointer would be undefined. They must
// be inlined: gcc deletes calls of a function that only prefetches.
INLINE void prefetch_lines(const void *base, int64_t offset, int bytes) {
    UNROLLED_FOR (int i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)base + offset + i), 0, 3);
}

// Kept as a loop: unrolled, it streams weights up to a fifth slower.
INLINE void prefetch_range(const void *base, int64_t offset, int64_t bytes) {
    ROLLED_FOR (int64_t i = 0; i < bytes; i += CACHE_LINE)
        prefetch_lines(base, offset + i, CACHE_LINE);
}

// Also takes the lines from any other core that has them.
INLINE void prefetch_to_write(void *start, int64_t bytes) {
    ROLLED_FOR (int64_t i = 0; i < bytes; i += CACHE_LINE) {
#ifdef __x86_64__
        // Compilers offer this only for a feature flag. CPUs that lack the feature ignore the instruction.
        __asm__ volatile("prefetchw (%0)" : : "r"((uint8_t *)start + i));
#else
        __builtin_prefetch((uint8_t *)start + i, 1);
#endif
    }
}

// A kernel that takes a little of each token's row fetches so many rows ahead, since the hardware does not
// foresee the jump.
enum { ROWS_AHEAD = 4 };

// How far ahead a stream of weights is fetched: enough to cover memory's latency at its full rate.
// Kernels that wait for nothing but memory are fastest with fewer fetches under way.
enum { STREAM_AHEAD = 12 << 10, SHORT_STREAM_AHEAD = 8 << 10 };

#endif
