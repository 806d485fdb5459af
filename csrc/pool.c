// The thread pool. A job ends when its units are done, not when every thread has seen it, so a worker that is
// asleep or has no core to run on holds nobody up.
#include <stdatomic.h>
#include <stdlib.h>

#include "common.h"
#include "threads.h"

// A waiting thread spins, then offers its core to others; a worker sleeps after about a millisecond of that.
enum { SPINS_PER_YIELD = 128, YIELDS_BEFORE_SLEEP = 400 };

// The gate is one word: the job's number, whether workers may still enter it, and how many are inside.
#define INSIDE_MASK UINT64_C(0xffff)
#define OPEN (INSIDE_MASK + 1)
#define JOB_STEP (OPEN * 2)

typedef struct {
    prism_pool *pool;
    int64_t index;
    thread_handle thread;
} worker;

struct prism_pool {
    _Atomic uint64_t gate;
    task_function *task;
    const void *job;
    const prism_call *call;
    int64_t count, least, most;
    char own_line_before[CACHE_LINE];
    _Atomic int64_t next;
    char own_line_after[CACHE_LINE];

    atomic_int sleepers;
    atomic_bool stopping;
    monitor sleep;
    int64_t isa, threads;
    worker workers[];
};

// Subnormal results are flushed on every thread: decaying states reach them, and some x86 cores then run 100×
// slower.
static unsigned flush_subnormals(void) {
#ifdef __x86_64__
    unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8000);
    return mode;
#else
    return 0;
#endif
}

static void restore_float_mode(unsigned mode) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(mode);
#else
    (void)mode;
#endif
}

static void run_units(prism_pool *pool, int64_t thread) {
    int64_t begin = atomic_load_explicit(&pool->next, memory_order_relaxed);
    while (begin < pool->count && !aborted(pool->call)) {
        int64_t share = (pool->count - begin) / (2 * pool->threads);
        int64_t end = MIN(begin + MIN(MAX(share, pool->least), pool->most), pool->count);
        if (!atomic_compare_exchange_weak(&pool->next, &begin, end)) continue;
        pool->task(pool->job, begin, end, thread);
        begin = atomic_load_explicit(&pool->next, memory_order_relaxed);
    }
}

static void back_off(int64_t attempt) {
    if (attempt % SPINS_PER_YIELD == 0) {
        thread_yield();
    } else {
        cpu_relax();
    }
}

static bool has_new_job(prism_pool *pool, uint64_t finished) {
    return atomic_load(&pool->gate) / JOB_STEP != finished;
}

static void await_job(prism_pool *pool, uint64_t finished) {
    for (int64_t attempt = 1; attempt < SPINS_PER_YIELD * YIELDS_BEFORE_SLEEP; attempt++) {
        if (has_new_job(pool, finished)) return;
        back_off(attempt);
    }
    monitor_enter(&pool->sleep);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!has_new_job(pool, finished))
        monitor_wait(&pool->sleep);
    atomic_fetch_sub(&pool->sleepers, 1);
    monitor_leave(&pool->sleep);
}

static THREAD_RESULT work(void *arg) {
    const worker *self = arg;
    prism_pool *pool = self->pool;
    flush_subnormals();
    for (uint64_t finished = 0; !atomic_load(&pool->stopping);) {
        await_job(pool, finished);
        uint64_t gate = atomic_load(&pool->gate);
        while ((gate & OPEN) && !atomic_compare_exchange_weak(&pool->gate, &gate, gate + 1))
            cpu_relax();
        finished = gate / JOB_STEP;
        if (gate & OPEN) {
            run_units(pool, self->index);
            atomic_fetch_sub(&pool->gate, 1);
        }
    }
    return 0;
}

static void announce(prism_pool *pool, uint64_t step) {
    atomic_fetch_add(&pool->gate, step);
    if (atomic_load(&pool->sleepers) == 0) return;
    monitor_enter(&pool->sleep);
    monitor_wake_all(&pool->sleep);
    monitor_leave(&pool->sleep);
}

static void run_together(prism_pool *pool) {
    atomic_store_explicit(&pool->next, 0, memory_order_relaxed);
    announce(pool, JOB_STEP | OPEN);
    run_units(pool, 0);
    atomic_fetch_and(&pool->gate, ~OPEN);
    for (int64_t attempt = 1; atomic_load(&pool->gate) & INSIDE_MASK; attempt++)
        back_off(attempt);
}

void prism_parallel(const op_context *context, int64_t count, int64_t least, int64_t most,
                    task_function *task, const void *job) {
    prism_pool *pool = context->pool;
    unsigned mode = flush_subnormals();
    if (count <= least || context->threads == 1) {
        for (int64_t begin = 0; begin < count && !aborted(context->call); begin += most)
            task(job, begin, MIN(begin + most, count), 0);
    } else {
        pool->task = task, pool->job = job, pool->call = context->call;
        pool->count = count, pool->least = least, pool->most = most;
        run_together(pool);
    }
    restore_float_mode(mode);
}

op_context prism_pool_context(prism_pool *pool, prism_call *call) {
    return (op_context){pool, call, pool->isa, pool->threads};
}

prism_pool *prism_pool_new(int64_t isa, int64_t threads) {
    if (!prism_supports(isa) || threads < 1 || threads > (int64_t)INSIDE_MASK) return NULL;
    prism_pool *pool = calloc(1, sizeof *pool + threads * sizeof(worker));
    if (!pool) return NULL;
    pool->isa = isa;
    monitor_init(&pool->sleep);
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        worker *next = &pool->workers[pool->threads];
        next->pool = pool, next->index = pool->threads;
        if (!thread_start(&next->thread, work, next)) {
            prism_pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void prism_pool_free(prism_pool *pool) {
    atomic_store(&pool->stopping, true);
    announce(pool, JOB_STEP);
    for (int64_t i = 1; i < pool->threads; i++)
        thread_join(pool->workers[i].thread);
    monitor_destroy(&pool->sleep);
    free(pool);
}
