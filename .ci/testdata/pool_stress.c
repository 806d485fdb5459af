// Stresses the thread pool and the products' schedule, for ThreadSanitizer. All data is in plain variables,
// so a unit that runs twice, runs late or is not properly handed over is a race.
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "layouts.h"

enum { MAX_UNITS = 300, JOBS = 1500, GROUP = 128, PANEL = 64, COLUMNS = 8192, MAX_ROWS = 30 * PANEL };

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "pool_stress: %s\n", what);
    exit(1);
}

static int visits[MAX_UNITS];
static int64_t units_of_thread[64];

static void visit(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)job;
    units_of_thread[thread] += end - begin;
    for (int64_t unit = begin; unit < end; unit++)
        visits[unit]++;
}

static void *abort_call(void *call) {
    __atomic_store_n(&((prism_call *)call)->abort, 1, __ATOMIC_RELAXED);
    return NULL;
}

static void run_job(prism_pool *pool, bool with_abort) {
    prism_call call = {0};
    const op_context context = prism_pool_context(pool, &call);
    const int count = rand() % MAX_UNITS;
    const int min_run = 1 + rand() % 4;
    pthread_t aborter;
    if (with_abort) require(pthread_create(&aborter, NULL, abort_call, &call) == 0, "no thread");
    memset(visits, 0, sizeof visits);
    prism_parallel(&context, count, min_run, min_run + rand() % 20, visit, NULL);
    for (int unit = 0; unit < MAX_UNITS; unit++) {
        const int wanted = unit < count;
        require(visits[unit] == wanted || (with_abort && visits[unit] == 0), "a unit did not run once");
    }
    if (with_abort) pthread_join(aborter, NULL);
}

// A stand-in for the kernels. A group rounds to its number, and a total is a hash of the groups in the order
// in which they reached it.
static void round_groups(const float *row, const rounded_input *out, int64_t token, int64_t first,
                         int64_t end) {
    (void)row;
    for (int64_t g = first; g < end; g++)
        out->scales[g * out->tokens + token].scale = (float)g;
}

static float add_group(float total, float group) { return (float)(((int)total * 31 + (int)group) % 65521); }

static void multiply_groups(const strip *work) {
    const int64_t tokens = work->rounded.tokens;
    for (int64_t i = 0; i < work->panels * tokens; i++)
        for (int64_t g = 0; g < work->columns / GROUP; g++) {
            const float group = work->rounded.scales[g * tokens + i % tokens].scale;
            work->totals[i * PANEL] = add_group(work->totals[i * PANEL], group);
        }
}

static void write_totals(const finished_strip *done) {
    for (int64_t i = 0; i < done->panels * done->tokens; i++) {
        float *row = row_at(&done->target->output, done->first_token + i % done->tokens);
        row[done->first_row / PANEL + i / done->tokens] += done->totals[i * PANEL];
    }
}

const kernel_set *prism_kernels(int64_t isa) {
    static const kernel_set kernels = {.write_strip = write_totals};
    (void)isa;
    return &kernels;
}

bool prism_plan_matrix(int64_t isa, const prism_matrix *matrix, matrix_plan *plan) {
    static const weight_layout layout = {.panel_rows = PANEL,
                                         .group = GROUP,
                                         .resumes = true,
                                         .round = round_groups,
                                         .multiply = multiply_groups};
    (void)isa;
    *plan = (matrix_plan){.layout = &layout, .panels = matrix->rows / PANEL};
    return true;
}

bool prism_reserve_scratch(const op_context *context, int64_t shared_bytes, int64_t thread_bytes,
                           scratch_space *space) {
    static _Alignas(CACHE_LINE) uint8_t scratch[32 << 20];
    require(shared_bytes + context->threads * thread_bytes <= (int64_t)sizeof scratch, "too little scratch");
    *space =
        (scratch_space){.shared = scratch, .threads = scratch + shared_bytes, .thread_bytes = thread_bytes};
    return true;
}

static void run_product(prism_pool *pool) {
    enum { MAX_TOKENS = 40, MAX_PANELS = MAX_ROWS / PANEL };
    static float unread[COLUMNS];
    float outputs[MAX_TOKENS][MAX_PANELS] = {0};
    const int tokens = rand() % 4 ? 1 : 1 + rand() % MAX_TOKENS;
    const int panels = 1 + rand() % MAX_PANELS;
    const prism_target target = {.matrix = {.data = unread, .rows = panels * PANEL, .columns = COLUMNS},
                                 .output = {.data = outputs[0], .count = tokens, .stride = MAX_PANELS}};
    prism_multiply_args args = {
        .input = {.data = unread, .count = tokens, .width = COLUMNS}, .targets = &target, .target_count = 1};
    prism_call call = {0};
    const op_context context = prism_pool_context(pool, &call);
    prism_multiply(&context, &args);

    float wanted = 0;
    for (int g = 0; g < COLUMNS / GROUP; g++)
        wanted = add_group(wanted, (float)g);
    for (int i = 0; i < tokens * panels; i++)
        require(outputs[i / panels][i % panels] == wanted, "a panel's groups were not added once, in order");
}

int main(void) {
    const int thread_counts[] = {1, 2, 3, 9, 20, 41};
    for (size_t i = 0; i < sizeof thread_counts / sizeof *thread_counts; i++) {
        prism_pool *pool = prism_pool_new(PRISM_SCALAR, thread_counts[i]);
        require(pool != NULL, "no pool");
        for (int job = 0; job < JOBS; job++) {
            run_job(pool, job % 10 == 0);
            if (job % 8 == 0) run_product(pool);
            // Long enough for the workers to fall asleep.
            if (job % 300 == 0) nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
        }
        prism_pool_free(pool);
    }
    require(units_of_thread[1] > 0, "no worker took part");
    puts("pool_stress: ok");
}
