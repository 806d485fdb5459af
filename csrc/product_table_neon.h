// One-bit and ternary products on NEON, by table look-up.
//
// A nibble holds the weights of a run: four one-bit weights, or two ternary ones. For each run a token has a
// table of its 16 possible weighted sums, rounded to bytes. A step is two runs of eight rows: `tbl` looks
// their 16 nibbles up in the two tables, and `sadalp` adds each row's two bytes to its 16-bit sum. That is
// two instructions for 64 one-bit weights, which would take four `sdot`s and far more unpacking.
//
// A block is one group of 64 rows: their scales, then the nibbles of each pair of steps, in a vector for each
// eight rows. The even step of a pair has the low nibbles.

enum {
    GROUP = 128,
    ROW_VECTORS = 8,
    BLOCK_ROWS = 8 * ROW_VECTORS,
    SCALES_BYTES = 2 * BLOCK_ROWS,
    PAIR_BYTES = ROW_VECTORS * VECTOR_BYTES, // the nibbles of two steps
    STEP_TABLE_BYTES = 2 * 16,
    MAX_TABLE_STEPS = 32,
    TABLE_TOKENS = 2, // of the register tile
    // Below this many tokens, unpacking for each costs less than unpacking into memory for all.
    MIN_SHARING_TOKENS = 3,
};

// Every function here takes the weights' width, `bits`, which is 1 or 2.
#define TABLE_STEPS(bits) (GROUP * (bits) / 8)
#define TABLE_BLOCK_BYTES(bits) (SCALES_BYTES + TABLE_STEPS(bits) / 2 * PAIR_BYTES)

// A rounded group is the tables of the fine parts, step by step, and then this.
typedef struct {
    int8_t tables[MAX_COARSE_STEPS][STEP_TABLE_BYTES];
    _Alignas(VECTOR_BYTES) uint8_t steps[MAX_COARSE_STEPS];
} coarse_tables;

// A ternary step has half the inputs of a one-bit step, so it takes one more to round as finely.
INLINE int coarse_steps(int bits) { return bits == 1 ? 2 : 3; }

#define GROUP_TABLE_BYTES(bits) (TABLE_STEPS(bits) * STEP_TABLE_BYTES + (int)sizeof(coarse_tables))

// Packing

// The byte of a pair of steps for one of their two runs, for four rows. `levels` starts at that pair.
INLINE vint pair_byte(int bits, const vint *levels, int run) {
    if (bits == 2) {
        // A lane has the four levels of a step, a byte each.
        vuint even = (vuint)levels[0] >> 16 * run;
        vuint odd = (vuint)levels[1] >> 16 * run;
        return (vint)(((even | even >> 6) & 0x0f) | ((odd | odd >> 6) & 0x0f) << 4);
    }
    // A lane has the four levels of a run, each 0 or 2. The product gathers one bit of each in its top byte.
    vuint both = (vuint)levels[run] >> 1 | (vuint)levels[2 + run] << 3;
    return (vint)(both * 0x01020408 >> 24);
}

INLINE enum prism_status pack_nibbles(int bits, const source_rows *source, uint8_t *panel) {
    lane_span span;
    for (int64_t column = 0; column < source->columns; column += SPAN)
        for (int row = 0; row < BLOCK_ROWS; row += LANES) {
            enum prism_status status = read_lane_span(source, row, column, GROUP, &span);
            if (status != PRISM_OK) return status;
            for (int g = 0; g < MIN(SPAN, source->columns - column) / GROUP; g++) {
                uint8_t *block = panel + (column / GROUP + g) * TABLE_BLOCK_BYTES(bits);
                memcpy(block + 2 * row, span.scale[g], sizeof span.scale[g]);
                for (int pair = 0; pair < TABLE_STEPS(bits) / 2; pair++) {
                    const vint *levels = &span.levels[g * GROUP / 4 + pair * 4 / bits];
                    vint both_runs = pair_byte(bits, levels, 0) | pair_byte(bits, levels, 1) << 8;
                    // Sums with a weight of +2, whose level has both bits set, would not fit the tables.
                    bool has_two = bits == 2 && vmaxvq_s32(both_runs & both_runs >> 1 & 0x5555) != 0;
                    if (has_two) return PRISM_NEXT_VARIANT;
                    int16x4_t rows = vmovn_s32(both_runs);
                    memcpy(block + SCALES_BYTES + pair * PAIR_BYTES + 2 * row, &rows, sizeof rows);
                }
            }
        }
    return PRISM_OK;
}

// Rounding

// What the input at some place of a run is multiplied by, in the first or the second eight entries.
INLINE vushort entry_weights(int bits, int place, int half) {
    vushort entries = (vushort){0, 1, 2, 3, 4, 5, 6, 7} + (uint16_t)(8 * half);
    vushort levels = bits == 1 ? (entries >> place & 1) * 2 : entries >> 2 * place & 3;
    return levels - 1;
}

// Writes the tables of the runs in four inputs, which have eight bits of fraction. The sums are unsigned so
// that those for a level of 3, which no weight looks up, may wrap.
INLINE void write_run_tables(int bits, vint inputs, int8_t *tables) {
    const int run = 4 / bits;
    vushort values = (vushort)inputs; // the even lanes are the low halves of the inputs
    UNROLLED_FOR (int r = 0; r < bits; r++) {
        vushort halves[2] = {0};
        UNROLLED_FOR (int half = 0; half < 2; half++)
            UNROLLED_FOR (int place = 0; place < run; place++)
                halves[half] += entry_weights(bits, place, half) * values[2 * (r * run + place)];
        int8x8_t first = vrshrn_n_s16((int16x8_t)halves[0], 8);
        vst1q_s8(tables + 16 * r, vrshrn_high_n_s16(first, (int16x8_t)halves[1], 8));
    }
}

INLINE void round_nibbles(int bits, const float *row, const rounded_input *out, int64_t token,
                          int64_t first_group, int64_t end_group) {
    // With a limit that four divides, inputs of equal magnitude round to themselves.
    const split_format format = {
        .group = GROUP, .step = 8 / bits, .run = 4 / bits, .limit = 124, .coarse_steps = coarse_steps(bits)};
    for (int64_t g = first_group; g < end_group; g++) {
        int64_t index = g * out->tokens + token;
        int8_t *tables = (int8_t *)out->groups + index * GROUP_TABLE_BYTES(bits);
        coarse_tables *coarse = (coarse_tables *)(tables + TABLE_STEPS(bits) * STEP_TABLE_BYTES);
        split_group split;
        split_outliers(format, row + g * GROUP, &split);
        out->scales[index].scale = split.scale;
        for (int i = 0; i < GROUP; i += 4)
            write_run_tables(bits, nearest_int(load(split.fine + i) * 256), tables + 4 * bits * i);
        for (int n = 0; n < coarse_steps(bits); n++) {
            coarse->steps[n] = split.steps[n];
            for (int i = 0; i < format.step; i += 4)
                write_run_tables(bits, load_int(split.coarse[n] + i) * 256, coarse->tables[n] + 4 * bits * i);
        }
    }
}

// Multiplying

// No sum overflows: with its coarse steps, a group's is at most (2 · 3 · 16 · 96 + 64 · 124) in magnitude.
typedef int16x8_t block_sums[ROW_VECTORS];
typedef uint8x16_t step_indices[ROW_VECTORS];
typedef vfloat block_floats[BLOCK_ROWS / LANES];

// An index is a nibble, plus 16 in the bytes of a step's second run.
INLINE uint8x16_t second_run_bits(void) { return (uint8x16_t)vdupq_n_u16(0x1000); }

// Both of these are one instruction, which compilers would expand into two.
INLINE uint8x16_t low_indices(uint8x16_t nibbles) {
    __asm__("bif %0.16b, %1.16b, %2.16b" : "+w"(nibbles) : "w"(second_run_bits()), "w"(vdupq_n_u8(0x0f)));
    return nibbles;
}

// Of the `earlier` indices it keeps only the bit for the second run.
INLINE uint8x16_t high_indices(uint8x16_t nibbles, uint8x16_t earlier) {
    __asm__("sri %0.16b, %1.16b, #4" : "+w"(earlier) : "w"(nibbles));
    return earlier;
}

// Four vectors in one instruction take less of the core's front end than two pairs.
INLINE void load_vectors(const void *from, step_indices vectors) {
    UNROLLED_FOR (int first = 0; first < ROW_VECTORS; first += 4) {
        uint8x16x4_t four = vld1q_u8_x4((const uint8_t *)from + first * VECTOR_BYTES);
        vectors[first] = four.val[0];
        vectors[first + 1] = four.val[1];
        vectors[first + 2] = four.val[2];
        vectors[first + 3] = four.val[3];
    }
}

INLINE int16x8_t add_entries(int16x8_t sums, int8x16x2_t tables, uint8x16_t indices) {
    return vpadalq_s8(sums, vqtbl2q_s8(tables, indices));
}

// Adds the entries of coarse step n. The first starts the sums, and the last gives them their weight.
INLINE int16x8_t add_coarse_entries(int bits, int16x8_t sums, const coarse_tables *coarse, int n,
                                    uint8x16_t indices) {
    int8x16x2_t tables = vld1q_s8_x2(coarse->tables[n]);
    sums = n == 0 ? vpaddlq_s8(vqtbl2q_s8(tables, indices)) : add_entries(sums, tables, indices);
    return n == coarse_steps(bits) - 1 ? vshlq_n_s16(sums, COARSE_SHIFT) : sums;
}

INLINE const coarse_tables *coarse_tables_of(int bits, const int8_t *tables) {
    return (const coarse_tables *)(tables + TABLE_STEPS(bits) * STEP_TABLE_BYTES);
}

// Adds the sums of eight rows to their totals.
INLINE void add_sums(int16x8_t sums, const vfloat row_scales[2], float token_scale, vfloat totals[2]) {
    totals[0] = fused(to_float(vmovl_s16(vget_low_s16(sums))), row_scales[0] * token_scale, totals[0]);
    totals[1] = fused(to_float(vmovl_high_s16(sums)), row_scales[1] * token_scale, totals[1]);
}

// Multiplies a block by one token, unpacking as it goes.
INLINE void multiply_packed(int bits, const uint8_t *block, const int8_t *tables, float scale,
                            block_floats totals) {
    const uint8_t *nibbles = block + SCALES_BYTES;
    const coarse_tables *coarse = coarse_tables_of(bits, tables);
    prefetch_lines(block, STREAM_AHEAD, SCALES_BYTES);
    block_sums sums = {0};
    UNROLLED_FOR (int n = 0; n < coarse_steps(bits); n++) {
        const uint8_t *pair = nibbles + coarse->steps[n] / 2 * PAIR_BYTES;
        int8x16_t shift = vdupq_n_s8(coarse->steps[n] % 2 * -4);
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
            uint8x16_t indices = low_indices(vshlq_u8(vld1q_u8(pair + v * VECTOR_BYTES), shift));
            sums[v] = add_coarse_entries(bits, sums[v], coarse, n, indices);
        }
    }
    uint8x16_t high[4] = {second_run_bits(), second_run_bits(), second_run_bits(), second_run_bits()};
    _Pragma("GCC unroll 2") for (int pair = 0; pair < TABLE_STEPS(bits) / 2; pair++) {
        prefetch_lines(nibbles, STREAM_AHEAD + pair * PAIR_BYTES, PAIR_BYTES);
        step_indices packed;
        load_vectors(nibbles + pair * PAIR_BYTES, packed);
        int8x16x2_t even_tables = vld1q_s8_x2(tables + 2 * pair * STEP_TABLE_BYTES);
        int8x16x2_t odd_tables = vld1q_s8_x2(tables + (2 * pair + 1) * STEP_TABLE_BYTES);
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
            high[v % 4] = high_indices(packed[v], high[v % 4]);
            sums[v] = add_entries(sums[v], odd_tables, high[v % 4]);
            sums[v] = add_entries(sums[v], even_tables, low_indices(packed[v]));
        }
    }
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
        vfloat row_scales[2] = {load_half(block + 16 * v), load_half(block + 16 * v + 8)};
        add_sums(sums[v], row_scales, scale, totals + 2 * v);
    }
}

// A block, unpacked once for all tokens.
typedef struct {
    step_indices steps[MAX_TABLE_STEPS];
    block_floats scales;
} unpacked_block;

INLINE void unpack_block(int bits, const uint8_t *block, unpacked_block *restrict out) {
    prefetch_range(block, STREAM_AHEAD, TABLE_BLOCK_BYTES(bits));
    for (int pair = 0; pair < TABLE_STEPS(bits) / 2; pair++)
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
            uint8x16_t packed = vld1q_u8(block + SCALES_BYTES + pair * PAIR_BYTES + v * VECTOR_BYTES);
            out->steps[2 * pair + 1][v] = high_indices(packed, second_run_bits());
            out->steps[2 * pair][v] = low_indices(packed);
        }
    for (int i = 0; i < BLOCK_ROWS / LANES; i++)
        out->scales[i] = load_half(block + 2 * LANES * i);
}

INLINE void multiply_unpacked(int bits, const unpacked_block *w, const int8_t *tables,
                              const group_scale *scales, block_floats *restrict totals) {
    block_sums sums[TABLE_TOKENS] = {0};
    UNROLLED_FOR (int t = 0; t < TABLE_TOKENS; t++) {
        const coarse_tables *coarse = coarse_tables_of(bits, tables + t * GROUP_TABLE_BYTES(bits));
        UNROLLED_FOR (int n = 0; n < coarse_steps(bits); n++)
            UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
                sums[t][v] = add_coarse_entries(bits, sums[t][v], coarse, n, w->steps[coarse->steps[n]][v]);
    }
    _Pragma("GCC unroll 2") for (int s = 0; s < TABLE_STEPS(bits); s++) {
        step_indices indices;
        load_vectors(w->steps[s], indices);
        UNROLLED_FOR (int t = 0; t < TABLE_TOKENS; t++) {
            int8x16x2_t step_tables =
                vld1q_s8_x2(tables + t * GROUP_TABLE_BYTES(bits) + s * STEP_TABLE_BYTES);
            UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
                sums[t][v] = add_entries(sums[t][v], step_tables, indices[v]);
        }
    }
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
        UNROLLED_FOR (int t = 0; t < TABLE_TOKENS; t++)
            add_sums(sums[t][v], w->scales + 2 * v, scales[t].scale, totals[t] + 2 * v);
}

INLINE void multiply_block(int bits, const uint8_t *block, const int8_t *tables, const group_scale *scales,
                           int64_t tokens, block_floats *totals) {
    int64_t t = 0;
    if (tokens >= MIN_SHARING_TOKENS) {
        unpacked_block w;
        unpack_block(bits, block, &w);
        for (; t + TABLE_TOKENS <= tokens; t += TABLE_TOKENS)
            multiply_unpacked(bits, &w, tables + t * GROUP_TABLE_BYTES(bits), scales + t, totals + t);
    }
    for (; t < tokens; t++)
        multiply_packed(bits, block, tables + t * GROUP_TABLE_BYTES(bits), scales[t].scale, totals[t]);
}

INLINE void multiply_nibbles(int bits, const strip *work) {
    const int64_t tokens = work->rounded.tokens;
    const int64_t groups = work->columns / GROUP;
    const int64_t strip_bytes = work->panels * work->panel_bytes;
    prefetch_range(work->weights, 0, MIN(STREAM_AHEAD, strip_bytes));
    for (int64_t p = 0; p < work->panels; p++)
        for (int64_t g = 0; g < groups; g++) {
            int64_t at = p * work->panel_bytes + g * TABLE_BLOCK_BYTES(bits);
            const int8_t *tables = (int8_t *)work->rounded.groups + g * tokens * GROUP_TABLE_BYTES(bits);
            multiply_block(bits, work->weights + at, tables, work->rounded.scales + g * tokens, tokens,
                           (block_floats *)work->totals + p * tokens);
        }
}

LAYOUT_FUNCTIONS(BINARY_TABLES, nibbles, 1)
LAYOUT_FUNCTIONS(TERNARY_TABLES, nibbles, 2)

#define NIBBLE_LAYOUT(name, bits)                                                                            \
    [LAYOUT_##name] = {.panel_rows = BLOCK_ROWS,                                                             \
                       .block_columns = GROUP,                                                               \
                       .block_bytes = TABLE_BLOCK_BYTES(bits),                                               \
                       .group = GROUP,                                                                       \
                       .group_bytes = GROUP_TABLE_BYTES(bits),                                               \
                       .pack = pack_##name,                                                                  \
                       .round = round_##name,                                                                \
                       .multiply = multiply_##name}
