// Attention in floats over a run of f16, f32 or q8 pages, with a running softmax.

// A thread's state for a block of queries.
typedef struct {
    float scores[MAX_QUERIES][PAGE_TOKENS]; // for one page; they become its weights
    vfloat weight_sums[MAX_QUERIES];
    float keep[MAX_QUERIES]; // what the page's top score leaves of the earlier weights
    float decoded[SLAB][SLAB];
} float_attention;

static void prepare_float_query(const query_block *b, int64_t q) {
    int64_t size = b->args->cache.head_size;
    float *prepared = b->queries.values + q * b->layout->padded_size;
    scale_values(prepared, block_head(b, &b->args->queries, q), 1 / sqrtf((float)size), size);
}

static enum element slab_element(const query_block *b) {
    return b->args->cache.type == PRISM_CACHE_F16 ? ELEMENT_F16 : ELEMENT_F32;
}

// Returns `depth` rows of a slab as mix can read them.
static const void *readable_slab(const query_block *b, float_attention *state, const uint8_t *head, bool keys,
                                 int64_t slab, int64_t depth) {
    const head_layout *layout = b->layout;
    if (b->args->cache.type != PRISM_CACHE_Q8)
        return head + (keys ? layout->keys_at : layout->values_at) + slab * layout->slab_bytes;
    decode_q8_slab(state->decoded, layout, head, keys, slab, depth);
    return state->decoded;
}

// Scores a page for the queries from `first` on.
static void score_float_page(const query_block *b, float_attention *state, int64_t page, int64_t first) {
    const uint8_t *head = block_page(b, page);
    int64_t size = b->args->cache.head_size;
    int64_t stride = b->layout->padded_size;
    for (int64_t slab = 0; slab < b->layout->slabs; slab++) {
        int64_t depth = MIN(SLAB, size - slab * SLAB);
        mix(slab_element(b), &(mix_args){.out = state->scores[first],
                                         .weights = b->queries.values + first * stride + slab * SLAB,
                                         .weight_stride = stride,
                                         .rows = b->count - first,
                                         .depth = depth,
                                         .slab = readable_slab(b, state, head, true, slab, depth),
                                         .overwrite = slab == 0,
                                         .next = head + b->layout->values_at + slab * b->layout->slab_bytes});
    }
    hide_future(b, page, state->scores + first, first, b->count - first);
}

// Turns the scores for a page into weights, for up to LANES queries. Each step is done for all of them before
// the next, because one query's steps each wait for the one before.
static void softmax_page(float_attention *state, float *tops, int64_t first, int64_t count) {
    float page_tops[LANES] = {0};
    find_tops(page_tops, state->scores + first, count);
    vfloat before = load_some(tops + first, count);
    vfloat after = greater(before, load(page_tops));
    store_some(tops + first, after, count);
    store_some(state->keep + first, exponential(before - after), count);
    for (int64_t q = first; q < first + count; q++) {
        vfloat sum = state->weight_sums[q] * state->keep[q];
        vfloat top = splat(tops[q]);
        UNROLLED_FOR (int i = 0; i < PAGE_TOKENS; i += LANES) {
            vfloat weights = exponential(load(state->scores[q] + i) - top);
            store(state->scores[q] + i, weights);
            sum += weights;
        }
        state->weight_sums[q] = sum;
    }
}

static void attend_float_run(const query_block *b, float_attention *state, const page_run *run,
                             const softmax_sums *sums) {
    for (int64_t q = 0; q < b->count; q++) {
        sums->tops[q] = -INFINITY;
        state->weight_sums[q] = splat(0);
    }
    for (int64_t i = 0; i < run->count; i++) {
        int64_t page = run->first + i;
        int64_t first = first_to_see(b, page * PAGE_TOKENS);
        score_float_page(b, state, page, first);
        for (int64_t q = first; q < b->count; q += LANES)
            softmax_page(state, sums->tops, q, MIN(LANES, b->count - q));

        const uint8_t *head = block_page(b, page);
        const uint8_t *next = head_after(b, run, i);
        int64_t depth = tokens_seen(b, b->count - 1, page);
        for (int64_t slab = 0; slab < b->layout->slabs; slab++)
            mix(slab_element(b), &(mix_args){.out = output_slab(sums, slab, first),
                                             .weights = state->scores[first],
                                             .weight_stride = PAGE_TOKENS,
                                             .rows = b->count - first,
                                             .depth = depth,
                                             .slab = readable_slab(b, state, head, false, slab, depth),
                                             .keep = state->keep + first,
                                             .overwrite = i == 0,
                                             .next = next ? next + slab * b->layout->slab_bytes : NULL});
    }
    for (int64_t q = 0; q < b->count; q++)
        sums->totals[q] = sum_lanes(state->weight_sums[q]);
}
