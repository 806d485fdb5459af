// Attention in bytes over a run of int8 or q4 pages. cache_integer.h describes them.
//
// Queries are rotated and rounded like keys, so a score is a byte dot product, scaled, plus a share of the
// query's product with the page's anchor. Scores are in powers of two, and include the exponent of their
// value's scale. The weights that come of them multiply the values' levels directly, so they too can be
// rounded to bytes, with one scale for each query and page. The sum of the weights is taken before rounding.

#define LN_2 0.693147181f

// The register tile of both products: queries by vectors of positions, or by vectors of dimensions.
enum { BYTE_ROWS = 4, BYTE_VECTORS = MIX_VECTORS, BYTE_COLUMNS = BYTE_VECTORS * LANES };

// Vectors of a number for each query may start at any query.
enum { PADDED_QUERIES = MAX_QUERIES + 16 };

// What a block's queries make of one page.
typedef struct {
    uint8_t weights[MAX_QUERIES][PAGE_TOKENS]; // in the order of the page's values
    float tops[PADDED_QUERIES];                // the score that has the largest weight
    float totals[PADDED_QUERIES];              // of the weights, with the values' scales taken out again
    float shares[PADDED_QUERIES];              // what a weight counts for in the run
} page_weights;

// A thread's state for a block of queries.
typedef struct {
    page_weights pages[RUN_PAGES];
    float scores[LANES][PAGE_TOKENS];
    float query_scales[MAX_QUERIES];
    int32_t query_offsets[MAX_QUERIES]; // cancel what KEY_ZERO adds to a dot product
    // These have a padded head for each query, and point into `rest`.
    float *queries;
    uint8_t *query_levels;
    uint8_t *unpacked; // the keys or values of a q4 page
    _Alignas(CACHE_LINE) float rest[];
} integer_attention;

static int64_t integer_attention_bytes(const head_layout *layout) {
    return sizeof(integer_attention) +
           layout->padded_size * (MAX_QUERIES * (sizeof(float) + 1) + PAGE_TOKENS);
}

static void prepare_integer_queries(const query_block *b, integer_attention *state) {
    int64_t size = b->layout->padded_size;
    state->queries = state->rest;
    state->query_levels = (uint8_t *)(state->queries + MAX_QUERIES * size);
    state->unpacked = state->query_levels + MAX_QUERIES * size;
    float factor = 1 / (LN_2 * sqrtf((float)b->args->cache.head_size));
    for (int64_t q = 0; q < b->count; q++) {
        float *query = state->queries + q * size;
        uint8_t *levels = state->query_levels + q * size;
        pad_head(query, block_head(b, &b->args->queries, q), b->args->cache.head_size, FLT_MAX);
        scale_values(query, query, factor, size);
        rotate_key(query, size);
        state->query_scales[q] = round_to_levels(levels, query, size, 0, PAIRS_SATURATE);
        vint sums = {0};
        for (int64_t i = 0; i < size; i += LANES)
            sums += load_bytes(levels + i);
        state->query_offsets[q] = -KEY_ZERO * sum_int_lanes(sums);
    }
}

// The keys or values to be read next. Each step of a product fetches an equal part, so that memory stays busy
// all the while.
typedef struct {
    uintptr_t at, step;
} fetcher;

static fetcher fetch_during_page(const head_layout *layout, const uint8_t *next, int64_t queries) {
    int64_t step_bytes = BYTE_COLUMNS * QUAD * layout->format.bits / 8;
    int64_t passes = CEIL_DIV(queries, BYTE_ROWS);
    return (fetcher){.at = (uintptr_t)next, .step = CEIL_DIV(step_bytes, passes)};
}

// Adds to each row of sums the products of `depth` inputs and as many rows of BYTE_COLUMNS keys or values.
INLINE void byte_tile(vint sums[BYTE_ROWS][BYTE_VECTORS], int rows, bool keys, const uint8_t *inputs,
                      int64_t depth, const uint8_t *cached, fetcher *ahead) {
    enum { STEPS = 4 }; // that NEON takes from one load of inputs
    _Pragma("GCC unroll 1") for (int64_t first = 0; first < depth; first += STEPS * QUAD)
        UNROLLED_FOR (int step = 0; step < STEPS; step++) {
        prefetch_lines((const void *)ahead->at, 0, BYTE_COLUMNS * QUAD);
        ahead->at += ahead->step;
        vint levels[BYTE_VECTORS];
        UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++)
            levels[v] = load_int(cached + (first + step * QUAD) * SLAB + v * VECTOR_BYTES);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vint x = load_inputs(inputs + r * depth + first, step);
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++)
                sums[r][v] = keys ? dot_keys(sums[r][v], levels[v], x, step)
                                  : dot_values(sums[r][v], levels[v], x, step);
        }
    }
}

// Returns a page's keys or values as bytes.
static const uint8_t *page_levels(const head_layout *layout, integer_attention *state, const uint8_t *head,
                                  bool keys) {
    const uint8_t *stored = head + (keys ? layout->keys_at : layout->values_at);
    if (layout->format.bits == 8) return stored;
    unpack_codes(state->unpacked, stored, layout->slabs * layout->slab_bytes, keys);
    return state->unpacked;
}

// One page of keys, while a block scores it.
typedef struct {
    const page_scales *scales;
    const uint8_t *levels;
    int64_t size;
    fetcher ahead;
} key_page;

// Gives lane i the product of the anchor and query first + i.
INLINE vfloat anchor_products(const integer_attention *state, const key_page *keys, int64_t first,
                              int64_t count) {
    vfloat sums[LANES] = {0};
    const float *queries = state->queries + first * keys->size;
    for (int64_t i = 0; i < keys->size; i += LANES) {
        vfloat anchor = load(keys->scales->anchor + i);
        UNROLLED_FOR (int q = 0; q < LANES; q++)
            if (q < count) sums[q] = fused(load(queries + q * keys->size + i), anchor, sums[q]);
    }
    return reduce_each(sums, false);
}

// Scores `rows` queries, from q on.
INLINE void score_tile(const integer_attention *state, key_page *keys, int64_t q, int rows,
                       const float *anchor_scores, float (*scores)[PAGE_TOKENS]) {
    const page_scales *scales = keys->scales;
    fetcher ahead = keys->ahead;
    _Pragma("GCC unroll 1") for (int column = 0; column < PAGE_TOKENS; column += BYTE_COLUMNS) {
        vint sums[BYTE_ROWS][BYTE_VECTORS];
        UNROLLED_FOR (int r = 0; r < rows; r++)
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++)
                sums[r][v] = splat_int(KEY_ZERO ? state->query_offsets[q + r] : 0);
        byte_tile(sums, rows, true, state->query_levels + q * keys->size, keys->size,
                  keys->levels + column * QUAD, &ahead);
        UNROLLED_FOR (int r = 0; r < rows; r++)
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++) {
                int t = column + v * LANES;
                vfloat product = to_float(sums[r][v]) * load(scales->key_scales + t);
                vfloat score = fused(splat(anchor_scores[r]), load(scales->anchor_shares + t),
                                     load(scales->value_exponents + t));
                store(scores[r] + t, fused(product, splat(state->query_scales[q + r]), score));
            }
    }
    keys->ahead = ahead;
}

// Fills the state's scores for up to LANES queries.
static void score_queries(integer_attention *state, key_page *keys, int64_t first, int64_t count) {
    float anchor_scores[LANES];
    store(anchor_scores, anchor_products(state, keys, first, count));
    for (int64_t i = 0; i < count; i += BYTE_ROWS)
        UNROLLED_FOR (int rows = 1; rows <= BYTE_ROWS; rows++)
            if (rows == MIN(count - i, BYTE_ROWS))
                score_tile(state, keys, first + i, rows, anchor_scores + i, state->scores + i);
}

// MAX_WEIGHT · 2ˣ for x up to 0, within 8 parts in 100,000, which is plenty for a byte. It is 0 below -127,
// and keeps a NaN.
INLINE vfloat weight_of(vfloat x) {
    // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
    const float shifter = 12582912.0f + 127;
    x = greater(splat(-127.0f), x);
    vfloat shifted = x + shifter;
    vfloat fraction = x - (shifted - shifter);
    vfloat series = fused(splat(MAX_WEIGHT * 0.05517167f), fraction, splat(MAX_WEIGHT * 0.24261112f));
    series = fused(series, fraction, splat(MAX_WEIGHT * 0.69326098f));
    series = fused(series, fraction, splat(MAX_WEIGHT * 0.99992807f));
    return series * (vfloat)((vuint)shifted << 23);
}

// Turns the state's scores into weights, for up to LANES queries.
static void round_weights(integer_attention *state, const float *inverse_scales, page_weights *out,
                          int64_t first, int64_t count) {
    store(out->tops + first, top_scores(state->scores, count));
    vfloat totals[LANES];
    for (int64_t q = 0; q < count; q++) {
        vfloat top = splat(out->tops[first + q]);
        vfloat total = splat(0);
        UNROLLED_FOR (int i = 0; i < TOKEN_QUADS; i += LANES) {
            vuint quads = {0};
            UNROLLED_FOR (int byte = 0; byte < QUAD; byte++) {
                int t = byte * TOKEN_QUADS + i;
                vfloat weight = weight_of(load(state->scores[q] + t) - top);
                total = fused(weight, load(inverse_scales + t), total);
                quads += (vuint)nearest_int(weight) << 8 * byte;
            }
            store_int(out->weights[first + q] + i * QUAD, (vint)quads);
        }
        totals[q] = total;
    }
    for (int64_t q = count; q < LANES; q++)
        totals[q] = splat(0);
    store(out->totals + first, reduce_each(totals, false));
}

// Scores a page and rounds its weights. next is the keys or values to fetch meanwhile.
static void weigh_page(const query_block *b, integer_attention *state, int64_t page, const uint8_t *next,
                       page_weights *out) {
    const uint8_t *head = block_page(b, page);
    int64_t first = first_to_see(b, page * PAGE_TOKENS);
    key_page keys = {.scales = (const page_scales *)head,
                     .levels = page_levels(b->layout, state, head, true),
                     .size = b->layout->padded_size,
                     .ahead = fetch_during_page(b->layout, next, b->count - first)};

    float inverse_scales[PAGE_TOKENS];
    for (int t = 0; t < PAGE_TOKENS; t += LANES)
        store(inverse_scales + t, exponential(load(keys.scales->value_exponents + t) * -LN_2));
    // Junk may be NaN, which a weight of zero would not hide.
    fill_after(inverse_scales, tokens_seen(b, b->count - 1, page), 0);

    for (int64_t q = 0; q < first; q++) {
        out->tops[q] = -INFINITY;
        out->totals[q] = 0;
    }
    for (int64_t q = first; q < b->count; q += LANES) {
        int64_t count = MIN(LANES, b->count - q);
        score_queries(state, &keys, q, count);
        hide_future(b, page, state->scores, q, count);
        round_weights(state, inverse_scales, out, q, count);
    }
}

// Measures the weights of a run's pages against the top score of them all.
static void share_weights(const query_block *b, page_weights *pages, int64_t page_count,
                          const softmax_sums *sums) {
    for (int64_t q = 0; q < b->count; q += LANES) {
        int64_t left = b->count - q;
        vfloat top = splat(-INFINITY);
        for (int64_t i = 0; i < page_count; i++)
            top = greater(top, load_some(pages[i].tops + q, left));
        vfloat total = splat(0);
        for (int64_t i = 0; i < page_count; i++) {
            vfloat share = exponential((load_some(pages[i].tops + q, left) - top) * LN_2);
            store(pages[i].shares + q, share);
            total = fused(share, load_some(pages[i].totals + q, left), total);
        }
        store_some(sums->tops + q, top * LN_2, left);
        store_some(sums->totals + q, total, left);
    }
}

// Adds a slab of values to the outputs of `rows` queries, from q on.
INLINE void value_tile(const page_weights *page, int64_t q, int rows, const uint8_t *levels, float *outputs,
                       bool overwrite, fetcher *ahead) {
    _Pragma("GCC unroll 1") for (int column = 0; column < SLAB; column += BYTE_COLUMNS) {
        vint sums[BYTE_ROWS][BYTE_VECTORS] = {0};
        byte_tile(sums, rows, false, page->weights[q], PAGE_TOKENS, levels + column * QUAD, ahead);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vfloat share = splat(page->shares[q + r]);
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++) {
                float *out = outputs + r * SLAB + column + v * LANES;
                store(out, fused(to_float(sums[r][v]), share, overwrite ? splat(0) : load(out)));
            }
        }
    }
}

// Adds a page's weighted values to the sums. next is the keys or values to fetch meanwhile.
static void add_values(const query_block *b, integer_attention *state, int64_t page, const uint8_t *next,
                       const softmax_sums *sums) {
    const page_weights *weights = &state->pages[page % RUN_PAGES];
    const uint8_t *levels = page_levels(b->layout, state, block_page(b, page), false);
    int64_t first = first_to_see(b, page * PAGE_TOKENS);
    int64_t count = b->count;
    bool overwrite = page % RUN_PAGES == 0;
    fetcher ahead = fetch_during_page(b->layout, next, count - first);
    for (int64_t slab = 0; slab < b->layout->slabs; slab++) {
        float *outputs = output_slab(sums, slab, 0);
        for (int64_t q = first; q < count; q += BYTE_ROWS)
            UNROLLED_FOR (int rows = 1; rows <= BYTE_ROWS; rows++)
                if (rows == MIN(count - q, BYTE_ROWS))
                    value_tile(weights, q, rows, levels, outputs + q * SLAB, overwrite, &ahead);
        levels += SLAB * PAGE_TOKENS;
    }
}

// Starts to fetch a page's scales, and returns its keys.
static const uint8_t *upcoming_keys(const head_layout *layout, const uint8_t *head) {
    prefetch_range(head, 0, layout->keys_at);
    return head + layout->keys_at;
}

// Reads the keys of every page, then their values. The outputs stay rotated.
static void attend_integer_run(const query_block *b, integer_attention *state, const page_run *run,
                               const softmax_sums *sums) {
    const head_layout *layout = b->layout;
    int64_t last = run->first + run->count - 1;
    for (int64_t page = run->first; page <= last; page++) {
        const uint8_t *next = page < last ? upcoming_keys(layout, block_page(b, page + 1))
                                          : block_page(b, run->first) + layout->values_at;
        weigh_page(b, state, page, next, &state->pages[page % RUN_PAGES]);
    }
    share_weights(b, state->pages, run->count, sums);
    for (int64_t page = run->first; page <= last; page++) {
        // With nothing to come, the last page fetches itself, which is cheaper than a branch in the tile.
        const uint8_t *next = block_page(b, MIN(page + 1, last)) + layout->values_at;
        if (page == last && run->next) next = upcoming_keys(layout, run->next);
        add_values(b, state, page, next, sums);
    }
}
