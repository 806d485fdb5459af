// Low-bit products by table look-up: the loops around one instruction set's steps. table_format.h has the
// method.

// The tables in use at once should stay in the L2 cache, beside the totals.
enum { TABLE_CACHE_BYTES = 192 << 10 };

INLINE int table_block_bytes(table_format f) { return TABLE_BLOCK_BYTES(f.run, f.steps); }
INLINE int row_scales_at(table_format f, int vector) {
    return table_block_bytes(f) - 2 * (BLOCK_ROWS - vector * LANES);
}

static bool uses_level_three(const lane_span *span) {
    vint threes = {0};
    for (int i = 0; i < SPAN / 4; i++)
        threes |= span->levels[i] & span->levels[i] >> 1;
    return largest_lane(threes & 0x01010101)[0] != 0;
}

INLINE enum prism_status pack_tables(table_format f, const source_rows *source, uint8_t *panel) {
    lane_span spans[BLOCK_VECTORS];
    for (int64_t column = 0; column < source->columns; column += SPAN)
        for (int v = 0; v < TABLE_VECTORS; v++) {
            for (int i = 0; i < BLOCK_VECTORS; i++) {
                enum prism_status status =
                    read_lane_span(source, v * BLOCK_ROWS + i * LANES, column, f.group, &spans[i]);
                if (status != PRISM_OK) return status;
                if (is_ternary(f) && uses_level_three(&spans[i])) return PRISM_NEXT_VARIANT;
            }
            for (int g = 0; g < MIN(SPAN, source->columns - column) / f.group; g++) {
                uint8_t *block = panel + ((column / f.group + g) * TABLE_VECTORS + v) * table_block_bytes(f);
                const vint *levels[BLOCK_VECTORS];
                for (int i = 0; i < BLOCK_VECTORS; i++) {
                    levels[i] = &spans[i].levels[g * f.group / 4];
                    memcpy(block + row_scales_at(f, i), spans[i].scale[g], sizeof spans[i].scale[g]);
                }
                pack_table_block(f, levels, block);
            }
        }
    return PRISM_OK;
}

// The largest magnitude of any entry of a group's tables.
INLINE float largest_entry(table_format f, const float *x) {
    vint top = {0};
    UNROLLED_FOR (int first = 0; first < f.runs; first += LANES) {
        vfloat sum = {0};
        UNROLLED_FOR (int place = 0; place < f.run; place++) {
            int start = place * f.runs + first, count = MIN(f.runs - first, f.group - start);
            if (count <= 0) continue;
            // A whole vector from inside the group, moved down: emulators fault on masked loads beside a
            // guard page.
            int early = MAX(start + LANES - f.group, 0);
            vint inputs = magnitude(load(x + start - early));
            sum += (vfloat)(shuffle(inputs, inputs, lane_numbers() + early) & (lane_numbers() < count));
        }
        top = larger(top, magnitude(sum));
    }
    return ((vfloat)largest_lane(top))[0] * (f.run == 2 ? 2 : 1);
}

INLINE void round_tables(table_format f, const float *row, const rounded_input *out, int64_t token,
                         int64_t first_group, int64_t end_group) {
    for (int64_t g = first_group; g < end_group; g++) {
        int64_t index = g * out->tokens + token;
        float largest = largest_entry(f, row + g * f.group);
        write_tables(f, row + g * f.group, rounding_factor(largest, 127 * 256),
                     out->groups + index * f.steps * TABLE_BYTES);
        out->scales[index].scale = largest / 127 * entry_share(f);
    }
}

typedef vfloat block_floats[BLOCK_VECTORS];
typedef block_floats panel_floats[TABLE_VECTORS];

INLINE void add_group(vfloat *restrict totals, vint sum, const vfloat *row_scales, float token_scale) {
    UNROLLED_FOR (int i = 0; i < BLOCK_VECTORS; i++)
        totals[i] = fused(to_float(row_sums(sum, i)), row_scales[i] * token_scale, totals[i]);
}

INLINE void load_row_scales(table_format f, const uint8_t *block, vfloat *scales) {
    UNROLLED_FOR (int i = 0; i < BLOCK_VECTORS; i++)
        scales[i] = load_half(block + row_scales_at(f, i));
}

// A lone token uses each step as it is unpacked.
INLINE void table_lone(table_format f, const uint8_t *blocks, const uint8_t *tables, float scale,
                       panel_floats totals) {
    vint sum[TABLE_VECTORS] = {0}, signs[TABLE_VECTORS] = {0};
    UNROLLED_FOR (int s = 0; s < f.steps; s++) {
        vint table = load_table(tables + s * TABLE_BYTES);
        UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++) {
            table_step step = unpack_table_step(f, blocks + v * table_block_bytes(f), s);
            sum[v] = add_entries(sum[v], step, table), signs[v] = add_signs(signs[v], step.sign);
            if (has_signs(f)) KEEP_IN_ORDER(signs[v]);
        }
    }
    UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++) {
        block_floats row_scales;
        load_row_scales(f, blocks + v * table_block_bytes(f), row_scales);
        add_group(totals[v], unbias(sum[v], signs[v]), row_scales, scale);
    }
}

// One group of a panel, unpacked once for all tokens.
typedef struct {
    table_step steps[MAX_TABLE_STEPS][TABLE_VECTORS];
    vint start[TABLE_VECTORS];
    panel_floats scales;
} unpacked_group;

INLINE void unpack_group(table_format f, const uint8_t *blocks, unpacked_group *restrict out) {
    UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++) {
        const uint8_t *block = blocks + v * table_block_bytes(f);
        vint signs = {0};
        UNROLLED_FOR (int s = 0; s < f.steps; s++) {
            table_step step = unpack_table_step(f, block, s);
            out->steps[s][v].index = step.index, signs = add_signs(signs, step.sign);
            if (!has_signs(f)) continue;
            out->steps[s][v].sign = step.sign;
            KEEP_IN_ORDER(signs);
        }
        out->start[v] = unbias((vint){0}, signs);
        load_row_scales(f, block, out->scales[v]);
    }
}

INLINE void table_tile(table_format f, const unpacked_group *w, const uint8_t *tables,
                       const group_scale *scales, int tokens, panel_floats *restrict totals) {
    vint sum[TABLE_TOKENS][TABLE_VECTORS];
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++)
            sum[t][v] = w->start[v];
    // Unrolled, this loop is slower.
    _Pragma("GCC unroll 1") for (int s = 0; s < f.steps; s++) {
        if (tokens == TABLE_TOKENS)
            prefetch_lines(tables, (f.steps + s) * tokens * TABLE_BYTES, tokens * TABLE_BYTES);
        table_step steps[TABLE_VECTORS];
        UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++)
            steps[v] = (table_step){w->steps[s][v].index,
                                    has_signs(f) ? w->steps[s][v].sign : splat_int(0x01010101)};
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vint table = load_table(tables + (t * f.steps + s) * TABLE_BYTES);
            KEEP_IN_ORDER(table); // one load, not one for each vector
            UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++)
                sum[t][v] = add_entries(sum[t][v], steps[v], table);
        }
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++)
            add_group(totals[t][v], sum[t][v], w->scales[v], scales[t].scale);
}

// The order in which a strip is multiplied: as many groups as have their tables in the cache, for every
// panel, and then the next as many.
typedef struct {
    int64_t panel, group, first, end;
} table_cursor;

INLINE void advance(table_cursor *c, int64_t panels, int64_t groups) {
    if (++c->group < c->end) return;
    if (++c->panel == panels && c->end < groups)
        *c = (table_cursor){.first = c->end, .end = MIN(2 * c->end - c->first, groups)};
    c->group = c->first;
}

INLINE void multiply_tables(table_format f, const strip *work) {
    const int group_bytes = TABLE_VECTORS * table_block_bytes(f), table_bytes = f.steps * TABLE_BYTES;
    const int64_t tokens = work->rounded.tokens, groups = work->columns / f.group, panels = work->panels;
    // Weights are fetched a few lines before each tile, since a burst would stall the arithmetic.
    const int64_t fetch_bytes =
        CEIL_DIV(CEIL_DIV(group_bytes, CACHE_LINE), CEIL_DIV(tokens, TABLE_TOKENS)) * CACHE_LINE;
    table_cursor at = {.end = MIN(CEIL_DIV(TABLE_CACHE_BYTES, tokens * table_bytes), groups)}, ahead = at;
    for (int i = 0; i < STREAM_AHEAD && ahead.panel < panels;
         i += group_bytes, advance(&ahead, panels, groups))
        prefetch_range(work->weights, ahead.panel * work->panel_bytes + ahead.group * group_bytes,
                       group_bytes);
    for (; at.panel < panels; advance(&at, panels, groups), advance(&ahead, panels, groups)) {
        const uint8_t *blocks = work->weights + at.panel * work->panel_bytes + at.group * group_bytes;
        const uint8_t *tables = work->rounded.groups + at.group * tokens * table_bytes;
        const group_scale *scales = work->rounded.scales + at.group * tokens;
        panel_floats *totals = (panel_floats *)work->totals + at.panel * tokens;
        int64_t fetch = ahead.panel * work->panel_bytes + ahead.group * group_bytes;
        int64_t fetch_end = ahead.panel < panels ? fetch + group_bytes : 0;
        if (tokens == 1) {
            prefetch_range(work->weights, fetch, fetch_end - fetch);
            table_lone(f, blocks, tables, scales->scale, *totals);
            continue;
        }
        unpacked_group w;
        unpack_group(f, blocks, &w);
        for (int64_t t = 0; t < tokens; t += TABLE_TOKENS, fetch += fetch_bytes) {
            prefetch_range(work->weights, fetch, MIN(fetch_bytes, fetch_end - fetch));
            UNROLLED_FOR (int n = TABLE_TOKENS; n > 0; n--)
                if (n == MIN(tokens - t, TABLE_TOKENS))
                    table_tile(f, &w, tables + t * table_bytes, scales + t, n, totals + t);
        }
    }
}

#define X(name, ...) LAYOUT_FUNCTIONS(name, tables, ((table_format){__VA_ARGS__}))
TABLE_FORMATS(X)
#undef X

#define TABLE_LAYOUT(name, run, runs, steps, size)                                                           \
    [LAYOUT_##name] = {.panel_rows = TABLE_VECTORS * BLOCK_ROWS,                                             \
                       .block_columns = size,                                                                \
                       .block_bytes = TABLE_VECTORS * TABLE_BLOCK_BYTES(run, steps),                         \
                       .group = size,                                                                        \
                       .group_bytes = (steps)*TABLE_BYTES,                                                   \
                       .pack = pack_##name,                                                                  \
                       .round = round_##name,                                                                \
                       .multiply = multiply_##name},
