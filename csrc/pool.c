// The thread pool. A job ends when its units are done, not when every thread has seen it, so a worker that is
// asleep or has no core to run on holds nobody up.
//
// Many cores writing one cache line take turns, so each word that changes during a job has a line of its own
// and few writers.
#include <stdatomic.h>
#include <stdlib.h>

#include "common.h"
#include "threads.h"

enum {
    MAX_THREADS = 1 << 16,
    THREADS_PER_COUNTER = 8,
    // A waiting thread spins, then offers its core to others; a worker sleeps after about a millisecond of
    // that.
    SPINS_PER_YIELD = 128,
    YIELDS_BEFORE_SLEEP = 400,
    // Two lines, because cores fetch them in pairs.
    APART = 2 * CACHE_LINE,
};

typedef struct {
    _Alignas(APART) atomic_bool inside; // the worker may be reading the job
    prism_pool *pool;
    int64_t index;
    thread_handle thread;
    // The first few of these hand out tickets: counter c of n has tickets c, c + n, c + 2n and so on.
    _Alignas(APART) _Atomic int64_t tickets_taken;
} worker;

// What prism_parallel was given.
typedef struct {
    task_function *task;
    const void *job;
    const prism_call *call;
    int64_t count, min_run, max_run;
} parallel_job;

struct prism_pool {
    _Alignas(APART) _Atomic uint64_t started; // the number of the latest job, which idle workers poll
    parallel_job job;
    _Alignas(APART) _Atomic uint64_t closed; // the latest job that workers may no longer enter

    _Alignas(APART) atomic_int sleepers;
    atomic_bool stopping;
    monitor sleep;
    int64_t isa, threads;
    void *allocation;
    worker workers[]; // number 0 is the caller
};

// Subnormal results are flushed on every thread: decaying states reach them, and some x86 cores then run 100×
// slower.
static unsigned flush_subnormals(void) {
#ifdef __x86_64__
    const unsigned flush_to_zero = 0x8000;
    unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | flush_to_zero);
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

// Units are dealt in rounds, with a run of the same length for each thread, and a ticket stands for one run.
// Any thread can work out which, so claiming a run takes one addition and never has to be tried again.
typedef struct {
    int64_t number, first_unit, run;
} round_of_runs;

// A round deals half of what is left, so that slow threads still finish with the others.
static int64_t run_for(const parallel_job *job, int64_t threads, int64_t left) {
    int64_t run = MIN(MAX(left / (2 * threads), job->min_run), job->max_run);
    // Threads that are at work anyway share even a small remainder.
    if (left < job->count) run = MIN(run, CEIL_DIV(left, threads));
    return MAX(run, 1);
}

static round_of_runs first_round(const parallel_job *job, int64_t threads) {
    return (round_of_runs){.run = run_for(job, threads, job->count)};
}

static void next_round(const parallel_job *job, int64_t threads, round_of_runs *round) {
    round->number++;
    round->first_unit += threads * round->run;
    round->run = run_for(job, threads, job->count - round->first_unit);
}

static int64_t counters_of(const prism_pool *pool) { return CEIL_DIV(pool->threads, THREADS_PER_COUNTER); }

static void drain_counter(prism_pool *pool, int64_t counter, int64_t thread) {
    const parallel_job *job = &pool->job;
    const int64_t threads = pool->threads;
    round_of_runs round = first_round(job, threads);
    while (!aborted(job->call)) {
        int64_t taken =
            atomic_fetch_add_explicit(&pool->workers[counter].tickets_taken, 1, memory_order_relaxed);
        int64_t ticket = taken * counters_of(pool) + counter;
        while (round.number < ticket / threads)
            next_round(job, threads, &round);
        int64_t begin = round.first_unit + ticket % threads * round.run;
        if (begin >= job->count) return;
        job->task(job->job, begin, MIN(begin + round.run, job->count), thread);
    }
}

// Drains a thread's own counter, then helps with the next ones. The caller tries them all, which is what
// completes the job; for workers to do so would cost every core a miss on every counter.
static void run_units(prism_pool *pool, int64_t thread) {
    const int64_t counters = counters_of(pool);
    const int64_t tried = thread == 0 ? counters : MIN(counters, 4);
    for (int64_t i = 0; i < tried; i++)
        drain_counter(pool, (thread + i) % counters, thread);
}

static void back_off(int64_t attempt) {
    if (attempt % SPINS_PER_YIELD == 0) {
        thread_yield();
    } else {
        cpu_relax();
    }
}

static void await_job_after(prism_pool *pool, uint64_t seen) {
    for (int64_t attempt = 1; attempt < SPINS_PER_YIELD * YIELDS_BEFORE_SLEEP; attempt++) {
        if (atomic_load(&pool->started) != seen) return;
        back_off(attempt);
    }
    monitor_enter(&pool->sleep);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->started) == seen)
        monitor_wait(&pool->sleep);
    atomic_fetch_sub(&pool->sleepers, 1);
    monitor_leave(&pool->sleep);
}

static THREAD_RESULT work(void *argument) {
    worker *self = argument;
    prism_pool *pool = self->pool;
    flush_subnormals();
    for (uint64_t seen = 0;;) {
        await_job_after(pool, seen);
        seen = atomic_load(&pool->started);
        if (atomic_load(&pool->stopping)) return 0;
        // The worker says that it is inside and then looks whether the job is closed; the caller closes it
        // and then looks who is inside. So at least one of them sees the other.
        // Both exchange rather than store, because qemu lets a load pass an earlier store on ARM.
        atomic_exchange(&self->inside, true);
        if (atomic_load(&pool->closed) < seen) run_units(pool, self->index);
        atomic_store_explicit(&self->inside, false, memory_order_release);
    }
}

// Returns the job's number.
static uint64_t start_job(prism_pool *pool) {
    const uint64_t number = atomic_fetch_add(&pool->started, 1) + 1;
    if (atomic_load(&pool->sleepers) > 0) {
        monitor_enter(&pool->sleep);
        monitor_wake_all(&pool->sleep);
        monitor_leave(&pool->sleep);
    }
    return number;
}

static void run_together(prism_pool *pool, const parallel_job *job) {
    pool->job = *job;
    for (int64_t i = 0; i < counters_of(pool); i++)
        atomic_store_explicit(&pool->workers[i].tickets_taken, 0, memory_order_relaxed);
    const uint64_t number = start_job(pool);
    run_units(pool, 0);
    atomic_exchange(&pool->closed, number);
    for (int64_t i = 1; i < pool->threads; i++)
        for (int64_t attempt = 1; atomic_load(&pool->workers[i].inside); attempt++)
            back_off(attempt);
}

// Notes how busy a job would keep threads of equal speed, by counting its units. A job that is too small to
// give each thread its shortest run is left out.
static void note_balance(const parallel_job *job, int64_t threads, prism_call *call) {
    if (job->count <= job->min_run || job->min_run > CEIL_DIV(job->count, threads)) return;
    int64_t longest = 0; // the units of the thread that gets the most
    for (round_of_runs round = first_round(job, threads); round.first_unit < job->count;) {
        longest += MIN(round.run, job->count - round.first_unit);
        next_round(job, threads, &round);
    }
    call->busy_percent = MIN(call->busy_percent, MAX(100 * job->count / (longest * threads), 1));
}

void prism_parallel(const op_context *context, int64_t count, int64_t min_run, int64_t max_run,
                    task_function *task, const void *job) {
    const parallel_job parallel = {.task = task,
                                   .job = job,
                                   .call = context->call,
                                   .count = count,
                                   .min_run = min_run,
                                   .max_run = max_run};
    if (context->call->busy_percent > 0) note_balance(&parallel, context->threads, context->call);
    const unsigned mode = flush_subnormals();
    if (count <= min_run || context->threads == 1) {
        for (int64_t begin = 0; begin < count && !aborted(context->call); begin += max_run)
            task(job, begin, MIN(begin + max_run, count), 0);
    } else {
        run_together(context->pool, &parallel);
    }
    restore_float_mode(mode);
}

op_context prism_pool_context(prism_pool *pool, prism_call *call) {
    return (op_context){.pool = pool, .call = call, .isa = pool->isa, .threads = pool->threads};
}

// Windows has no aligned_alloc.
static prism_pool *allocate_pool(int64_t threads) {
    void *allocation = calloc(1, sizeof(prism_pool) + threads * sizeof(worker) + APART);
    if (!allocation) return NULL;
    prism_pool *pool = (prism_pool *)ROUND_UP((uintptr_t)allocation, APART);
    pool->allocation = allocation;
    return pool;
}

prism_pool *prism_pool_new(int64_t isa, int64_t threads) {
    if (!prism_supports(isa) || threads < 1 || threads >= MAX_THREADS) return NULL;
    prism_pool *pool = allocate_pool(threads);
    if (!pool) return NULL;
    pool->isa = isa;
    monitor_init(&pool->sleep);
    // `threads` counts those that have started, so that a failure joins only them.
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        worker *next = &pool->workers[pool->threads];
        next->pool = pool;
        next->index = pool->threads;
        if (!thread_start(&next->thread, work, next)) {
            prism_pool_free(pool);
            return NULL;
        }
        thread_spread(next->thread, next->index);
    }
    return pool;
}

void prism_pool_free(prism_pool *pool) {
    atomic_store(&pool->stopping, true);
    start_job(pool);
    for (int64_t i = 1; i < pool->threads; i++)
        thread_join(pool->workers[i].thread);
    monitor_destroy(&pool->sleep);
    free(pool->allocation);
}
