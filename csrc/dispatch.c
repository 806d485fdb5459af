// Routes a call to the kernels of the pool's instruction set.
#include "cache.h"
#include "layouts.h"

int64_t prism_abi_version(void) { return PRISM_ABI_VERSION; }

int64_t prism_cache_head_bytes(int64_t type, int64_t head_size) {
    return head_layout_of(type, head_size).bytes;
}

const kernel_set *prism_kernels(int64_t isa) {
    switch (isa) {
#if defined(__x86_64__)
    case PRISM_AVX2: return &prism_avx2_kernels;
    case PRISM_AVXVNNI: return &prism_avxvnni_kernels;
    case PRISM_AVX512VNNI:
    case PRISM_AVX512: return &prism_avx512_kernels;
#elif defined(__aarch64__)
    case PRISM_NEON:
    case PRISM_I8MM: return &prism_neon_kernels;
#endif
    default: return &prism_scalar_kernels;
    }
}

enum { THREAD_GAP_BYTES = 64 << 10 };

bool prism_reserve_scratch(const op_context *context, int64_t shared_bytes, int64_t thread_bytes,
                           scratch_space *space) {
    prism_call *call = context->call;
    // Whole cache lines, so that no two threads write to one.
    shared_bytes = ROUND_UP(shared_bytes, CACHE_LINE);
    thread_bytes = ROUND_UP(thread_bytes, CACHE_LINE);
    // A core's prefetcher runs far past the end of what it streams, and would take the next thread's lines.
    if (thread_bytes > 0 && context->threads > 1) thread_bytes += THREAD_GAP_BYTES;
    // Never 0, so that an operation's scratch is never a null pointer.
    call->scratch_needed = MAX(shared_bytes + context->threads * thread_bytes, CACHE_LINE);
    if (call->scratch_needed > call->scratch_bytes) return false;
    *space = (scratch_space){
        .shared = call->scratch,
        .threads = (uint8_t *)call->scratch + shared_bytes,
        .thread_bytes = thread_bytes,
    };
    return true;
}

int64_t prism_run(prism_pool *pool, int64_t op, void *args, prism_call *call) {
    if (op < 0 || op >= OP_COUNT) return PRISM_INVALID;
    op_context context = prism_pool_context(pool, call);
    call->scratch_needed = 0;
    prism_kernels(context.isa)->ops[op](&context, args);
    if (aborted(call)) return PRISM_ABORTED;
    return call->scratch_needed > call->scratch_bytes ? PRISM_NEEDS_SCRATCH : PRISM_OK;
}
