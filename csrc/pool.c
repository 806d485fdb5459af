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
    // Every thread looks at every range of a job before it leaves, so there are only a few.
    MAX_RANGES = 8,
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
} worker;

typedef struct {
    _Alignas(APART) _Atomic int64_t taken;
} ticket_counter;

// What prism_parallel was given.
typedef struct {
    task_function *task;
    const void *job;
    const prism_call *call;
    int64_t count, min_run, max_run;
    int64_t threads; // that the units suffice for
    int64_t ranges;
} parallel_job;

struct prism_pool {
    _Alignas(APART) _Atomic uint64_t started; // the number of the latest job, which idle workers poll
    parallel_job job;
    _Alignas(APART) _Atomic uint64_t closed; // the latest job that workers may no longer enter
    ticket_counter tickets[MAX_RANGES];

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

// A job's units are cut into ranges, each for one thread or a few neighbours. A thread thus gets the same
// part of one job after another, and finds in its own cache what it wrote in the last.
typedef struct {
    int64_t first_unit, end_unit, threads;
} unit_range;

static unit_range range_number(const parallel_job *job, int64_t number) {
    const int64_t first_thread = number * job->threads / job->ranges;
    const int64_t end_thread = (number + 1) * job->threads / job->ranges;
    return (unit_range){.first_unit = first_thread * job->count / job->threads,
                        .end_unit = end_thread * job->count / job->threads,
                        .threads = end_thread - first_thread};
}

// The number of the range that counts a thread among its own.
static int64_t own_range(const parallel_job *job, int64_t thread) {
    return ((thread % job->threads + 1) * job->ranges - 1) / job->threads;
}

// A range is dealt in rounds, with a run of the same length for each of its threads, and a ticket stands for
// one run. Any thread can work out which, so claiming a run takes one addition and is never tried again.
typedef struct {
    int64_t number, first_unit, run;
} round_of_runs;

// A round deals half of what is left, so that slow threads still finish with the others.
static int64_t run_from(const parallel_job *job, const unit_range *range, int64_t first_unit) {
    const int64_t left = range->end_unit - first_unit;
    const int64_t run = MIN(MAX(left / (2 * range->threads), job->min_run), job->max_run);
    return MAX(MIN(run, CEIL_DIV(left, range->threads)), 1);
}

static round_of_runs first_round(const parallel_job *job, const unit_range *range) {
    return (round_of_runs){.first_unit = range->first_unit, .run = run_from(job, range, range->first_unit)};
}

static void next_round(const parallel_job *job, const unit_range *range, round_of_runs *round) {
    round->number++;
    round->first_unit += range->threads * round->run;
    round->run = run_from(job, range, round->first_unit);
}

// Moves on to a ticket's round, and returns the first unit of its run.
static int64_t find_run(const parallel_job *job, const unit_range *range, round_of_runs *round,
                        int64_t ticket) {
    while (round->number < ticket / range->threads)
        next_round(job, range, round);
    return round->first_unit + ticket % range->threads * round->run;
}

static void drain_range(prism_pool *pool, int64_t number, bool is_own, int64_t thread) {
    const parallel_job *job = &pool->job;
    const unit_range range = range_number(job, number);
    _Atomic int64_t *taken = &pool->tickets[number].taken;
    round_of_runs round = first_round(job, &range);
    // Another's range is usually finished, and to look does not take its cache line away.
    if (!is_own && find_run(job, &range, &round, atomic_load(taken)) >= range.end_unit) return;
    while (!aborted(job->call)) {
        const int64_t ticket = atomic_fetch_add_explicit(taken, 1, memory_order_relaxed);
        const int64_t begin = find_run(job, &range, &round, ticket);
        if (begin >= range.end_unit) return;
        job->task(job->job, begin, MIN(begin + round.run, range.end_unit), thread);
    }
}

// Drains a thread's own range, then helps with the others.
static void run_units(prism_pool *pool, int64_t thread) {
    const int64_t ranges = pool->job.ranges;
    const int64_t own = own_range(&pool->job, thread);
    for (int64_t i = 0; i < ranges; i++)
        drain_range(pool, (own + i) % ranges, i == 0, thread);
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
    for (int64_t i = 0; i < job->ranges; i++)
        atomic_store_explicit(&pool->tickets[i].taken, 0, memory_order_relaxed);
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
    for (int64_t i = 0; i < job->ranges; i++) {
        const unit_range range = range_number(job, i);
        longest = MAX(longest, CEIL_DIV(range.end_unit - range.first_unit, range.threads));
    }
    call->busy_percent = MIN(call->busy_percent, MAX(100 * job->count / (longest * threads), 1));
}

static void run_job(const op_context *context, const parallel_job *job) {
    if (job->call->busy_percent > 0) note_balance(job, context->threads, context->call);
    const unsigned mode = flush_subnormals();
    if (job->threads > 1) {
        run_together(context->pool, job);
    } else {
        for (int64_t begin = 0; begin < job->count && !aborted(job->call); begin += job->max_run)
            job->task(job->job, begin, MIN(begin + job->max_run, job->count), 0);
    }
    restore_float_mode(mode);
}

static parallel_job job_of(const op_context *context, int64_t count, int64_t min_run, int64_t max_run,
                           task_function *task, const void *job) {
    const int64_t threads = MIN(context->threads, CEIL_DIV(count, min_run));
    return (parallel_job){.task = task,
                          .job = job,
                          .call = context->call,
                          .count = count,
                          .min_run = min_run,
                          .max_run = max_run,
                          .threads = threads,
                          .ranges = MIN(threads, MAX_RANGES)};
}

void prism_parallel(const op_context *context, int64_t count, int64_t min_run, int64_t max_run,
                    task_function *task, const void *job) {
    const parallel_job parallel = job_of(context, count, min_run, max_run, task, job);
    run_job(context, &parallel);
}

void prism_parallel_in_order(const op_context *context, int64_t count, task_function *task, const void *job) {
    parallel_job parallel = job_of(context, count, 1, 1, task, job);
    parallel.ranges = 1;
    run_job(context, &parallel);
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
