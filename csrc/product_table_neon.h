// One-bit and ternary products on NEON, by table look-up.
//
// A nibble holds the weights of a run: four one-bit weights, or two ternary ones. For each run a token has a
// table of its 16 possible weighted sums, rounded to bytes. A step is two runs of eight rows: `tbl` looks
// their 16 nibbles up in the two tables, and `sadalp` adds each row's two bytes to its 16-bit sum. That is
// two instructions for 64 one-bit weights, which would take four `sdot`s and far more unpacking.
//
// A block is one group of 64 rows: their scales, then the nibbles of each pair of steps, in a vector for each
// eight rows. The even step of a pair has the low nibbles.

#include "table_steps_neon.h"

enum {
    GROUP = 128,
    BLOCK_ROWS = 8 * ROW_VECTORS,
    SCALES_BYTES = 2 * BLOCK_ROWS,
    PAIR_BYTES = ROW_VECTORS * VECTOR_BYTES, // the nibbles of two steps
    // Below this many tokens, unpacking for each costs less than unpacking into memory for all.
    MIN_SHARING_TOKENS = 6,
};

// Every function here takes the weights' width, `bits`, which is 1 or 2.
#define TABLE_STEPS(bits) (GROUP * (bits) / 8)
#define TABLE_BLOCK_BYTES(bits) (SCALES_BYTES + TABLE_STEPS(bits) / 2 * PAIR_BYTES)

// A ternary step has half the inputs of a one-bit step, so it takes one more to round as finely.
#define COARSE_TABLE_STEPS(bits) ((bits) == 1 ? 2 : 3)

// A rounded group is the tables of the coarse steps (see outliers.h), those of every step's fine parts, and
// the numbers of the coarse steps, padded to the size of a step's tables.
#define COARSE_LIST_AT(bits) ((COARSE_TABLE_STEPS(bits) + TABLE_STEPS(bits)) * STEP_TABLE_BYTES)
#define GROUP_TABLE_BYTES(bits) (COARSE_LIST_AT(bits) + STEP_TABLE_BYTES)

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

INLINE void write_group_tables(int bits, const split_group *split, int8_t *tables) {
    const int bytes_per_input = 4 * bits;
    int8_t *next = tables;
    for (int n = 0; n < COARSE_TABLE_STEPS(bits); n++)
        for (int i = 0; i < GROUP / TABLE_STEPS(bits); i += LANES) {
            write_run_tables(bits, load_int(split->coarse[n] + i) * 256, next);
            next += LANES * bytes_per_input;
        }
    for (int i = 0; i < GROUP; i += LANES)
        write_run_tables(bits, nearest_int(load(split->fine + i) * 256), next + i * bytes_per_input);
    memcpy(tables + COARSE_LIST_AT(bits), split->steps, COARSE_TABLE_STEPS(bits));
}

INLINE void round_nibbles(int bits, const float *row, const rounded_input *out, int64_t token,
                          int64_t first_group, int64_t end_group) {
    const split_format format = {
        .group = GROUP,
        .step = 8 / bits,
        .run = 4 / bits,
        .limit = 124, // which a run's length divides, so that inputs of one magnitude round to themselves
        .coarse_steps = COARSE_TABLE_STEPS(bits),
    };
    for (int64_t g = first_group; g < end_group; g++) {
        int64_t index = g * out->tokens + token;
        split_group split;
        split_outliers(format, row + g * GROUP, &split);
        write_group_tables(bits, &split, (int8_t *)out->groups + index * GROUP_TABLE_BYTES(bits));
        out->scales[index].scale = split.scale;
    }
}

// Multiplying

typedef vfloat block_floats[BLOCK_ROWS / LANES];

INLINE token_tables tables_of(int bits, const uint8_t *group_tables, int64_t token) {
    const uint8_t *own = group_tables + token * GROUP_TABLE_BYTES(bits);
    return (token_tables){.tables = (const int8_t *)own, .coarse_list = own + COARSE_LIST_AT(bits)};
}

// Adds the sums of eight rows to their totals. Under the top half of 2²³, a sum is a float already: this
// takes a core less time than widening and converting.
INLINE void add_sums(vushort sums, const vfloat row_scales[2], float token_scale, vfloat totals[2]) {
    const vushort top_half = vdupq_n_u16(0x4b00);
    const float bias = 0x1p23f + SUM_BIAS;
    totals[0] = fused((vfloat)vzip1q_u16(sums, top_half) - bias, row_scales[0] * token_scale, totals[0]);
    totals[1] = fused((vfloat)vzip2q_u16(sums, top_half) - bias, row_scales[1] * token_scale, totals[1]);
}

// The scales of eight rows.
INLINE void load_row_scales(const uint8_t *block, int vector, vfloat scales[2]) {
    float16x8_t halves = (float16x8_t)load_int(block + vector * VECTOR_BYTES);
    scales[0] = vcvt_f32_f16(vget_low_f16(halves));
    scales[1] = vcvt_high_f32_f16(halves);
}

// Multiplies a block by one token, and prefetches a block from the address `ahead`.
INLINE void multiply_packed(int bits, const uint8_t *block, uintptr_t ahead, token_tables token, float scale,
                            vfloat *restrict totals) {
    const uint8_t *nibbles = block + SCALES_BYTES;
    prefetch_lines((const void *)ahead, 0, SCALES_BYTES);
    ahead += SCALES_BYTES;
    block_sums sums;
    if (bits == 1) {
        SUM_PACKED(TABLE_STEPS(1), COARSE_TABLE_STEPS(1), nibbles, ahead, token, sums);
    } else {
        SUM_PACKED(TABLE_STEPS(2), COARSE_TABLE_STEPS(2), nibbles, ahead, token, sums);
    }
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
        vfloat row_scales[2];
        load_row_scales(block, v, row_scales);
        add_sums(sums[v], row_scales, scale, totals + 2 * v);
    }
}

// A block, unpacked once for all tokens.
typedef struct {
    uint8x16_t indices[TABLE_STEPS(2)][ROW_VECTORS];
    block_floats scales;
} unpacked_block;

INLINE void unpack_block(int bits, const uint8_t *block, unpacked_block *restrict out) {
    const uint8x16_t second_run = (uint8x16_t)vdupq_n_u16(16 << 8); // whose table is the second of two
    for (int pair = 0; pair < TABLE_STEPS(bits) / 2; pair++)
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
            uint8x16_t nibbles = vld1q_u8(block + SCALES_BYTES + pair * PAIR_BYTES + v * VECTOR_BYTES);
            out->indices[2 * pair][v] = (nibbles & 0x0f) | second_run;
            out->indices[2 * pair + 1][v] = nibbles >> 4 | second_run;
        }
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
        load_row_scales(block, v, out->scales + 2 * v);
}

// Multiplies a block by two tokens.
INLINE void multiply_unpacked(int bits, const unpacked_block *w, token_tables tokens[2],
                              const group_scale *scales, block_floats *restrict totals) {
    block_sums sums[2];
    if (bits == 1) {
        SUM_UNPACKED(TABLE_STEPS(1), COARSE_TABLE_STEPS(1), w->indices, tokens, sums);
    } else {
        SUM_UNPACKED(TABLE_STEPS(2), COARSE_TABLE_STEPS(2), w->indices, tokens, sums);
    }
    const float token_scales[2] = {scales[0].scale, scales[1].scale};
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
        const vfloat row_scales[2] = {w->scales[2 * v], w->scales[2 * v + 1]};
        UNROLLED_FOR (int t = 0; t < 2; t++)
            add_sums(sums[t][v], row_scales, token_scales[t], totals[t] + 2 * v);
    }
}

INLINE void multiply_block(int bits, const uint8_t *block, uintptr_t ahead, rounded_input x,
                           block_floats *totals) {
    int64_t t = 0;
    if (x.tokens >= MIN_SHARING_TOKENS) {
        unpacked_block w;
        unpack_block(bits, block, &w);
        prefetch_range((const void *)ahead, 0, TABLE_BLOCK_BYTES(bits));
        for (; t + 2 <= x.tokens; t += 2) {
            token_tables tokens[2] = {tables_of(bits, x.groups, t), tables_of(bits, x.groups, t + 1)};
            multiply_unpacked(bits, &w, tokens, x.scales + t, totals + t);
        }
    }
    for (; t < x.tokens; t++)
        multiply_packed(bits, block, ahead, tables_of(bits, x.groups, t), x.scales[t].scale, totals[t]);
}

INLINE void multiply_nibbles(int bits, const strip *work) {
    const uint8_t *block = work->weights;
    const uint8_t *strip_end = block + work->panels * work->panel_bytes;
    prefetch_range(block, 0, MIN(STREAM_AHEAD, strip_end - block));
    for (block_floats *totals = (block_floats *)work->totals; block < strip_end;
         totals += work->rounded.tokens) {
        const uint8_t *panel_end = block + work->panel_bytes;
        rounded_input x = work->rounded;
        for (; block < panel_end; block += TABLE_BLOCK_BYTES(bits)) {
            // What follows the strip is another thread's, so its last blocks only prefetch themselves.
            uintptr_t ahead = (uintptr_t)block + (strip_end - block > STREAM_AHEAD ? STREAM_AHEAD : 0);
            multiply_block(bits, block, ahead, x, totals);
            x.groups += x.tokens * GROUP_TABLE_BYTES(bits);
            x.scales += x.tokens;
        }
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
                       .resumes = true,                                                                      \
                       .pack = pack_##name,                                                                  \
                       .round = round_##name,                                                                \
                       .multiply = multiply_##name}
