// Attention in bytes over a run of int8 or q4 pages, with a running softmax. cache_integer.h describes the
// pages.
//
// Queries are rotated and rounded like keys, so a score is a byte dot product, scaled, plus a share of the
// query's product with the page's anchor. Scores are in powers of two, and include the exponent of their
// value's scale. The weights that come of them multiply the values' levels directly, so they too can be
// rounded to bytes, with one scale for each query and page. The sum of the weights is taken before rounding.

#define LN_2 0.693147181f

// Inlined, these functions leave too few registers for their loops.
#define NOT_INLINED static __attribute__((noinline))

// The register tile of both products: queries by vectors of positions, or by vectors of dimensions. Its loop
// takes several steps at a time, because NEON has them all in one load of inputs.
enum { BYTE_ROWS = 4, BYTE_VECTORS = MIX_VECTORS, BYTE_COLUMNS = BYTE_VECTORS * LANES, BYTE_STEPS = 4 };

// A vector of a number for each query may start at any query.
enum { PADDED_QUERIES = MAX_QUERIES + CACHE_LINE / 4 };

// A thread's state for a block of queries.
typedef struct {
    float anchor_scores[RUN_PAGES][PADDED_QUERIES];
    float tops[PADDED_QUERIES], totals[PADDED_QUERIES]; // of the run so far

    // The rest is for one page.
    float scores[LANES][PAGE_TOKENS];
    uint8_t weights[MAX_QUERIES][PAGE_TOKENS]; // in the order of the page's values
    float keep[PADDED_QUERIES];                // what the page's top score leaves of the earlier weights
    float shares[PADDED_QUERIES];              // what the earlier top score leaves of the page's weights
    uint8_t unpacked[];                        // the keys or the values of a q4 page
} integer_attention;

static int64_t integer_attention_bytes(const head_layout *layout) {
    return sizeof(integer_attention) + layout->padded_size * PAGE_TOKENS;
}

static void prepare_integer_query(const query_block *b, int64_t q) {
    int64_t size = b->layout->padded_size;
    float *query = b->queries.values + q * size;
    uint8_t *levels = b->queries.levels + q * size;
    pad_head(query, block_head(b, &b->args->queries, q), b->args->cache.head_size, FLT_MAX);
    scale_values(query, query, 1 / (LN_2 * sqrtf((float)b->args->cache.head_size)), size);
    rotate_key(query, size);
    b->queries.scales[q] = round_to_levels(levels, query, size, 0, PAIRS_SATURATE);
    vint sums = {0};
    for (int64_t i = 0; i < size; i += LANES)
        sums += load_bytes(levels + i);
    b->queries.offsets[q] = -KEY_ZERO * sum_int_lanes(sums);
}

// Multiplies each query, before its rounding, by the anchors of some of a run's pages, from number `first`.
INLINE void score_anchors(const query_block *b, integer_attention *state, const page_run *run, int64_t first,
                          int pages) {
    int64_t size = b->layout->padded_size;
    const float *anchors[RUN_PAGES];
    UNROLLED_FOR (int i = 0; i < pages; i++)
        anchors[i] = ((const page_scales *)block_page(b, run->first + first + i))->anchor;
    for (int64_t group = 0; group < b->count; group += LANES) {
        int64_t count = MIN(LANES, b->count - group);
        vfloat products[RUN_PAGES][LANES];
        for (int64_t q = 0; q < count; q++) {
            const float *query = b->queries.values + (group + q) * size;
            vfloat sums[RUN_PAGES] = {0};
            for (int64_t d = 0; d < size; d += LANES) {
                vfloat part = (vfloat)load_once(query + d);
                UNROLLED_FOR (int i = 0; i < pages; i++)
                    sums[i] = fused(part, load(anchors[i] + d), sums[i]);
            }
            UNROLLED_FOR (int i = 0; i < pages; i++)
                products[i][q] = sums[i];
        }
        ROLLED_FOR (int i = 0; i < pages; i++)
            reduce_each(state->anchor_scores[first + i] + group, products[i], count, false);
    }
}

// One product of a block with a page's keys or values.
typedef struct {
    const uint8_t *stored, *levels; // in the page, and as bytes
    // What is read next. Each turn of a tile's loop fetches an equal part, so that memory stays busy.
    const uint8_t *ahead;
    int64_t fetched, part;
} page_pass;

// Starts a pass of some queries over the keys or the values in a head. ahead may be null.
static page_pass start_pass(const head_layout *layout, integer_attention *state, const uint8_t *head,
                            bool keys, int64_t queries, const uint8_t *ahead) {
    const uint8_t *stored = head + (keys ? layout->keys_at : layout->values_at);
    page_pass pass = {.levels = stored, .ahead = ahead, .stored = stored};
    int turn_bytes = BYTE_STEPS * BYTE_COLUMNS * QUAD * layout->format.bits / 8;
    if (ahead) pass.part = CEIL_DIV(turn_bytes, (int)CEIL_DIV(queries, BYTE_ROWS));
    if (layout->format.bits == 4) {
        unpack_codes(state->unpacked, stored, layout->slabs * layout->slab_bytes, keys);
        pass.levels = state->unpacked;
    }
    return pass;
}

INLINE void fetch_part(page_pass *pass) {
    // A core may drop fetches when it has too many, so each line is asked for again shortly before its turn.
    enum { SHORTLY = 3 << 10 };
    prefetch_range(pass->stored, pass->fetched + SHORTLY, pass->part);
    prefetch_range(pass->ahead, pass->fetched, pass->part);
    pass->fetched += pass->part;
}

// Adds to each row of sums the products of `depth` inputs and as many rows of BYTE_COLUMNS keys or values.
INLINE void byte_tile(vint sums[BYTE_ROWS][BYTE_VECTORS], int rows, bool keys, const uint8_t *inputs,
                      int64_t depth, const uint8_t *cached, page_pass *pass) {
    ROLLED_FOR (int64_t first = 0; first < depth; first += BYTE_STEPS * QUAD) {
        fetch_part(pass);
        UNROLLED_FOR (int step = 0; step < BYTE_STEPS; step++) {
            vint levels[BYTE_VECTORS];
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++)
                levels[v] = load_once(cached + (first + step * QUAD) * SLAB + v * VECTOR_BYTES);
            UNROLLED_FOR (int r = 0; r < rows; r++) {
                vint x = load_inputs(inputs + r * depth + first, step);
                UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++)
                    sums[r][v] = keys ? dot_keys(sums[r][v], levels[v], x, step)
                                      : dot_values(sums[r][v], levels[v], x, step);
            }
        }
    }
}

// One page of keys, while a block scores it.
typedef struct {
    page_pass pass;
    const page_scales *scales;
    const float *anchor_scores;
    prepared_queries queries;
    int64_t size;
} key_page;

// Scores `rows` queries, from q on.
INLINE void score_tile(key_page *keys, int64_t q, int rows, float (*scores)[PAGE_TOKENS]) {
    const page_scales *scales = keys->scales;
    ROLLED_FOR (int column = 0; column < PAGE_TOKENS; column += BYTE_COLUMNS) {
        vint sums[BYTE_ROWS][BYTE_VECTORS];
        UNROLLED_FOR (int r = 0; r < rows; r++)
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++)
                sums[r][v] = splat_int(KEY_ZERO != 0 ? keys->queries.offsets[q + r] : 0);
        byte_tile(sums, rows, true, keys->queries.levels + q * keys->size, keys->size,
                  keys->pass.levels + column * QUAD, &keys->pass);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vfloat anchor_score = splat(keys->anchor_scores[q + r]);
            vfloat query_scale = splat(keys->queries.scales[q + r]);
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++) {
                int t = column + v * LANES;
                vfloat product = to_float(sums[r][v]) * load(scales->key_scales + t);
                vfloat rest =
                    fused(anchor_score, load(scales->anchor_shares + t), load(scales->value_exponents + t));
                store(scores[r] + t, fused(product, query_scale, rest));
            }
        }
    }
}

// Fills the state's scores for up to LANES queries.
NOT_INLINED void score_queries(integer_attention *state, key_page *page, int64_t first, int64_t count) {
    key_page keys = *page; // a copy, which no store of scores can change
    for (int64_t i = 0; i < count; i += BYTE_ROWS) {
        switch (count - i) {
        case 1: score_tile(&keys, first + i, 1, state->scores + i); break;
        case 2: score_tile(&keys, first + i, 2, state->scores + i); break;
        case 3: score_tile(&keys, first + i, 3, state->scores + i); break;
        default: score_tile(&keys, first + i, BYTE_ROWS, state->scores + i); break;
        }
    }
    page->pass = keys.pass;
}

// Rounds the weights of one query's scores, and returns lanes whose sum is theirs without the values' scales.
INLINE vfloat round_weights(uint8_t *weights, const float *scores, float top, const float *inverse_scales) {
    vfloat total = splat(0);
    UNROLLED_FOR (int i = 0; i < TOKEN_QUADS; i += LANES) {
        vuint quads = {0};
        UNROLLED_FOR (int byte = 0; byte < QUAD; byte++) {
            int t = byte * TOKEN_QUADS + i;
            vfloat weight = weight_of(load(scores + t) - top);
            total = fused(weight, load(inverse_scales + t), total);
            quads += (vuint)nearest_int(weight) << 8 * byte;
        }
        store_int(weights + i * QUAD, (vint)quads);
    }
    return total;
}

// Turns the state's scores into weights, for up to LANES queries, and adds those to their totals.
NOT_INLINED void softmax_integer_page(integer_attention *state, const float *inverse_scales, int64_t first,
                                      int64_t count) {
    float tops[LANES] = {0};
    find_tops(tops, state->scores, count);
    vfloat lanes[LANES];
    for (int64_t q = 0; q < count; q++)
        lanes[q] = round_weights(state->weights[first + q], state->scores[q], tops[q], inverse_scales);
    float totals[LANES] = {0};
    reduce_each(totals, lanes, count, false);

    // Lanes beyond the count belong to no query: only the block's last group is short.
    vfloat before = load(state->tops + first);
    rescaling factors = rescale((load(tops) - before) * LN_2);
    store(state->tops + first, greater(before, load(tops)));
    store(state->totals + first,
          fused(load(totals), factors.share, load(state->totals + first) * factors.keep));
    store(state->keep + first, factors.keep);
    store(state->shares + first, factors.share);
}

// Scores number i of a run's pages and rounds its weights, for the queries from `first` on.
static void weigh_page(const query_block *b, integer_attention *state, const page_run *run, int64_t i,
                       int64_t first) {
    const head_layout *layout = b->layout;
    int64_t page = run->first + i;
    const uint8_t *head = block_page(b, page);
    const uint8_t *next = head_after(b, run, i);
    key_page keys = {.pass =
                         start_pass(layout, state, head, true, b->count - first, head + layout->values_at),
                     .scales = (const page_scales *)head,
                     .anchor_scores = state->anchor_scores[i],
                     .queries = b->queries,
                     .size = layout->padded_size};

    float inverse_scales[PAGE_TOKENS];
    for (int t = 0; t < PAGE_TOKENS; t += LANES)
        store(inverse_scales + t, exponential(load(keys.scales->value_exponents + t) * -LN_2));
    // Junk may be NaN, which a weight of zero would not hide.
    int64_t tokens = tokens_seen(b, b->count - 1, page);
    if (tokens < PAGE_TOKENS) fill_after(inverse_scales, tokens, 0);

    for (int64_t q = first; q < b->count; q += LANES) {
        int64_t count = MIN(LANES, b->count - q);
        score_queries(state, &keys, q, count);
        // Memory would be idle during the softmax.
        if (q == first && next) prefetch_range(next, 0, layout->keys_at);
        hide_future(b, page, state->scores, q, count);
        softmax_integer_page(state, inverse_scales, q, count);
    }
}

// Adds a slab of values to the outputs of `rows` queries, from q on.
INLINE void value_tile(const integer_attention *state, page_pass *pass, int64_t q, int rows, float *outputs,
                       bool overwrite) {
    ROLLED_FOR (int column = 0; column < SLAB; column += BYTE_COLUMNS) {
        vint sums[BYTE_ROWS][BYTE_VECTORS] = {0};
        byte_tile(sums, rows, false, state->weights[q], PAGE_TOKENS, pass->levels + column * QUAD, pass);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vfloat share = splat(state->shares[q + r]);
            vfloat keep = splat(state->keep[q + r]);
            UNROLLED_FOR (int v = 0; v < BYTE_VECTORS; v++) {
                float *out = outputs + r * SLAB + column + v * LANES;
                store(out, fused(to_float(sums[r][v]), share, overwrite ? splat(0) : load(out) * keep));
            }
        }
    }
}

// Adds the weighted values of number i of a run's pages to the outputs of the queries from `first` on.
NOT_INLINED void add_values(const query_block *b, integer_attention *state, const page_run *run, int64_t i,
                            int64_t first, const softmax_sums *sums) {
    const head_layout *layout = b->layout;
    const uint8_t *next = head_after(b, run, i);
    int64_t count = b->count;
    bool overwrite = i == 0;
    page_pass pass = start_pass(layout, state, block_page(b, run->first + i), false, count - first,
                                next ? next + layout->keys_at : NULL);
    for (int64_t slab = 0; slab < layout->slabs; slab++) {
        for (int64_t q = first; q < count; q += BYTE_ROWS) {
            float *outputs = output_slab(sums, slab, q);
            switch (count - q) {
            case 1: value_tile(state, &pass, q, 1, outputs, overwrite); break;
            case 2: value_tile(state, &pass, q, 2, outputs, overwrite); break;
            case 3: value_tile(state, &pass, q, 3, outputs, overwrite); break;
            default: value_tile(state, &pass, q, BYTE_ROWS, outputs, overwrite); break;
            }
        }
        pass.levels += SLAB * PAGE_TOKENS;
    }
}

// The outputs stay rotated.
static void attend_integer_run(const query_block *b, integer_attention *state, const page_run *run,
                               const softmax_sums *sums) {
    // A vector that starts at the last query reaches this far.
    for (int64_t q = 0; q < b->count + LANES; q += LANES) {
        store(state->tops + q, splat(-INFINITY));
        store(state->totals + q, splat(0));
    }
    // Many queries are worth reading once for all the anchors. A few wait for memory, which is fastest in
    // order.
    bool anchors_first = b->count > 2 * BYTE_ROWS && run->count == RUN_PAGES;
    if (anchors_first) score_anchors(b, state, run, 0, RUN_PAGES);
    for (int64_t i = 0; i < run->count; i++) {
        int64_t first = first_to_see(b, (run->first + i) * PAGE_TOKENS);
        if (!anchors_first) score_anchors(b, state, run, i, 1);
        weigh_page(b, state, run, i, first);
        add_values(b, state, run, i, first, sums);
    }
    for (int64_t q = 0; q < b->count; q += LANES) {
        store(sums->tops + q, load(state->tops + q) * LN_2);
        store(sums->totals + q, load(state->totals + q));
    }
}
