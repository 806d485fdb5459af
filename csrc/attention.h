// Attention over the paged cache, with or without a causal mask.
//
// A query takes its positions in fixed runs of pages. Each run gives sums of its own, and those are merged in
// order. So a result depends neither on the queries beside it, nor on whether one thread took all its runs,
// as in prefill, or many threads shared them, as in decoding.
#include "attention_block.h"
#include "attention_float.h"
#include "attention_integer.h"

enum {
    // A sequence with at most this many queries for each head is split by runs. Others are cut into blocks.
    MAX_SPLIT_QUERIES = 32,
    // Where every thread can have a head of its own, fewer runs than this do not repay the merge.
    MIN_SPLIT_RUNS = 6,
    // The sums of split runs wait in scratch space. Beyond this much of it, nothing is split by runs.
    MAX_SPLIT_BYTES = 64 << 20,
};

// A thread's scratch space holds its kernel's state, then a block's prepared queries and two sets of sums.
// The shared space holds the sums of every split run, then the prepared queries of every head that is split.
typedef struct {
    const prism_attend_args *args;
    const prism_call *call;
    head_layout layout;
    int64_t sharing;
    int64_t split_queries; // the most for one head of a sequence that is split by runs
    int64_t split_runs;    // the fewest of such a sequence
    int64_t block_queries; // in a block of any other sequence
    int64_t state_bytes, split_sums_bytes;
    scratch_space space;
} attention_job;

// An array of a number for each query takes whole cache lines.
static int64_t line_floats(int64_t count) { return ROUND_UP(count, CACHE_LINE / 4); }

static int64_t sums_bytes(const attention_job *job, int64_t capacity) {
    return (2 * line_floats(capacity) + capacity * job->layout.padded_size) * sizeof(float);
}

// Number `index` of an array of sums.
static softmax_sums sums_at(const attention_job *job, uint8_t *array, int64_t index, int64_t capacity) {
    softmax_sums sums = {.tops = (float *)(array + index * sums_bytes(job, capacity)), .capacity = capacity};
    sums.totals = sums.tops + line_floats(capacity);
    sums.outputs = sums.totals + line_floats(capacity);
    return sums;
}

static int64_t prepared_bytes(const attention_job *job, int64_t capacity) {
    return 2 * line_floats(capacity) * sizeof(float) +
           capacity * job->layout.padded_size * (sizeof(float) + 1);
}

// Number `index` of an array of prepared blocks.
static prepared_queries prepared_at(const attention_job *job, uint8_t *array, int64_t index,
                                    int64_t capacity) {
    prepared_queries queries = {.values = (float *)(array + index * prepared_bytes(job, capacity))};
    queries.scales = queries.values + capacity * job->layout.padded_size;
    queries.offsets = (int32_t *)(queries.scales + line_floats(capacity));
    queries.levels = (uint8_t *)(queries.offsets + line_floats(capacity));
    return queries;
}

static void prepare_query(const query_block *b, int64_t q) {
    if (b->layout->format.integer) {
        prepare_integer_query(b, q);
    } else {
        prepare_float_query(b, q);
    }
}

static void prepare_block(const query_block *b) {
    const prism_rows *rows = &b->args->queries;
    for (int64_t q = 0; q < b->count; q++) {
        if (q + ROWS_AHEAD < b->count)
            prefetch_range(block_head(b, rows, q + ROWS_AHEAD), 0, rows->width * sizeof(float));
        prepare_query(b, q);
    }
}

static page_run run_number(const query_block *b, int64_t number) {
    int64_t first = number * RUN_PAGES;
    return (page_run){.first = first, .count = MIN(RUN_PAGES, pages_seen(b) - first)};
}

// Fills the sums of the queries that see a run.
static void attend_run(const query_block *b, void *state, const page_run *run, const softmax_sums *sums) {
    if (b->layout->format.integer) {
        attend_integer_run(b, state, run, sums);
    } else {
        attend_float_run(b, state, run, sums);
    }
}

// Merges query q of a run into its top and total so far, and into some slabs of its outputs.
INLINE void merge_run(float *top, float *total, const softmax_sums *into, const softmax_sums *run, int64_t q,
                      int64_t first_slab, int64_t slabs) {
    rescaling factors = rescale(splat(run->tops[q] - *top));
    *top = MAX(*top, run->tops[q]);
    *total = *total * factors.keep[0] + run->totals[q] * factors.share[0];
    for (int64_t slab = first_slab; slab < first_slab + slabs; slab++) {
        float *out = output_slab(into, slab, q);
        const float *added = output_slab(run, slab, q);
        UNROLLED_FOR (int i = 0; i < SLAB; i += LANES)
            store(out + i, fused(load(added + i), factors.share, load(out + i) * factors.keep));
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

static int64_t queries_per_head(const attention_job *job, const prism_sequence *s) {
    return s->row_count * job->sharing;
}

static int64_t runs_in(const prism_sequence *s) {
    return CEIL_DIV(s->visible ? s->visible : s->position + s->row_count, RUN_TOKENS);
}

static bool is_split(const attention_job *job, const prism_sequence *s) {
    return s->row_count > 0 && queries_per_head(job, s) <= job->split_queries &&
           runs_in(s) >= job->split_runs;
}

// Each parallel section has some units for every head of a sequence. These count them.
typedef int64_t unit_counter(const attention_job *job, const prism_sequence *s);

static int64_t block_units(const attention_job *job, const prism_sequence *s) {
    return is_split(job, s) ? 0 : CEIL_DIV(queries_per_head(job, s), job->block_queries);
}

static int64_t split_heads(const attention_job *job, const prism_sequence *s) { return is_split(job, s); }

static int64_t prepare_units(const attention_job *job, const prism_sequence *s) {
    return is_split(job, s) ? queries_per_head(job, s) : 0;
}

static int64_t run_units(const attention_job *job, const prism_sequence *s) {
    return is_split(job, s) ? runs_in(s) : 0;
}

static int64_t merge_units(const attention_job *job, const prism_sequence *s) {
    return prepare_units(job, s) * job->layout.slabs;
}

// The units of the sequences that come before one, which may be the end of the list.
static int64_t units_before(const attention_job *job, unit_counter *units, const prism_sequence *end) {
    int64_t count = 0;
    for (const prism_sequence *s = job->args->cache.sequences; s != end; s++)
        count += units(job, s) * job->args->cache.heads;
    return count;
}

static int64_t count_units(const attention_job *job, unit_counter *units) {
    const prism_cache *cache = &job->args->cache;
    return cache->sequence_count ? units_before(job, units, cache->sequences + cache->sequence_count) : 0;
}

// Returns the sequence that a unit belongs to, and turns unit into its number among those of that sequence.
static const prism_sequence *find_sequence(const attention_job *job, unit_counter *units, int64_t *unit) {
    const prism_sequence *s = job->args->cache.sequences;
    while (*unit >= units(job, s) * job->args->cache.heads) {
        *unit -= units(job, s) * job->args->cache.heads;
        s++;
    }
    return s;
}

// All of a sequence's queries for one head.
static query_block whole_head(const attention_job *job, const prism_sequence *s, int64_t head) {
    return (query_block){.args = job->args,
                         .layout = &job->layout,
                         .sequence = s,
                         .sharing = job->sharing,
                         .head = head,
                         .count = queries_per_head(job, s)};
}

// Takes a block through all its runs.
static void attend_block(const attention_job *job, query_block *b, uint8_t *state) {
    uint8_t *prepared = state + job->state_bytes;
    uint8_t *sums = prepared + prepared_bytes(job, MAX_QUERIES);
    softmax_sums whole = sums_at(job, sums, 0, MAX_QUERIES);
    softmax_sums latest = sums_at(job, sums, 1, MAX_QUERIES);
    b->queries = prepared_at(job, prepared, 0, MAX_QUERIES);
    prepare_block(b);
    for (int64_t number = 0; number * RUN_PAGES < pages_seen(b); number++) {
        if (aborted(job->call)) return;
        page_run run = run_number(b, number);
        if (run.first + RUN_PAGES < pages_seen(b)) run.next = block_page(b, run.first + RUN_PAGES);
        attend_run(b, state, &run, number == 0 ? &whole : &latest);
        if (number == 0) continue;
        for (int64_t q = first_to_see(b, number * RUN_TOKENS); q < b->count; q++)
            merge_run(&whole.tops[q], &whole.totals[q], &whole, &latest, q, 0, job->layout.slabs);
    }
    for (int64_t q = 0; q < b->count; q++)
        for (int64_t slab = 0; slab < job->layout.slabs; slab++)
            finish_slab(b, &whole, q, slab, whole.totals[q]);
}

static void block_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    const attention_job *job = context;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t index = unit;
        const prism_sequence *s = find_sequence(job, block_units, &index);
        int64_t blocks = block_units(job, s);
        query_block b = whole_head(job, s, index / blocks);
        // The last block, which sees the most positions, goes first, so that the short ones fill the gaps.
        b.first = (blocks - 1 - index % blocks) * job->block_queries;
        b.count = MIN(job->block_queries, b.count - b.first);
        attend_block(job, &b, thread_scratch(&job->space, thread));
    }
}

// Returns the head that a unit of a split sequence belongs to, and the unit's index among those of that head.
// Heads take turns: they lie side by side in a page, and memory is fastest when it is read in order.
static query_block find_split_head(const attention_job *job, unit_counter *units, int64_t unit,
                                   int64_t *index) {
    const prism_sequence *s = find_sequence(job, units, &unit);
    query_block b = whole_head(job, s, unit % job->args->cache.heads);
    b.queries = prepared_at(job, job->space.shared + job->split_sums_bytes,
                            units_before(job, split_heads, s) + b.head, job->split_queries);
    *index = unit / job->args->cache.heads;
    return b;
}

static void prepare_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t q;
        query_block b = find_split_head(job, prepare_units, unit, &q);
        prepare_query(&b, q);
    }
}

// Where a unit of run_task leaves its sums.
static softmax_sums split_sums(const attention_job *job, int64_t unit) {
    return sums_at(job, job->space.shared, unit, job->split_queries);
}

static void run_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    const attention_job *job = context;
    int64_t number;
    query_block next = find_split_head(job, run_units, begin, &number);
    for (int64_t unit = begin; unit < end; unit++) {
        query_block b = next;
        page_run run = run_number(&b, number);
        if (unit + 1 < end) {
            next = find_split_head(job, run_units, unit + 1, &number);
            run.next = block_page(&next, number * RUN_PAGES);
        }
        softmax_sums sums = split_sums(job, unit);
        // Another core has probably read these lines, in the last merge.
        prefetch_to_write(sums.tops, sums_bytes(job, job->split_queries));
        attend_run(&b, thread_scratch(&job->space, thread), &run, &sums);
    }
}

// A unit is one slab of one query.
static void merge_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const attention_job *job = context;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t index;
        query_block b = find_split_head(job, merge_units, unit, &index);
        int64_t q = index % b.count;
        int64_t slab = index / b.count;
        int64_t first_unit = units_before(job, run_units, b.sequence) + b.head;
        // The first run's outputs collect the rest. Its top and total are copied: other slabs need them too.
        softmax_sums whole = split_sums(job, first_unit);
        float top = whole.tops[q];
        float total = whole.totals[q];
        int64_t last_run = query_position(&b, q) / RUN_TOKENS;
        for (int64_t number = 1; number <= last_run; number++) {
            softmax_sums run = split_sums(job, first_unit + number * job->args->cache.heads);
            merge_run(&top, &total, &whole, &run, q, slab, 1);
        }
        finish_slab(&b, &whole, q, slab, total);
    }
}

// Decides which sequences are split by runs, and returns the shared scratch space that they need.
static int64_t plan_splits(attention_job *job, int64_t threads) {
    const prism_cache *cache = &job->args->cache;
    job->split_runs = threads > cache->heads ? 2 : MIN_SPLIT_RUNS;
    for (int64_t i = 0; i < cache->sequence_count; i++) {
        int64_t queries = queries_per_head(job, &cache->sequences[i]);
        if (queries <= MAX_SPLIT_QUERIES) job->split_queries = MAX(job->split_queries, queries);
    }
    job->split_sums_bytes = count_units(job, run_units) * sums_bytes(job, job->split_queries);
    int64_t needed =
        job->split_sums_bytes + count_units(job, split_heads) * prepared_bytes(job, job->split_queries);
    if (needed > MAX_SPLIT_BYTES) {
        job->split_queries = 0;
        return 0;
    }
    // A power of two, so that a growing sequence seldom asks for more.
    int64_t bytes = CACHE_LINE;
    while (bytes < needed)
        bytes *= 2;
    return bytes;
}

// Picks the size of block with which the threads finish soonest.
static void plan_blocks(attention_job *job, int64_t threads) {
    // Reading the cache takes a block about as long as this many more queries would.
    enum { READING_COST = 4 };
    int64_t best = BYTE_ROWS;
    int64_t best_time = INT64_MAX;
    for (int64_t size = BYTE_ROWS; size <= MAX_QUERIES; size += BYTE_ROWS) {
        job->block_queries = size;
        int64_t blocks = count_units(job, block_units);
        int64_t time = CEIL_DIV(blocks, threads) * (size + READING_COST);
        if (time < best_time) {
            best = size;
            best_time = time;
        }
        if (blocks <= job->args->cache.heads) break; // larger blocks would be no fewer
    }
    job->block_queries = best;
}

// The three sections that the split sequences take.
static void attend_split(const op_context *context, const attention_job *job) {
    // Each run that a thread takes at once fetches the next.
    enum { MAX_RUNS_AT_ONCE = 64 };
    int64_t runs = count_units(job, run_units);
    if (runs == 0) return;
    parallel_units(context, count_units(job, prepare_units), ROUNDING_COST * job->layout.padded_size,
                   prepare_task, job);
    prism_parallel(context, runs, 1, MAX_RUNS_AT_ONCE, run_task, job);
    int64_t runs_each = runs / count_units(job, split_heads);
    parallel_units(context, count_units(job, merge_units), runs_each * SLAB, merge_task, job);
}

static void op_attend(const op_context *context, void *args) {
    attention_job job = {.args = args, .call = context->call};
    const prism_cache *cache = &job.args->cache;
    job.layout = head_layout_of(cache->type, cache->head_size);
    job.sharing = job.args->queries.heads / cache->heads;
    int64_t shared_bytes = plan_splits(&job, context->threads);
    plan_blocks(&job, context->threads);
    job.state_bytes =
        job.layout.format.integer ? integer_attention_bytes(&job.layout) : (int64_t)sizeof(float_attention);
    int64_t thread_bytes =
        job.state_bytes + prepared_bytes(&job, MAX_QUERIES) + 2 * sums_bytes(&job, MAX_QUERIES);
    if (!prism_reserve_scratch(context, shared_bytes, thread_bytes, &job.space)) return;
    prism_parallel(context, count_units(&job, block_units), 1, 1, block_task, &job);
    attend_split(context, &job);
}
