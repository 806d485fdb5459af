// Causal attention over the paged cache, with a running softmax. Every query takes the pages in order and
// each page in the same way, so its result doesn't depend on the queries beside it.

enum { MAX_QUERIES = 96 };

typedef struct {
    const prism_attend_args *args;
    const prism_call *call;
    head_layout layout;
    int64_t sharing; // query heads for each head of the cache
    int64_t block;   // queries in a unit
    scratch_space space;
} attention_job;

// Queries that read one head of one sequence. Number i is query head i % sharing of row i / sharing.
typedef struct {
    const prism_sequence *sequence;
    int64_t head, first, count;
} query_block;

// A thread's running state for a block of queries.
typedef struct {
    float scores[MAX_QUERIES][SLAB];
    vfloat weight_sums[MAX_QUERIES];
    float top_scores[MAX_QUERIES], keep[MAX_QUERIES];
    float decoded[SLAB][SLAB];
    // Then the queries, [query][dimension], and the outputs, [slab][query][SLAB].
    float rest[];
} attention_state;

// Returns a slab as mix can read it. Only an 8-bit one is decoded; its scales are [group][token].
static const void *readable_slab(const attention_job *j, attention_state *state, const uint8_t *head,
                                 bool keys, int64_t slab, int64_t depth) {
    const uint8_t *elements =
        head + (keys ? 0 : j->layout.values_at) + slab * SLAB * SLAB * j->layout.element_bytes;
    if (j->args->cache.type != PRISM_CACHE_Q8) return elements;
    float scales[SLAB / Q8_GROUP][PRISM_PAGE_TOKENS];
    const uint8_t *halves =
        head + (keys ? j->layout.key_scales_at : j->layout.value_scales_at) + slab * sizeof scales / 2;
    for (int g = 0; g < SLAB / Q8_GROUP; g++)
        for (int t = 0; t < PRISM_PAGE_TOKENS; t += LANES)
            store(&scales[g][t], load_half(halves + 2 * (g * PRISM_PAGE_TOKENS + t)));
    for (int64_t d = 0; d < depth; d++)
        UNROLLED_FOR (int i = 0; i < SLAB; i += LANES) {
            vfloat scale = keys ? load(&scales[d / Q8_GROUP][i]) : splat(scales[i / Q8_GROUP][d]);
            store(&state->decoded[d][i], to_float(load_bytes(elements + d * SLAB + i)) * scale);
        }
    return state->decoded;
}

static void hide_future(float *scores, int64_t visible) {
    for (int i = 0; i < SLAB; i += LANES)
        store(scores + i, choose(lane_numbers() + i < (int32_t)visible, load(scores + i), splat(-INFINITY)));
}

// Turns the scores for a page into weights, for up to LANES queries. Each step is done for all of them before
// the next, because one query's steps each wait for the one before.
static void softmax_page(attention_state *state, int64_t first, int64_t count) {
    vint tops[LANES] = {0};
    for (int64_t q = 0; q < count; q++) {
        vfloat top = load(state->scores[first + q]);
        UNROLLED_FOR (int i = LANES; i < SLAB; i += LANES)
            top = greater(top, load(state->scores[first + q] + i));
        tops[q] = (vint)top;
    }
    transpose(tops);
    vfloat before = load_some(state->top_scores + first, count), top = before;
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        top = greater(top, (vfloat)tops[i]);
    store_some(state->top_scores + first, top, count);
    store_some(state->keep + first, exponential(before - top), count);
    for (int64_t q = first; q < first + count; q++) {
        vfloat sum = state->weight_sums[q] * state->keep[q], shift = splat(state->top_scores[q]);
        UNROLLED_FOR (int i = 0; i < SLAB; i += LANES) {
            vfloat weights = exponential(load(state->scores[q] + i) - shift);
            store(state->scores[q] + i, weights);
            sum += weights;
        }
        state->weight_sums[q] = sum;
    }
}

static float *outputs_of(const attention_job *j, attention_state *state, int64_t slab, int64_t q) {
    return state->rest + MAX_QUERIES * j->args->cache.head_size + (slab * MAX_QUERIES + q) * SLAB;
}

// next is the same head in the following page, or null.
static void attend_page(const attention_job *j, const query_block *b, attention_state *state, int64_t page,
                        const uint8_t *head, const uint8_t *next) {
    int64_t size = j->args->cache.head_size, slab_bytes = SLAB * SLAB * j->layout.element_bytes;
    enum element type = j->args->cache.type == PRISM_CACHE_F16 ? ELEMENT_F16 : ELEMENT_F32;
    // Row r sees the first r + seen positions of the page. Queries before `skip` see none.
    int64_t seen = b->sequence->position + 1 - page * PRISM_PAGE_TOKENS;
    int64_t skip = MAX((1 - seen) * j->sharing - b->first, 0), rows = b->count - skip;
    for (int64_t slab = 0; slab < j->layout.value_slabs; slab++) {
        int64_t depth = MIN(SLAB, size - slab * SLAB);
        mix(type, &(mix_args){.out = state->scores[skip],
                              .weights = state->rest + skip * size + slab * SLAB,
                              .weight_stride = size,
                              .rows = rows,
                              .depth = depth,
                              .slab = readable_slab(j, state, head, true, slab, depth),
                              .overwrite = slab == 0,
                              .next = head + j->layout.values_at + slab * slab_bytes});
    }
    for (int64_t q = skip; seen < SLAB && q < b->count; q++)
        hide_future(state->scores[q], seen + (b->first + q) / j->sharing);
    for (int64_t q = skip; q < b->count; q += LANES)
        softmax_page(state, q, MIN(LANES, b->count - q));
    int64_t depth = MIN(SLAB, seen + (b->first + b->count - 1) / j->sharing);
    for (int64_t slab = 0; slab < j->layout.value_slabs; slab++)
        mix(type, &(mix_args){.out = outputs_of(j, state, slab, skip),
                              .weights = state->scores[skip],
                              .weight_stride = SLAB,
                              .rows = rows,
                              .depth = depth,
                              .slab = readable_slab(j, state, head, false, slab, depth),
                              .keep = state->keep + skip,
                              .overwrite = page == 0,
                              .next = next ? next + slab * slab_bytes : NULL});
}

static float *query_head(const attention_job *j, const prism_rows *rows, const query_block *b, int64_t q) {
    int64_t number = b->first + q;
    return head_at(rows, b->sequence->first_row + number / j->sharing,
                   b->head * j->sharing + number % j->sharing);
}

static void attend_block(const attention_job *j, const query_block *b, attention_state *state) {
    const prism_cache *cache = &j->args->cache;
    int64_t size = cache->head_size;
    for (int64_t q = 0; q < b->count; q++) {
        scale_values(state->rest + q * size, query_head(j, &j->args->queries, b, q), 1 / sqrtf((float)size),
                     size);
        state->top_scores[q] = -INFINITY, state->weight_sums[q] = splat(0);
    }
    int64_t last = (b->sequence->position + (b->first + b->count - 1) / j->sharing) / PRISM_PAGE_TOKENS;
    for (int64_t page = 0; page <= last && !aborted(j->call); page++)
        attend_page(j, b, state, page, cached_head(cache, &j->layout, b->sequence, page, b->head),
                    page < last ? cached_head(cache, &j->layout, b->sequence, page + 1, b->head) : NULL);
    for (int64_t q = 0; q < b->count; q++) {
        float *out = query_head(j, &j->args->output, b, q), factor = 1 / sum_lanes(state->weight_sums[q]);
        for (int64_t slab = 0; slab < j->layout.value_slabs; slab++)
            scale_values(out + slab * SLAB, outputs_of(j, state, slab, q), factor,
                         MIN(SLAB, size - slab * SLAB));
    }
}

static int64_t blocks_in(const attention_job *j, const prism_sequence *s) {
    return CEIL_DIV(s->row_count * j->sharing, j->block);
}

// Within a head the last block, which sees the most positions, goes first, so that the short ones fill the
// gaps.
static void attention_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const attention_job *j = job;
    for (int64_t unit = begin; unit < end; unit++) {
        const prism_sequence *s = j->args->cache.sequences;
        int64_t index = unit;
        for (; index >= blocks_in(j, s) * j->args->cache.heads; s++)
            index -= blocks_in(j, s) * j->args->cache.heads;
        int64_t blocks = blocks_in(j, s), first = (blocks - 1 - index % blocks) * j->block;
        query_block b = {s, index / blocks, first, MIN(j->block, s->row_count * j->sharing - first)};
        attend_block(j, &b, thread_scratch(&j->space, thread));
    }
}

static void op_attend(const op_context *context, void *args) {
    const prism_attend_args *a = args;
    const prism_cache *cache = &a->cache;
    attention_job job = {.args = a,
                         .call = context->call,
                         .layout = head_layout_of(cache->type, cache->head_size),
                         .sharing = a->queries.heads / cache->heads};
    int64_t floats = MAX_QUERIES * (cache->head_size + job.layout.value_slabs * SLAB), queries = 0, units = 0;
    if (!prism_reserve_scratch(context, 0, sizeof(attention_state) + floats * sizeof(float), &job.space))
        return;
    // Large blocks read the cache least often, but every thread should get one.
    for (int64_t i = 0; i < cache->sequence_count; i++)
        queries += cache->sequences[i].row_count * a->queries.heads;
    job.block = MAX(MIN(CEIL_DIV(queries, context->threads), MAX_QUERIES), 1);
    for (int64_t i = 0; i < cache->sequence_count; i++)
        units += blocks_in(&job, &cache->sequences[i]) * cache->heads;
    prism_parallel(context, units, 1, 1, attention_task, &job);
}
