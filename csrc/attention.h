// Causal attention over the paged cache.
//
// A query takes its positions in fixed runs of pages. Each run gives sums of its own, and those are merged in
// order. So a result depends neither on the queries beside it, nor on whether one thread took all its runs,
// as in prefill, or many threads shared them, as in decoding.
#include "attention_block.h"
#include "attention_float.h"
#include "attention_integer.h"

enum {
    // A sequence with at most this many queries for each head is split by runs. Others are split by queries.
    MAX_SPLIT_QUERIES = 32,
    // The sums of split runs wait in scratch space. Beyond this much of it, nothing is split by runs.
    MAX_SPLIT_BYTES = 64 << 20,
};

typedef struct {
    const prism_attend_args *args;
    const prism_call *call;
    head_layout layout;
    int64_t sharing;
    int64_t split_queries; // the most for one head of a sequence that is split by runs; 0 if none is
    int64_t block_queries; // in a block of any other sequence
    int64_t state_bytes;   // of the kernel's state, which a thread's scratch starts with
    scratch_space space;
} attention_job;

// The tops and the totals each take whole cache lines.
static int64_t padded_capacity(int64_t capacity) { return ROUND_UP(capacity, CACHE_LINE / 4); }

static int64_t sums_bytes(const attention_job *job, int64_t capacity) {
    return (2 * padded_capacity(capacity) + capacity * job->layout.padded_size) * sizeof(float);
}

// Number `index` of an array of sums.
static softmax_sums sums_at(const attention_job *job, uint8_t *array, int64_t index, int64_t capacity) {
    float *tops = (float *)(array + index * sums_bytes(job, capacity));
    float *totals = tops + padded_capacity(capacity);
    return (softmax_sums){
        .tops = tops, .totals = totals, .outputs = totals + padded_capacity(capacity), .capacity = capacity};
}

// Merges query q of a run into its top and total so far, and into some slabs of its outputs.
INLINE void merge_run(float *top, float *total, const softmax_sums *into, const softmax_sums *run, int64_t q,
                      int64_t first_slab, int64_t slabs) {
    // The side with the lower top shrinks.
    bool rises = run->tops[q] > *top;
    float shrink = exponential(splat(-fabsf(run->tops[q] - *top)))[0];
    float keep = rises ? shrink : 1;
    float share = rises ? 1 : shrink;
    *top = rises ? run->tops[q] : *top;
    *total = *total * keep + run->totals[q] * share;
    for (int64_t slab = first_slab; slab < first_slab + slabs; slab++) {
        float *out = output_slab(into, slab, q);
        const float *added = output_slab(run, slab, q);
        UNROLLED_FOR (int i = 0; i < SLAB; i += LANES)
            store(out + i, fused(load(added + i), splat(share), load(out + i) * keep));
    }
}

// Writes one slab of a query's result.
static void finish_slab(const query_block *b, const softmax_sums *sums, int64_t q, int64_t slab,
                        float total) {
    float *mixed = output_slab(sums, slab, q);
    if (b->layout->format.integer) rotate_value(mixed, SLAB);
    float *out = block_head(b, &b->args->output, q) + slab * SLAB;
    scale_values(out, mixed, 1 / total, MIN(SLAB, b->args->cache.head_size - slab * SLAB));
}

static void prepare_queries(const query_block *b, void *state) {
    if (b->layout->format.integer) {
        prepare_integer_queries(b, state);
    } else {
        prepare_float_queries(b, state);
    }
}

// Fills the sums of the queries that see a run. The thread goes on up to, but not including, end_run.
static void attend_run(const query_block *b, void *state, int64_t number, int64_t end_run,
                       const softmax_sums *sums) {
    page_run run = {.first = number * RUN_PAGES};
    run.count = MIN(RUN_PAGES, pages_seen(b) - run.first);
    if (number + 1 < end_run) run.next = block_page(b, run.first + RUN_PAGES);
    if (b->layout->format.integer) {
        attend_integer_run(b, state, &run, sums);
    } else {
        attend_float_run(b, state, &run, sums);
    }
}

static int64_t queries_per_head(const attention_job *job, const prism_sequence *s) {
    return s->row_count * job->sharing;
}

static int64_t runs_in(const prism_sequence *s) { return CEIL_DIV(s->position + s->row_count, RUN_TOKENS); }

static bool is_split(const attention_job *job, const prism_sequence *s) {
    return s->row_count > 0 && queries_per_head(job, s) <= job->split_queries && runs_in(s) > 1;
}

// The three parallel sections each have some units for every head of a sequence.
typedef int64_t unit_counter(const attention_job *job, const prism_sequence *s);

static int64_t block_units(const attention_job *job, const prism_sequence *s) {
    return is_split(job, s) ? 0 : CEIL_DIV(queries_per_head(job, s), job->block_queries);
}

static int64_t run_units(const attention_job *job, const prism_sequence *s) {
    return is_split(job, s) ? runs_in(s) : 0;
}

static int64_t merge_units(const attention_job *job, const prism_sequence *s) {
    return is_split(job, s) ? queries_per_head(job, s) * job->layout.slabs : 0;
}

// The units of the sequences before number `end`.
static int64_t count_units(const attention_job *job, unit_counter *units, int64_t end) {
    int64_t count = 0;
    for (int64_t i = 0; i < end; i++)
        count += units(job, &job->args->cache.sequences[i]) * job->args->cache.heads;
    return count;
}

// Returns all the queries of the head that a unit belongs to, and the unit's index among those of that head.
static query_block find_unit(const attention_job *job, unit_counter *units, int64_t unit, int64_t *index) {
    const prism_cache *cache = &job->args->cache;
    const prism_sequence *s = cache->sequences;
    while (unit >= units(job, s) * cache->heads) {
        unit -= units(job, s) * cache->heads;
        s++;
    }
    *index = unit % units(job, s);
    return (query_block){.args = job->args,
                         .layout = &job->layout,
                         .sequence = s,
                         .sharing = job->sharing,
                         .head = unit / units(job, s),
                         .count = queries_per_head(job, s)};
}

// Takes a block through all its runs.
static void attend_block(const attention_job *job, const query_block *b, uint8_t *state) {
    softmax_sums whole = sums_at(job, state + job->state_bytes, 0, MAX_QUERIES);
    softmax_sums latest = sums_at(job, state + job->state_bytes, 1, MAX_QUERIES);
    int64_t runs = CEIL_DIV(pages_seen(b), RUN_PAGES);
    prepare_queries(b, state);
    attend_run(b, state, 0, runs, &whole);
    for (int64_t run = 1; run < runs && !aborted(job->call); run++) {
        attend_run(b, state, run, runs, &latest);
        for (int64_t q = first_to_see(b, run * RUN_TOKENS); q < b->count; q++)
            merge_run(&whole.tops[q], &whole.totals[q], &whole, &latest, q, 0, job->layout.slabs);
    }
    for (int64_t q = 0; q < b->count; q++)
        for (int64_t slab = 0; slab < job->layout.slabs; slab++)
            finish_slab(b, &whole, q, slab, whole.totals[q]);
}

static void block_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    const attention_job *job = context;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t index;
        query_block b = find_unit(job, block_units, unit, &index);
        // The last block, which sees the most positions, goes first, so that the short ones fill the gaps.
        b.first = (block_units(job, b.sequence) - 1 - index) * job->block_queries;
        b.count = MIN(job->block_queries, b.count - b.first);
        attend_block(job, &b, thread_scratch(&job->space, thread));
    }
}

// Where a unit of run_task leaves its sums.
static softmax_sums split_sums(const attention_job *job, int64_t unit) {
    return sums_at(job, job->space.shared, unit, job->split_queries);
}

static void run_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    const attention_job *job = context;
    void *state = thread_scratch(&job->space, thread);
    int64_t unit = begin;
    while (unit < end) {
        int64_t first_run;
        query_block b = find_unit(job, run_units, unit, &first_run);
        int64_t end_run = MIN(runs_in(b.sequence), first_run + end - unit);
        prepare_queries(&b, state);
        for (int64_t run = first_run; run < end_run; run++) {
            softmax_sums sums = split_sums(job, unit);
            attend_run(&b, state, run, end_run, &sums);
            unit++;
        }
    }
}

// A unit is one slab of one query.
static void merge_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const attention_job *job = context;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t index;
        query_block b = find_unit(job, merge_units, unit, &index);
        int64_t q = index % b.count;
        int64_t slab = index / b.count;
        int64_t first_unit = count_units(job, run_units, b.sequence - job->args->cache.sequences);
        first_unit += b.head * runs_in(b.sequence);
        // The first run's outputs collect the rest. Its top and total are copied: other slabs need them too.
        softmax_sums whole = split_sums(job, first_unit);
        float top = whole.tops[q];
        float total = whole.totals[q];
        int64_t last_run = query_position(&b, q) / RUN_TOKENS;
        for (int64_t run = 1; run <= last_run; run++) {
            softmax_sums next = split_sums(job, first_unit + run);
            merge_run(&top, &total, &whole, &next, q, slab, 1);
        }
        finish_slab(&b, &whole, q, slab, total);
    }
}

// Decides which sequences are split by runs, and returns the scratch space that their sums need.
static int64_t plan_splits(attention_job *job, int64_t threads) {
    const prism_cache *cache = &job->args->cache;
    for (int64_t i = 0; threads > 1 && i < cache->sequence_count; i++) {
        int64_t queries = queries_per_head(job, &cache->sequences[i]);
        if (queries <= MAX_SPLIT_QUERIES) job->split_queries = MAX(job->split_queries, queries);
    }
    int64_t bytes = count_units(job, run_units, cache->sequence_count) * sums_bytes(job, job->split_queries);
    if (bytes > MAX_SPLIT_BYTES) {
        job->split_queries = 0;
        return 0;
    }
    // A power of two, so that a growing sequence seldom asks for more.
    return bytes == 0 ? 0 : INT64_C(2) << (63 - __builtin_clzll(bytes - 1));
}

// Large blocks read the cache least often. But every thread should get as many as the others, and at least
// two, since later blocks see more positions.
static int64_t plan_blocks(const attention_job *job, int64_t threads) {
    const prism_cache *cache = &job->args->cache;
    int64_t queries = 0;
    for (int64_t i = 0; i < cache->sequence_count; i++)
        if (!is_split(job, &cache->sequences[i]))
            queries += queries_per_head(job, &cache->sequences[i]) * cache->heads;
    int64_t blocks_each = MAX(CEIL_DIV(queries, threads * MAX_QUERIES), 2);
    int64_t block = CEIL_DIV(queries, threads * blocks_each);
    return ROUND_UP(MAX(block, 1), BYTE_ROWS);
}

static void op_attend(const op_context *context, void *args) {
    attention_job job = {.args = args, .call = context->call};
    const prism_cache *cache = &job.args->cache;
    job.layout = head_layout_of(cache->type, cache->head_size);
    job.sharing = job.args->queries.heads / cache->heads;
    int64_t shared_bytes = plan_splits(&job, context->threads);
    job.block_queries = plan_blocks(&job, context->threads);
    job.state_bytes =
        job.layout.format.integer ? integer_attention_bytes(&job.layout) : float_attention_bytes(&job.layout);
    int64_t thread_bytes = job.state_bytes + 2 * sums_bytes(&job, MAX_QUERIES);
    if (!prism_reserve_scratch(context, shared_bytes, thread_bytes, &job.space)) return;

    // Neighbouring runs share their prepared queries, and each fetches the next.
    enum { MAX_RUNS_AT_ONCE = 32, MAX_MERGES_AT_ONCE = 16 };
    int64_t sequences = cache->sequence_count;
    prism_parallel(context, count_units(&job, block_units, sequences), 1, 1, block_task, &job);
    prism_parallel(context, count_units(&job, run_units, sequences), 1, MAX_RUNS_AT_ONCE, run_task, &job);
    prism_parallel(context, count_units(&job, merge_units, sequences), 1, MAX_MERGES_AT_ONCE, merge_task,
                   &job);
}
