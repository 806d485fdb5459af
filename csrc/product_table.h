// Low-bit products by table look-up: the loops around one instruction set's steps. table_format.h has the
// method.

enum {
    TURN_STEPS = 4 * CACHE_LINE / (INDEX_VECTORS * VECTOR_BYTES), // whose nibbles fill two cache lines
    TABLE_CACHE_BYTES = 192 << 10, // the tables in use at once: they stay in the L2 cache, beside the totals
    STREAMED_TOKENS = 15,          // up to this many tokens use each step as it is unpacked
    UNPACKED_GROUPS = 2,           // more tokens share this many unpacked groups, which stay in the L1 cache
};

#define TABLE_BLOCK_BYTES(run, runs, steps, group)                                                           \
    ((steps)*INDEX_VECTORS / 2 * VECTOR_BYTES + SIGN_BYTES(run, runs, group) + 2 * TABLE_ROWS)

INLINE int table_block_bytes(table_format f) { return TABLE_BLOCK_BYTES(f.run, f.runs, f.steps, f.group); }

INLINE int weight_scales_at(table_format f, int vector) {
    return table_block_bytes(f) - 2 * (TABLE_ROWS - vector * LANES);
}

static bool uses_level_three(const lane_span *span) {
    vint threes = {0};
    for (int i = 0; i < SPAN / 4; i++)
        threes |= span->levels[i] & span->levels[i] >> 1;
    return largest_lane(threes & 0x01010101)[0] != 0;
}

INLINE enum prism_status pack_tables(table_format f, const source_rows *source, uint8_t *panel) {
    const bool holds_level_three = f.run == 2;
    lane_span spans[ROW_VECTORS];
    for (int64_t column = 0; column < source->columns; column += SPAN) {
        for (int v = 0; v < ROW_VECTORS; v++) {
            enum prism_status status = read_lane_span(source, v * LANES, column, f.group, &spans[v]);
            if (status != PRISM_OK) return status;
            if (!holds_level_three && uses_level_three(&spans[v])) return PRISM_NEXT_VARIANT;
        }
        for (int g = 0; g < MIN(SPAN, source->columns - column) / f.group; g++) {
            uint8_t *block = panel + (column / f.group + g) * table_block_bytes(f);
            group_levels levels;
            for (int v = 0; v < ROW_VECTORS; v++) {
                levels.words[v] = &spans[v].levels[g * f.group / 4];
                memcpy(block + weight_scales_at(f, v), spans[v].scale[g], sizeof spans[v].scale[g]);
            }
            pack_indices(f, &levels, block);
        }
    }
    return PRISM_OK;
}

// One token's float sums for the rows of a panel.
typedef vfloat panel_totals[ROW_VECTORS];

// Everything that goes into the product of one group of a panel and a few tokens.
typedef struct {
    const uint8_t *block;
    const uint8_t *tables;
    const group_scale *input_scales;
    panel_totals *totals;
} table_tile;

INLINE table_tile tile_at(table_format f, const strip *work, int64_t panel, int64_t group, int64_t token) {
    const int64_t index = group * work->rounded.tokens + token;
    return (table_tile){
        .block = work->weights + panel * work->panel_bytes + group * table_block_bytes(f),
        .tables = work->rounded.groups + index * TOKEN_BYTES(f.runs),
        .input_scales = work->rounded.scales + index,
        .totals = (panel_totals *)work->totals + panel * work->rounded.tokens + token,
    };
}

INLINE void clear_sums(int tokens, vint sums[][SUM_VECTORS]) {
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < SUM_VECTORS; v++)
            sums[t][v] = splat_int(0);
}

INLINE void add_to_totals(table_format f, const table_tile *tile, int tokens, vint sums[][SUM_VECTORS]) {
    vfloat weight_scales[ROW_VECTORS];
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
        weight_scales[v] = load_half(tile->block + weight_scales_at(f, v));
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        const float input_scale = SCALE_PER_GROUP ? tile->input_scales[t].scale : 1;
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
            vfloat scale = SCALE_PER_GROUP ? weight_scales[v] * input_scale : weight_scales[v];
            tile->totals[t][v] = fused(to_float(row_sums(sums[t], v)), scale, tile->totals[t][v]);
        }
    }
}

// A few tokens wait for memory, so each step is used as it is unpacked.
INLINE void stream_step(table_format f, const table_tile *tile, int step, bool with_signs, int tokens,
                        vint sums[][SUM_VECTORS]) {
    unpacked_step weights;
    unpack_step(f, tile->block, step, with_signs, &weights);
    add_step(f, &weights, step, with_signs, tile->tables, tokens, sums);
}

// Each turn fetches a little of the block that is `ahead` bytes on: a burst would stall the arithmetic.
INLINE void stream_group(table_format f, const table_tile *tile, int tokens, int64_t ahead) {
    const int turns = f.steps / TURN_STEPS;
    const int turn_bytes = CEIL_DIV(table_block_bytes(f), turns);
    vint sums[MAX_TILE_TOKENS][SUM_VECTORS];
    clear_sums(tokens, sums);
    // Unrolled, each fetch would jump a whole block at a time. The hardware's prefetcher then runs ahead out
    // of order, and memory delivers a fifth less.
    ROLLED_FOR (int turn = 0; turn < turns; turn++) {
        prefetch_lines(tile->block, ahead + turn * turn_bytes, turn_bytes);
        UNROLLED_FOR (int i = 0; i < TURN_STEPS; i++) {
            const int step = turn * TURN_STEPS + i;
            if (step < signed_steps(f)) {
                stream_step(f, tile, step, true, tokens, sums);
            } else {
                stream_step(f, tile, step, false, tokens, sums);
            }
        }
    }
    add_to_totals(f, tile, tokens, sums);
}

// A copy of the code for each count of tokens keeps the sums in registers.
INLINE void stream_some_tokens(table_format f, const table_tile *tile, int64_t tokens, int64_t ahead) {
    UNROLLED_FOR (int count = 1; count <= MAX_TILE_TOKENS; count++)
        if (count == tokens) stream_group(f, tile, count, ahead);
}

INLINE void stream_strip(table_format f, const strip *work) {
    const int64_t tokens = work->rounded.tokens;
    const int64_t at_once = even_part(tokens, MAX_TILE_TOKENS);
    const int64_t groups = work->columns / f.group;
    const int64_t strip_bytes = work->panels * work->panel_bytes;
    const int64_t distance = tokens == 1 ? SHORT_STREAM_AHEAD : STREAM_AHEAD;
    prefetch_range(work->weights, 0, MIN(distance, strip_bytes));
    for (int64_t panel = 0; panel < work->panels; panel++)
        for (int64_t g = 0; g < groups; g++)
            for (int64_t token = 0; token < tokens; token += at_once) {
                const table_tile tile = tile_at(f, work, panel, g, token);
                // What follows the strip may be another thread's, and would only cost bandwidth.
                const bool fetches = tile.block - work->weights + distance < strip_bytes;
                stream_some_tokens(f, &tile, MIN(at_once, tokens - token), fetches ? distance : 0);
            }
}

// One group of a panel, unpacked once for all tokens.
typedef struct {
    unpacked_step steps[MAX_TABLE_STEPS];
} unpacked_group;

INLINE void add_unpacked_step(table_format f, const table_tile *tile, const unpacked_group *group, int step,
                              bool with_signs, int tokens, vint sums[][SUM_VECTORS]) {
    // Each step fetches its share of the next tile's tables from the L2 cache.
    const int tile_bytes = tokens * TOKEN_BYTES(f.runs);
    const int step_bytes = ROUND_UP(CEIL_DIV(tile_bytes, f.steps), CACHE_LINE);
    prefetch_lines(tile->tables, tile_bytes + step * CEIL_DIV(tile_bytes, f.steps), step_bytes);
    add_step(f, &group->steps[step], step, with_signs, tile->tables, tokens, sums);
}

INLINE void multiply_tile(table_format f, const table_tile *tile, const unpacked_group *group, int tokens) {
    vint sums[MAX_TILE_TOKENS][SUM_VECTORS];
    clear_sums(tokens, sums);
    ROLLED_FOR (int s = 0; s < signed_steps(f); s++)
        add_unpacked_step(f, tile, group, s, true, tokens, sums);
    ROLLED_FOR (int s = signed_steps(f); s < f.steps; s++)
        add_unpacked_step(f, tile, group, s, false, tokens, sums);
    add_to_totals(f, tile, tokens, sums);
}

// Multiplies as many of the tokens that are left as fit a tile. A copy of the code for each count keeps the
// sums in registers.
INLINE void multiply_some_tokens(table_format f, const table_tile *tile, const unpacked_group *group,
                                 int64_t left) {
    if (__builtin_expect(left >= tile_tokens(f), 1)) {
        multiply_tile(f, tile, group, tile_tokens(f));
        return;
    }
    UNROLLED_FOR (int count = 1; count < tile_tokens(f); count++)
        if (count == left) multiply_tile(f, tile, group, count);
}

// Walks a strip in bands. A band is as many groups as have their tables in the cache, and every panel is
// multiplied by it before the next band begins.
typedef struct {
    int64_t panel, group;
    int64_t band_start, band_end;
} table_cursor;

INLINE int64_t groups_at(const table_cursor *at) { return MIN(UNPACKED_GROUPS, at->band_end - at->group); }

// After the last band, the cursor is left at a panel past the strip's end.
INLINE void advance(table_cursor *at, int64_t panels, int64_t groups) {
    at->group += UNPACKED_GROUPS;
    if (at->group < at->band_end) return;
    at->panel++;
    if (at->panel == panels && at->band_end < groups) {
        int64_t band_groups = at->band_end - at->band_start;
        at->panel = 0;
        at->band_start = at->band_end;
        at->band_end = MIN(at->band_end + band_groups, groups);
    }
    at->group = at->band_start;
}

INLINE int64_t offset_at(table_format f, const strip *work, const table_cursor *at) {
    return at->panel * work->panel_bytes + at->group * table_block_bytes(f);
}

// Multiplies the groups at one cursor by every token, and meanwhile fetches those at another.
INLINE void multiply_groups(table_format f, const strip *work, const table_cursor *at,
                            const table_cursor *ahead) {
    const int64_t tokens = work->rounded.tokens;
    const int64_t groups = groups_at(at);
    const uint8_t *blocks = work->weights + offset_at(f, work, at);
    unpacked_group unpacked[UNPACKED_GROUPS];
    for (int g = 0; g < groups; g++)
        UNROLLED_FOR (int s = 0; s < f.steps; s++)
            unpack_step(f, blocks + g * table_block_bytes(f), s, s < signed_steps(f), &unpacked[g].steps[s]);

    // Weights are fetched a few lines before each tile, since a burst would stall the arithmetic.
    const int64_t tiles = CEIL_DIV(tokens, tile_tokens(f));
    const int64_t fetch_bytes = ROUND_UP(CEIL_DIV(table_block_bytes(f), tiles), CACHE_LINE);
    int64_t fetch = offset_at(f, work, ahead);
    const int64_t fetch_end =
        ahead->panel < work->panels ? fetch + groups_at(ahead) * table_block_bytes(f) : 0;

    for (int64_t token = 0; token < tokens; token += tile_tokens(f))
        for (int g = 0; g < groups; g++) {
            prefetch_range(work->weights, fetch, MIN(fetch_bytes, fetch_end - fetch));
            fetch += fetch_bytes;
            const table_tile tile = tile_at(f, work, at->panel, at->group + g, token);
            multiply_some_tokens(f, &tile, &unpacked[g], tokens - token);
        }
}

INLINE void multiply_in_bands(table_format f, const strip *work) {
    const int64_t groups = work->columns / f.group;
    const int64_t cached_groups = CEIL_DIV(TABLE_CACHE_BYTES, work->rounded.tokens * TOKEN_BYTES(f.runs));
    table_cursor at = {.band_end = MIN(MAX(cached_groups / UNPACKED_GROUPS, 1) * UNPACKED_GROUPS, groups)};
    table_cursor ahead = at;
    for (int64_t fetched = 0; fetched < STREAM_AHEAD / 2 && ahead.panel < work->panels;) {
        const int64_t bytes = groups_at(&ahead) * table_block_bytes(f);
        prefetch_range(work->weights, offset_at(f, work, &ahead), bytes);
        fetched += bytes;
        advance(&ahead, work->panels, groups);
    }
    while (at.panel < work->panels) {
        multiply_groups(f, work, &at, &ahead);
        advance(&at, work->panels, groups);
        advance(&ahead, work->panels, groups);
    }
}

INLINE void multiply_tables(table_format f, const strip *given) {
    const strip work = *given; // a copy, which no store of totals can change
    if (work.rounded.tokens <= STREAMED_TOKENS) {
        stream_strip(f, &work);
    } else {
        multiply_in_bands(f, &work);
    }
}

#define X(name, ...) LAYOUT_FUNCTIONS(name, tables, ((table_format){__VA_ARGS__}))
TABLE_FORMATS(X)
#undef X

#define TABLE_LAYOUT(name, run, runs, steps, size)                                                           \
    [LAYOUT_##name] = {.panel_rows = TABLE_ROWS,                                                             \
                       .block_columns = size,                                                                \
                       .block_bytes = TABLE_BLOCK_BYTES(run, runs, steps, size),                             \
                       .group = size,                                                                        \
                       .group_bytes = TOKEN_BYTES(runs),                                                     \
                       .scales_rows = !SCALE_PER_GROUP,                                                      \
                       .resumes = true,                                                                      \
                       .pack = pack_##name,                                                                  \
                       .round = round_##name,                                                                \
                       .multiply = multiply_##name},
