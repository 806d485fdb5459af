// Products of quantised weights and inputs rounded to bytes, by the instruction set's four-byte dot product.
// integer_format.h describes the operands.

typedef vint panel_ints[PANEL_VECTORS];
typedef vfloat panel_totals[PANEL_VECTORS];

// One group of a panel. A lone token unpacks levels as it goes; several share them through `unpacked`.
typedef struct {
    const uint8_t *chunk;
    int first_step; // in the chunk, which may hold two groups
    vfloat scale[PANEL_VECTORS], offset[PANEL_VECTORS];
    panel_ints *unpacked;
} weight_group;

// Where a tile finds its levels.
enum level_source { FROM_PACKED, FROM_UNPACKED };

INLINE vint group_levels(level_format f, const weight_group *w, int step, int v) {
    return unpack_step(f, w->chunk + v * part_bytes(f), w->first_step + step);
}

// How many steps a sum can take before it must be widened.
INLINE int steps_before_widening(level_format f) {
    if (WIDE_SUMS) return MAX_STEPS;
    if (fills_byte(f)) return 1;
    int max_level = MAX((1 << f.bits) - 1, 2);
    return MIN(INT16_MAX / (2 * 127 * max_level), MAX_STEPS);
}

// Adds the products of one token's coarse parts to its sums.
INLINE void add_coarse_steps(level_format f, const weight_group *w, enum level_source source,
                             const coarse_bytes *coarse, panel_ints sums) {
    panel_ints coarse_sums = {0};
    UNROLLED_FOR (int n = 0; n < COARSE_STEPS; n++) {
        vint inputs = load_inputs((const uint8_t *)coarse, n);
        unsigned step = coarse->steps[n];
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vint levels = source == FROM_UNPACKED ? w->unpacked[step][v]
                                                  : unpack_any_step(f, w->chunk + v * part_bytes(f), step);
            coarse_sums[v] = dot4(coarse_sums[v], levels, inputs, n);
        }
    }
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
        sums[v] += (vint)((vuint)widen(coarse_sums[v]) << COARSE_SHIFT);
}

// Adds the products of a few tokens' bytes to their sums.
INLINE void add_steps(level_format f, const weight_group *w, enum level_source source, const uint8_t *x,
                      int tokens, panel_ints *sums) {
    int steps = f.group / 4;
    panel_ints *unpacked = w->unpacked;
    // Levels that don't fit in registers beside the sums are hidden behind a pointer, or the compiler would
    // keep them there and spill the sums.
    if (source == FROM_UNPACKED && steps * PANEL_VECTORS > SPARE_REGISTERS)
        __asm__ volatile("" : "+r"(unpacked) : "m"(*(panel_ints(*)[MAX_STEPS])unpacked));
    panel_ints narrow_sums[TILE_TOKENS] = {0};
    UNROLLED_FOR (int s = 0; s < steps; s++) {
        bool must_widen = !WIDE_SUMS && ((s + 1) % steps_before_widening(f) == 0 || s + 1 == steps);
        panel_ints levels;
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            levels[v] = source == FROM_UNPACKED ? unpacked[s][v] : group_levels(f, w, s, v);
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vint inputs = load_inputs(x + t * ROUNDED_BYTES(f.group), s);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
                vint *sum = WIDE_SUMS ? &sums[t][v] : &narrow_sums[t][v];
                *sum =
                    fills_byte(f) ? dot4_full(*sum, levels[v], inputs, s) : dot4(*sum, levels[v], inputs, s);
                if (!must_widen) continue;
                sums[t][v] += widen(narrow_sums[t][v]);
                narrow_sums[t][v] = (vint){0};
            }
        }
#ifdef KEEP_IN_STEP
        if (tokens == TILE_TOKENS) KEEP_IN_STEP(sums);
#endif
    }
}

// add_steps_by_field needs unsigned levels, wide sums, and registers for a group's packed vectors.
INLINE bool sums_by_field(level_format f) {
    bool suits_cpu = !SIGNED_LEVELS && WIDE_SUMS && SPARE_REGISTERS > 0;
    return suits_cpu && f.bits <= 2 && f.group >= 32;
}

// Like add_steps, for a lone token and levels so narrow that unpacking would be most of the work. Levels
// are masked but not shifted down: each field of a byte has sums of its own, which are shifted once.
INLINE void add_steps_by_field(level_format f, const weight_group *w, const uint8_t *x, panel_ints sums) {
    const int fields = 8 / f.bits;
    UNROLLED_FOR (int field = 0; field < fields; field++) {
        int position = MAX(field * f.bits, low_position(f));
        panel_ints field_sums = {0};
        UNROLLED_FOR (int s = field; s < f.group / 4; s += fields) {
            vint inputs = load_inputs(x, s);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
                vint levels = unpack_plane(w->chunk + v * part_bytes(f), s, position, f.bits);
                field_sums[v] = dot4(field_sums[v], levels, inputs, s);
            }
        }
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            sums[v] += field_sums[v] >> (position - low_position(f));
    }
}

// Multiplies a group by as many tokens as have their sums in registers.
INLINE void integer_tile(level_format f, const weight_group *w, enum level_source source, const uint8_t *x,
                         const group_scale *scales, int tokens, panel_totals *restrict totals) {
    panel_ints sums[TILE_TOKENS];
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            sums[t][v] = splat_int(f.offset ? 0 : scales[t].start);
        const uint8_t *after_bytes = x + t * ROUNDED_BYTES(f.group) + f.group;
        if (SPLITS_OUTLIERS(f.group))
            add_coarse_steps(f, w, source, (const coarse_bytes *)after_bytes, sums[t]);
    }
    if (source == FROM_PACKED && sums_by_field(f)) {
        add_steps_by_field(f, w, x, sums[0]);
    } else {
        add_steps(f, w, source, x, tokens, sums);
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vfloat total = fused(to_float(sums[t][v]), w->scale[v] * scales[t].scale, totals[t][v]);
            totals[t][v] = f.offset ? fused(w->offset[v], splat(scales[t].sum), total) : total;
        }
}

// Multiplies a group, given by its number in the block and its place in its chunk, by every token.
INLINE void integer_group(level_format f, const uint8_t *block, int group, int first_step,
                          enum level_source source, rounded_input x, panel_totals *totals) {
    panel_ints unpacked[MAX_STEPS];
    weight_group w = {
        .chunk = block + header_bytes(f) + group * f.group / 32 * f.bits * VECTOR_BYTES,
        .first_step = first_step,
        .unpacked = unpacked,
    };
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
        w.scale[v] = group_factors(f, block + v * part_bytes(f), SCALES, group);
        if (f.offset) w.offset[v] = group_factors(f, block + v * part_bytes(f), OFFSETS, group);
    }
    if (source == FROM_PACKED) {
        integer_tile(f, &w, source, x.groups, x.scales, 1, totals);
        return;
    }
    UNROLLED_FOR (int s = 0; s < f.group / 4; s++)
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            unpacked[s][v] = group_levels(f, &w, s, v);
    int64_t t = 0;
    for (; t + TILE_TOKENS <= x.tokens; t += TILE_TOKENS)
        integer_tile(f, &w, source, x.groups + t * ROUNDED_BYTES(f.group), x.scales + t, TILE_TOKENS,
                     totals + t);
    for (; t < x.tokens; t++)
        integer_tile(f, &w, source, x.groups + t * ROUNDED_BYTES(f.group), x.scales + t, 1, totals + t);
}

INLINE void integer_panel(level_format f, const strip *work, const uint8_t *panel, enum level_source source,
                          panel_totals *totals) {
    const uint8_t *strip_end = work->weights + work->panels * work->panel_bytes;
    const int groups = block_columns(f) / f.group;
    const int block_bytes = PANEL_VECTORS * part_bytes(f);
    // The unrolled loop takes whole chunks, so that the place of every step in its chunk is a constant.
    const int unrolled_groups = MAX(32 / f.group, 1);
    const int fetch_bytes = block_bytes * unrolled_groups / groups;
    rounded_input x = work->rounded;
    if (source == FROM_PACKED) x.tokens = 1; // as it is already, but now the compiler knows
    const uint8_t *panel_end = panel + work->panel_bytes;
    for (const uint8_t *block = panel; block < panel_end; block += block_bytes)
        for (int g = 0; g < groups; g += unrolled_groups) {
            int64_t fetch = SHORT_STREAM_AHEAD + g / unrolled_groups * fetch_bytes;
            if (fetch < strip_end - block) prefetch_range(block, fetch, fetch_bytes);
            UNROLLED_FOR (int i = 0; i < unrolled_groups; i++) {
                integer_group(f, block, g + i, i * f.group / 4, source, x, totals);
                x.groups += x.tokens * ROUNDED_BYTES(f.group);
                x.scales += x.tokens;
            }
        }
}

INLINE void multiply_integers(level_format f, const strip *work) {
    prefetch_range(work->weights, 0, MIN(SHORT_STREAM_AHEAD, work->panels * work->panel_bytes));
    for (int64_t p = 0; p < work->panels; p++) {
        const uint8_t *panel = work->weights + p * work->panel_bytes;
        panel_totals *totals = (panel_totals *)work->totals + p * work->rounded.tokens;
        if (work->rounded.tokens > 1) {
            integer_panel(f, work, panel, FROM_UNPACKED, totals);
            continue;
        }
        panel_totals in_registers;
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            in_registers[v] = totals[0][v];
        integer_panel(f, work, panel, FROM_PACKED, &in_registers);
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            totals[0][v] = in_registers[v];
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
                       .group_bytes = ROUNDED_BYTES(size),                                                   \
                       .resumes = BLOCK_COLUMNS(size, nested) == size,                                       \
                       .pack = pack_##name,                                                                  \
                       .round = round_##name,                                                                \
                       .multiply = multiply_##name},
