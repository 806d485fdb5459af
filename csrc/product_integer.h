// Products of quantised weights and inputs rounded to bytes, by the instruction set's four-byte dot product.
//
// A panel is a list of blocks, each with one half-precision scale for a row. A block has a part for each
// vector of rows: the halves, any small integer scales, then the levels in chunks of 32. A chunk is `bits`
// vectors: a low plane of 1, 2, 4 or 8 bits and a high plane of the rest, in which step s, four levels of
// each row, is a shift and a mask.

enum { PANEL_ROWS = PANEL_VECTORS * LANES, CHUNK_STEPS = 8, MAX_STEPS = 32 };

#define HEADER_BYTES(group, offset, nested) (LANES * (1 + (offset)) * (2 + (nested)*SPAN / (group)))
#define PART_BYTES(bits, group, offset, nested)                                                              \
    (HEADER_BYTES(group, offset, nested) + BLOCK_COLUMNS(group, nested) / 32 * (bits)*VECTOR_BYTES)

INLINE int header_bytes(level_format f) { return HEADER_BYTES(f.group, f.offset, f.nested); }
INLINE int part_bytes(level_format f) { return PART_BYTES(f.bits, f.group, f.offset, f.nested); }
INLINE int low_bits(level_format f) { return f.bits == 3 ? 2 : f.bits == 5 || f.bits == 6 ? 4 : f.bits; }
INLINE bool fills_byte(level_format f) { return f.bits == 8 || f.codebook; }

// The bit of a level at which the low plane starts.
INLINE int low_position(level_format f) { return f.bits == 1; }

// Where the halves of a part's scales (kind 0) or offsets (kind 1) are, and a group's small integers.
INLINE int halves_at(level_format f, int kind) { return kind * header_bytes(f) / 2; }
INLINE int integers_at(level_format f, int kind, int group) {
    return halves_at(f, kind) + (2 + group) * LANES;
}

// Moves a field of each byte from one bit position to another, and clears the rest.
INLINE vint move_field(vint v, int from, int to, int width) {
    vuint moved = from >= to ? (vuint)v >> (from - to) : (vuint)v << (to - from);
    return (vint)(moved & 0x01010101u * (((1u << width) - 1) << to));
}

INLINE void pack_plane(const vint levels[CHUNK_STEPS], int position, int width, uint8_t *plane) {
    UNROLLED_FOR (int i = 0; i < width; i++) {
        vint packed = {0};
        UNROLLED_FOR (int field = 0; field < 8 / width; field++)
            packed |= move_field(levels[i * 8 / width + field], position, field * width, width);
        store_int(plane + i * VECTOR_BYTES,
                  width == 8 && SIGNED_LEVELS ? packed ^ (int32_t)0x80808080 : packed);
    }
}

INLINE vint unpack_plane(const uint8_t *plane, int step, int position, int width) {
    return move_field(load_int(plane + step * width / 8 * VECTOR_BYTES), step * width % 8, position, width);
}

INLINE void pack_part(level_format f, const lane_span *span, int block, uint8_t *part) {
    memcpy(part + halves_at(f, 0), span->scale[block], sizeof span->scale[0]);
    if (f.offset) memcpy(part + halves_at(f, 1), span->offset[block], sizeof span->offset[0]);
    for (int g = 0; f.nested && g < SPAN / f.group; g++)
        for (int r = 0; r < LANES; r++) {
            part[integers_at(f, 0, g) + r] = span->rows[r].sub_scale[g];
            if (f.offset) part[integers_at(f, 1, g) + r] = span->rows[r].sub_offset[g];
        }
    int low = low_bits(f), chunks = block_columns(f) / 32;
    for (int c = 0; c < chunks; c++) {
        const vint *levels = &span->levels[(block * chunks + c) * CHUNK_STEPS];
        uint8_t *chunk = part + header_bytes(f) + c * f.bits * VECTOR_BYTES;
        pack_plane(levels, low_position(f), low, chunk);
        if (f.bits > low) pack_plane(levels, low, f.bits - low, chunk + low * VECTOR_BYTES);
    }
}

INLINE enum prism_status pack_integers(level_format f, const source_rows *source, uint8_t *panel) {
    lane_span span;
    for (int64_t column = 0; column < source->columns; column += SPAN)
        for (int v = 0; v < PANEL_VECTORS; v++) {
            enum prism_status status = read_lane_span(source, v * LANES, column, block_columns(f), &span);
            if (status != PRISM_OK) return status;
            int64_t first = column / block_columns(f),
                    blocks = MIN(SPAN, source->columns - column) / block_columns(f);
            for (int b = 0; b < blocks; b++)
                pack_part(f, &span, b, panel + ((first + b) * PANEL_VECTORS + v) * part_bytes(f));
        }
    return PRISM_OK;
}

INLINE void round_integers(level_format f, const float *row, const rounded_input *out, int64_t token,
                           int64_t first_group, int64_t end_group) {
    for (int64_t g = first_group; g < end_group; g++) {
        int64_t index = g * out->tokens + token;
        group_scale *scale = &out->scales[index];
        int32_t sum;
        scale->scale = round_to_bytes(row + g * f.group, f.group, out->groups + index * f.group, &sum);
        if (f.offset) {
            scale->sum = scale->scale * (float)sum;
        } else {
            scale->start = fills_byte(f) && SIGNED_LEVELS ? 0 : -f.zero * sum;
        }
    }
}

// Unpacks one step, counted from a chunk.
INLINE vint unpack_step(level_format f, const uint8_t *chunk, int step) {
    int low = low_bits(f);
    chunk += step / CHUNK_STEPS * f.bits * VECTOR_BYTES, step %= CHUNK_STEPS;
    vint levels = unpack_plane(chunk, step, low_position(f), low);
    if (f.bits > low) levels |= unpack_plane(chunk + low * VECTOR_BYTES, step, low, f.bits - low);
    if (f.codebook) levels = look_up(iq4_codebook, levels) ^ (SIGNED_LEVELS ? (int32_t)0x80808080 : 0);
    return levels;
}

// One group of a panel. A lone token unpacks levels as it goes; several share them through `levels`.
typedef struct {
    const uint8_t *chunk;
    int first_step;
    vfloat scale[PANEL_VECTORS], offset[PANEL_VECTORS];
    vint (*levels)[PANEL_VECTORS];
} weight_group;

INLINE vint group_levels(level_format f, const weight_group *w, int step, int v) {
    return unpack_step(f, w->chunk + v * part_bytes(f), w->first_step + step);
}

// How many steps a sum can take before it must be widened.
INLINE int steps_before_widening(level_format f) {
    if (WIDE_SUMS) return MAX_STEPS;
    return fills_byte(f) ? 1 : MIN(INT16_MAX / (2 * 127 * MAX((1 << f.bits) - 1, 2)), MAX_STEPS);
}

INLINE void integer_tile(level_format f, const weight_group *w, bool unpacked, const uint8_t *x,
                         const group_scale *scales, int tokens, vfloat (*restrict totals)[PANEL_VECTORS]) {
    int steps = f.group / 4, depth = steps_before_widening(f);
    vint sum[TILE_TOKENS][PANEL_VECTORS], partial[TILE_TOKENS][PANEL_VECTORS];
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vint start = splat_int(f.offset ? 0 : scales[t].start), zero = {0};
            partial[t][v] = WIDE_SUMS ? start : zero, sum[t][v] = WIDE_SUMS ? zero : start;
        }
    // Levels that don't fit in registers beside the sums are hidden behind a pointer, or the sums would be
    // spilled.
    vint(*shared)[PANEL_VECTORS] = w->levels;
    if (unpacked && steps * PANEL_VECTORS > SPARE_REGISTERS)
        __asm__ volatile("" : "+r"(shared) : "m"(*(vint(*)[MAX_STEPS][PANEL_VECTORS])shared));
    UNROLLED_FOR (int s = 0; s < steps; s++) {
        vint levels[PANEL_VECTORS];
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            levels[v] = unpacked ? shared[s][v] : group_levels(f, w, s, v);
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vint inputs = load_inputs(x + t * f.group, s);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
                vint *p = &partial[t][v];
                *p = fills_byte(f) ? dot4_full(*p, levels[v], inputs, s) : dot4(*p, levels[v], inputs, s);
                if ((s + 1) % depth == 0 || s + 1 == steps) sum[t][v] += widen(*p), *p = (vint){0};
            }
        }
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vfloat total = fused(to_float(sum[t][v]), w->scale[v] * scales[t].scale, totals[t][v]);
            totals[t][v] = f.offset ? fused(w->offset[v], splat(scales[t].sum), total) : total;
        }
}

INLINE vfloat group_factor(level_format f, const uint8_t *part, int kind, int group) {
    vfloat half = load_half(part + halves_at(f, kind));
    return f.nested ? half * to_float(load_bytes(part + integers_at(f, kind, group))) : half;
}

// Multiplies a group, given by its number in the block and its place in its chunk, by every token.
INLINE void integer_group(level_format f, const uint8_t *block, int group, int first_step, const uint8_t *x,
                          const group_scale *scales, bool lone, int64_t tokens,
                          vfloat (*totals)[PANEL_VECTORS]) {
    vint levels[MAX_STEPS][PANEL_VECTORS];
    weight_group w = {.chunk = block + header_bytes(f) + group * f.group / 32 * f.bits * VECTOR_BYTES,
                      .first_step = first_step,
                      .levels = levels};
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
        w.scale[v] = group_factor(f, block + v * part_bytes(f), 0, group);
        if (f.offset) w.offset[v] = group_factor(f, block + v * part_bytes(f), 1, group);
    }
    if (lone) {
        integer_tile(f, &w, false, x, scales, 1, totals);
        return;
    }
    UNROLLED_FOR (int s = 0; s < f.group / 4; s++)
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            levels[s][v] = group_levels(f, &w, s, v);
    int64_t t = 0;
    for (; t + TILE_TOKENS <= tokens; t += TILE_TOKENS)
        integer_tile(f, &w, true, x + t * f.group, scales + t, TILE_TOKENS, totals + t);
    for (; t < tokens; t++)
        integer_tile(f, &w, true, x + t * f.group, scales + t, 1, totals + t);
}

INLINE void integer_panel(level_format f, const strip *work, const uint8_t *block, bool lone,
                          vfloat (*totals)[PANEL_VECTORS]) {
    int64_t tokens = lone ? 1 : work->rounded.tokens;
    const uint8_t *x = work->rounded.groups, *end = block + work->panel_bytes;
    const uint8_t *strip_end = work->weights + work->panels * work->panel_bytes;
    const group_scale *scales = work->rounded.scales;
    int groups = block_columns(f) / f.group, per_chunk = MAX(32 / f.group, 1);
    int block_bytes = PANEL_VECTORS * part_bytes(f), chunk_bytes = block_bytes * per_chunk / groups;
    for (; block < end; block += block_bytes)
        for (int g = 0; g < groups; g += per_chunk) {
            int64_t fetch = STREAM_AHEAD + g / per_chunk * chunk_bytes;
            if (fetch < strip_end - block) prefetch_range(block, fetch, chunk_bytes);
            UNROLLED_FOR (int i = 0; i < per_chunk; i++) {
                integer_group(f, block, g + i, i * f.group / 4, x, scales, lone, tokens, totals);
                x += tokens * f.group, scales += tokens;
            }
        }
}

INLINE void multiply_integers(level_format f, const strip *work) {
    vfloat(*totals)[PANEL_VECTORS] = (void *)work->totals;
    prefetch_range(work->weights, 0, MIN(STREAM_AHEAD, work->panels * work->panel_bytes));
    for (int64_t p = 0; p < work->panels; p++, totals += work->rounded.tokens) {
        const uint8_t *panel = work->weights + p * work->panel_bytes;
        if (work->rounded.tokens > 1) {
            integer_panel(f, work, panel, false, totals);
            continue;
        }
        vfloat in_registers[1][PANEL_VECTORS] = {0};
        integer_panel(f, work, panel, true, in_registers);
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            totals[0][v] = in_registers[0][v];
    }
}

#define X(name, ...) LAYOUT_FUNCTIONS(name, integers, ((level_format){__VA_ARGS__}))
LEVEL_FORMATS(X)
#undef X

#define INTEGER_LAYOUT(name, bits, size, zero, offset, nested, codebook)                                     \
    [LAYOUT_##name] = {.panel_rows = PANEL_ROWS,                                                             \
                       .block_columns = BLOCK_COLUMNS(size, nested),                                         \
                       .block_bytes = PANEL_VECTORS * PART_BYTES(bits, size, offset, nested),                \
                       .group = size,                                                                        \
                       .group_bytes = size,                                                                  \
                       .pack = pack_##name,                                                                  \
                       .round = round_##name,                                                                \
                       .multiply = multiply_##name},
