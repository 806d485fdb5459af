// Products of float matrices in 16-bit integers, which x86 multiplies twice as fast as floats.
//
// Each row of weights and each token's input is scaled to a Euclidean length of WORD_LENGTH. No value then
// passes 16 bits and, by the Cauchy-Schwarz inequality, no sum of products passes 31. So a whole row needs
// one scale and one exact integer sum, and a value is off by at most 1/64000 of its row's length.
//
// A panel has the scales of its rows, and then for each pair of columns that pair of every row.

enum {
    WORD_LENGTH = 32000, // leaves room for what rounding adds
    WORD_GROUP = 32,     // inputs in a cache line
    WORD_ROWS = MIX_VECTORS * LANES,
    WORD_HEADER_BYTES = WORD_ROWS * sizeof(float),
    WORD_PAIR_BYTES = WORD_ROWS * 2 * sizeof(int16_t),
    WORD_BLOCK_BYTES = WORD_GROUP / 2 * WORD_PAIR_BYTES,
    WORD_GROUP_BYTES = WORD_GROUP * sizeof(int16_t),
};

// A row's values times `factor` are its words, and those times `scale` are the values again.
typedef struct {
    float factor, scale;
} word_scale;

// The scale is not finite if a value is not.
INLINE word_scale scale_for_words(enum element type, const void *row, int64_t columns) {
    vint top = {0};
    for (int64_t i = 0; i < columns; i += LANES)
        top = larger(top, magnitude(load_element(type, row, i)));
    const float largest = ((vfloat)largest_lane(top))[0];
    // The squares are of shares of the largest value, so that they neither overflow nor vanish. The shares
    // go up to 4, since the inverse of the very largest floats would be subnormal.
    const float inverse = largest > 1e-30f ? 4 / largest : 0; // smaller rows count as zeros
    vfloat squares[2] = {0};
    for (int64_t i = 0; i < columns; i += 2 * LANES)
        UNROLLED_FOR (int half = 0; half < 2; half++) {
            vfloat share = load_element(type, row, i + half * LANES) * inverse;
            squares[half] = fused(share, share, squares[half]);
        }
    const float step = sqrtf(sum_lanes(squares[0] + squares[1])) / WORD_LENGTH;
    return (word_scale){.factor = step > 0 ? inverse / step : 0, .scale = largest / 4 * step};
}

INLINE void round_to_words(enum element type, const void *row, int64_t first, float factor, void *words) {
    UNROLLED_FOR (int i = 0; i < WORD_GROUP; i += LANES)
        store_words((int16_t *)words + i, nearest_int(load_element(type, row, first + i) * factor));
}

INLINE enum prism_status pack_words_of(enum element type, const source_rows *source, uint8_t *panel) {
    memset(panel, 0, WORD_HEADER_BYTES + source->columns / WORD_GROUP * WORD_BLOCK_BYTES);
    for (int64_t r = 0; r < source->rows; r++) {
        const uint8_t *row = source->data + r * source->row_bytes;
        const word_scale scale = scale_for_words(type, row, source->columns);
        if (!isfinite(scale.scale)) return PRISM_NON_FINITE;
        memcpy(panel + r * sizeof(float), &scale.scale, sizeof(float));
        for (int64_t first = 0; first < source->columns; first += WORD_GROUP) {
            int32_t pairs[WORD_GROUP / 2];
            round_to_words(type, row, first, scale.factor, pairs);
            uint8_t *block = panel + WORD_HEADER_BYTES + first / WORD_GROUP * WORD_BLOCK_BYTES;
            for (int i = 0; i < WORD_GROUP / 2; i++)
                memcpy(block + i * WORD_PAIR_BYTES + r * sizeof *pairs, &pairs[i], sizeof *pairs);
        }
    }
    return PRISM_OK;
}

static enum prism_status pack_words(const source_rows *source, uint8_t *panel) {
    switch (source->type->id) {
    case TYPE_F32: return pack_words_of(ELEMENT_F32, source, panel);
    case TYPE_F16: return pack_words_of(ELEMENT_F16, source, panel);
    default: return pack_words_of(ELEMENT_BF16, source, panel);
    }
}

static void round_words(const float *row, const rounded_input *out, int64_t token, int64_t first_group,
                        int64_t end_group) {
    const word_scale scale = scale_for_words(ELEMENT_F32, row, out->columns);
    if (first_group == 0) out->row_scales[token] = scale.scale; // another thread may have the other groups
    for (int64_t g = first_group; g < end_group; g++)
        round_to_words(ELEMENT_F32, row, g * WORD_GROUP, scale.factor,
                       out->groups + (g * out->tokens + token) * WORD_GROUP_BYTES);
}

// Multiplies a panel by as many tokens as have their sums in registers. For each pair of columns it fetches
// `fetched_bytes` more from `fetch` on.
INLINE void word_tile(const uint8_t *panel, const rounded_input *x, int64_t first_token, int tokens,
                      uintptr_t fetch, int64_t fetched_bytes, float *totals) {
    vint sums[MIX_ROWS][MIX_VECTORS] = {0};
    const uint8_t *pairs = panel + WORD_HEADER_BYTES;
    for (int64_t g = 0; g < x->columns / WORD_GROUP; g++) {
        const uint8_t *inputs = x->groups + (g * x->tokens + first_token) * WORD_GROUP_BYTES;
        ROLLED_FOR (int step = 0; step < WORD_GROUP / 2; step++) {
            prefetch_lines((const void *)fetch, 0, MAX(WORD_PAIR_BYTES / 2, CACHE_LINE));
            vint weights[MIX_VECTORS];
            UNROLLED_FOR (int v = 0; v < MIX_VECTORS; v++)
                weights[v] = load_int(pairs + v * VECTOR_BYTES);
            UNROLLED_FOR (int t = 0; t < tokens; t++) {
                const vint input = load_inputs(inputs + t * WORD_GROUP_BYTES, step);
                UNROLLED_FOR (int v = 0; v < MIX_VECTORS; v++)
                    sums[t][v] = dot2(sums[t][v], weights[v], input);
            }
            pairs += WORD_PAIR_BYTES;
            fetch += fetched_bytes;
        }
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < MIX_VECTORS; v++) {
            const vfloat scales = (vfloat)load_int(panel + v * VECTOR_BYTES);
            store(totals + (first_token + t) * WORD_ROWS + v * LANES, to_float(sums[t][v]) * scales);
        }
}

static void multiply_words(const strip *work) {
    const rounded_input x = work->rounded;
    const int64_t tiles = CEIL_DIV(x.tokens, MIX_ROWS);
    // Each tile fetches its share of the next panel.
    const int64_t fetched_bytes = CEIL_DIV(WORD_PAIR_BYTES, tiles);
    for (int64_t p = 0; p < work->panels; p++) {
        const uint8_t *panel = work->weights + p * work->panel_bytes;
        float *totals = work->totals + p * x.tokens * WORD_ROWS;
        for (int64_t tile = 0; tile < tiles; tile++) {
            // Tiles are alike in size, since one of very few tokens would wait for its sums.
            const int64_t first = tile * x.tokens / tiles;
            const int64_t count = (tile + 1) * x.tokens / tiles - first;
            const uintptr_t fetch = (uintptr_t)panel + work->panel_bytes + tile * work->panel_bytes / tiles;
            UNROLLED_FOR (int tokens = 1; tokens <= MIX_ROWS; tokens++)
                if (tokens == count) word_tile(panel, &x, first, tokens, fetch, fetched_bytes, totals);
        }
    }
}

#define WORD_LAYOUT                                                                                          \
    [LAYOUT_WORDS] = {.panel_rows = WORD_ROWS,                                                               \
                      .header_bytes = WORD_HEADER_BYTES,                                                     \
                      .block_columns = WORD_GROUP,                                                           \
                      .block_bytes = WORD_BLOCK_BYTES,                                                       \
                      .group = WORD_GROUP,                                                                   \
                      .group_bytes = WORD_GROUP_BYTES,                                                       \
                      .scales_rows = true,                                                                   \
                      .pack = pack_words,                                                                    \
                      .round = round_words,                                                                  \
                      .multiply = multiply_words}
