// Two-bit products by `usmmla`, which multiplies eight levels of two rows by eight inputs of two tokens:
// twice the work of an `sdot`.
//
// Inputs are rounded as in integer_format.h, and the results have the same bits as product_integer.h gives.
// Weights are packed as there too, but with the two vectors of each chunk interleaved. Each then has two
// rows, and a field of its bytes has two steps, four apart: a double step.

enum {
    GROUP = 128,
    CHUNKS = GROUP / 32,
    FIELDS = 4, // of a byte
    DOUBLE_STEPS = CHUNKS * FIELDS,
    ROW_PAIRS = PANEL_ROWS / 2,
    TWO_BIT_PART_BYTES = PART_BYTES(2, GROUP, false, false),
    BLOCK_BYTES = PANEL_VECTORS * TWO_BIT_PART_BYTES,
    TILE_PAIRS = 3, // of tokens
    // Fewer tokens than this do not repay unpacking the weights into memory.
    MIN_TILE_TOKENS = 8,
};

#define TWO_BIT_FORMAT level_formats[LAYOUT_TWO_BIT]

typedef vfloat panel_totals[PANEL_VECTORS];

// A group of inputs on its way to one of the two forms below.
typedef struct {
    int8_t fine[GROUP];
    coarse_bytes coarse;
    int32_t start; // takes the weights' zero out of a sum
} rounded_group;

// Sums start from the bits of one of these floats, whose last places are 1 and 1/4. A sum then is a float
// already, and a subtraction, which more of a core's pipes can do, takes the place of a conversion.
#define WHOLES_BIAS 0x1.8p23f
#define QUARTERS_BIAS 0x1.8p21f

INLINE int32_t bits_of(float value) { return load_word(&value); }

// The lanes of `sums` are the first row times each half of `inputs`, then the second row times each. Volatile
// keeps the products in order; clang would otherwise spill the sums.
INLINE vint multiply_pairs(vint sums, vint levels, vint inputs) {
    __asm__ volatile("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(levels), "w"(inputs));
    return sums;
}

// Where a block has a chunk of the rows 2 · pair and 2 · pair + 1.
INLINE int pair_at(int chunk, int pair) {
    int part = pair / 2 * TWO_BIT_PART_BYTES;
    return part + header_bytes(TWO_BIT_FORMAT) + (2 * chunk + pair % 2) * VECTOR_BYTES;
}

// The first input of one half of a double step.
INLINE int first_input(int double_step, int half) {
    return double_step / FIELDS * 32 + half * 16 + double_step % FIELDS * 4;
}

static enum prism_status pack_row_pairs(const source_rows *source, uint8_t *panel) {
    enum prism_status status = pack_integers(TWO_BIT_FORMAT, source, panel);
    if (status != PRISM_OK) return status;
    for (int64_t g = 0; g < source->columns / GROUP; g++)
        for (int chunk = 0; chunk < CHUNKS; chunk++)
            for (int pair = 0; pair < ROW_PAIRS; pair += 2) {
                uint8_t *vectors = panel + g * BLOCK_BYTES + pair_at(chunk, pair);
                vint first = load_int(vectors);
                vint second = load_int(vectors + VECTOR_BYTES);
                store_int(vectors, interleave(first, second, 0));
                store_int(vectors + VECTOR_BYTES, interleave(first, second, 1));
            }
    return PRISM_OK;
}

// A few tokens: the weights are multiplied almost as they are packed.
//
// A lone token leaves the instruction's second token free, so each factor can have 16 bits, as a high and a
// low byte. That is room for the coarse parts, and for saving a mask. If a byte b has the levels l0 to l3,
// and their inputs are x0 to x3, then
//
//   4 · Σ l · x  =  (b & 3) · (4 x0 - x1)  +  b · x1
//                +  (b >> 4) · (4 x2 - 16 x1)  +  (b >> 6) · (4 x3 - 16 x2)

// The factors of those four terms in each chunk: the high bytes of eight, then their low bytes.
typedef struct {
    int8_t factors[CHUNKS][FIELDS][VECTOR_BYTES];
    int32_t starts[LANES];
} wide_inputs;

static void write_wide_inputs(const rounded_group *group, wide_inputs *out) {
    store_int(out->starts, splat_int(4 * group->start + bits_of(QUARTERS_BIAS)));
    int16_t inputs[GROUP];
    for (int i = 0; i < GROUP; i++)
        inputs[i] = group->fine[i];
    for (int n = 0; n < COARSE_STEPS; n++)
        for (int i = 0; i < 4; i++)
            inputs[4 * group->coarse.steps[n] + i] += group->coarse.inputs[n][i] * (1 << COARSE_SHIFT);
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        vushort x[FIELDS]; // unsigned, so that the junk beside a NaN may wrap
        UNROLLED_FOR (int field = 0; field < FIELDS; field++)
            x[field] = (vushort)vcombine_s16(vld1_s16(inputs + first_input(chunk * FIELDS + field, 0)),
                                             vld1_s16(inputs + first_input(chunk * FIELDS + field, 1)));
        vushort factors[FIELDS] = {4 * x[0] - x[1], x[1], 4 * x[2] - 16 * x[1], 4 * x[3] - 16 * x[2]};
        UNROLLED_FOR (int term = 0; term < FIELDS; term++) {
            // The high byte is rounded, because the low one is signed.
            int16x8_t wide = (int16x8_t)factors[term];
            vst1q_s8(out->factors[chunk][term], vmovn_high_s16(vrshrn_n_s16(wide, 8), wide));
        }
    }
}

// Multiplies a block by one token or two.
INLINE void multiply_packed(const uint8_t *block, const wide_inputs *x, const group_scale *scales, int tokens,
                            panel_totals *restrict totals) {
    vint sums[2][ROW_PAIRS];
    // Cores clear a register for nothing, but gcc would copy one that is clear.
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int pair = 0; pair < ROW_PAIRS; pair++)
            __asm__ volatile("movi %0.2d, #0" : "=w"(sums[t][pair]));
    UNROLLED_FOR (int chunk = 0; chunk < CHUNKS; chunk++) {
        vint factors[2][FIELDS];
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            UNROLLED_FOR (int term = 0; term < FIELDS; term++)
                factors[t][term] = load_int(x[t].factors[chunk][term]);
        UNROLLED_FOR (int pair = 0; pair < ROW_PAIRS; pair++) {
            uint8x16_t b = vld1q_u8(block + pair_at(chunk, pair));
            uint8x16_t terms[FIELDS] = {b & 3, b, b >> 4, b >> 6};
            UNROLLED_FOR (int term = 0; term < FIELDS; term++)
                UNROLLED_FOR (int t = 0; t < tokens; t++)
                    sums[t][pair] = multiply_pairs(sums[t][pair], (vint)terms[term], factors[t][term]);
        }
    }
    const vint high_byte_shifts = {8, 0, 8, 0};
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
        vfloat row_scales = load_half(block + v * TWO_BIT_PART_BYTES);
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vint rows = vpaddq_s32(vshlq_s32(sums[t][2 * v], high_byte_shifts),
                                   vshlq_s32(sums[t][2 * v + 1], high_byte_shifts));
            vfloat sum = (vfloat)(rows + load_int(x[t].starts)) - QUARTERS_BIAS;
            totals[t][v] = fused(sum, row_scales * scales[t].scale, totals[t][v]);
        }
    }
}

// Many tokens: the weights are unpacked once, and multiplied by pairs of tokens.

// One group of two tokens. The second token of an odd last pair is junk, whose sums are dropped.
typedef struct {
    int8_t fine[DOUBLE_STEPS][2][8];
    int8_t coarse[2][COARSE_STEPS][4];
    uint32_t coarse_offsets[2][COARSE_STEPS]; // in bytes, of the steps in coarse_levels
    int32_t starts[2][2];                     // of the sums of two rows
} token_pair;

static void write_half_of_pair(const rounded_group *group, int which, token_pair *out) {
    UNROLLED_FOR (int s = 0; s < DOUBLE_STEPS; s++)
        UNROLLED_FOR (int half = 0; half < 2; half++)
            memcpy(&out->fine[s][which][4 * half], group->fine + first_input(s, half), 4);
    memcpy(out->coarse[which], group->coarse.inputs, sizeof out->coarse[which]);
    UNROLLED_FOR (int n = 0; n < COARSE_STEPS; n++)
        out->coarse_offsets[which][n] = group->coarse.steps[n] * PANEL_VECTORS * VECTOR_BYTES;
    UNROLLED_FOR (int row = 0; row < 2; row++)
        out->starts[row][which] = group->start + bits_of(WHOLES_BIAS);
}

typedef struct {
    // A coarse step serves one token, so it is an `sdot`. Its levels are shifted to its weight already.
    vint coarse_levels[GROUP / 4][PANEL_VECTORS];
    vint levels[DOUBLE_STEPS][ROW_PAIRS];
    vfloat scales[PANEL_VECTORS];
} unpacked_block;

INLINE void unpack_block(const uint8_t *block, unpacked_block *restrict out) {
    for (int chunk = 0; chunk < CHUNKS; chunk++)
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vint pairs[2] = {load_int(block + pair_at(chunk, 2 * v)),
                             load_int(block + pair_at(chunk, 2 * v + 1))};
            UNROLLED_FOR (int field = 0; field < FIELDS; field++)
                UNROLLED_FOR (int i = 0; i < 2; i++) {
                    int double_step = chunk * FIELDS + field;
                    out->levels[double_step][2 * v + i] = move_field(pairs[i], 2 * field, 0, 2);
                    vint four_rows = alternate_lanes(pairs[0], pairs[1], i);
                    out->coarse_levels[chunk * CHUNK_STEPS + i * FIELDS + field][v] =
                        move_field(four_rows, 2 * field, COARSE_SHIFT, 2);
                }
        }
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
        out->scales[v] = load_half(block + v * TWO_BIT_PART_BYTES);
}

// Takes the sums of a pair's tokens apart, and adds them and their coarse steps to their totals.
INLINE void finish_pair(const unpacked_block *w, const token_pair *x, const vint sums[ROW_PAIRS],
                        const group_scale *scales, int tokens, panel_totals *restrict totals) {
    vint coarse_inputs = load_int(x->coarse);
    vint token_sums[2][PANEL_VECTORS];
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            token_sums[t][v] = alternate_lanes(sums[2 * v], sums[2 * v + 1], t);
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int n = 0; n < COARSE_STEPS; n++) {
            const vint *levels = (const vint *)((const uint8_t *)w->coarse_levels + x->coarse_offsets[t][n]);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
                token_sums[t][v] = dot4(token_sums[t][v], levels[v], coarse_inputs, t * COARSE_STEPS + n);
        }
    // Two vectors at a time, which are stored by one instruction.
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v += 2) {
        const vfloat row_scales[2] = {w->scales[v], w->scales[v + 1]};
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vfloat updated[2];
            UNROLLED_FOR (int i = 0; i < 2; i++) {
                vfloat sum = (vfloat)token_sums[t][v + i] - WHOLES_BIAS;
                updated[i] = fused(sum, row_scales[i] * scales[t].scale, totals[t][v + i]);
            }
            totals[t][v] = updated[0];
            totals[t][v + 1] = updated[1];
        }
    }
}

INLINE void multiply_unpacked(const unpacked_block *w, const token_pair *x, const group_scale *scales,
                              int tokens, panel_totals *restrict totals) {
    const int token_pairs = CEIL_DIV(tokens, 2);
    // Hides where the levels are, or a compiler may load them once for all tiles, and spill them.
    __asm__ volatile("" : "+r"(w) : "m"(*w));
    vint sums[TILE_PAIRS][ROW_PAIRS];
    UNROLLED_FOR (int p = 0; p < token_pairs; p++)
        UNROLLED_FOR (int pair = 0; pair < ROW_PAIRS; pair++)
            sums[p][pair] = load_int(x[p].starts);
    UNROLLED_FOR (int s = 0; s < DOUBLE_STEPS; s++) {
        vint inputs[TILE_PAIRS];
        UNROLLED_FOR (int p = 0; p < token_pairs; p++)
            inputs[p] = load_int(x[p].fine[s]);
        UNROLLED_FOR (int pair = 0; pair < ROW_PAIRS; pair++) {
            vint levels = w->levels[s][pair];
            UNROLLED_FOR (int p = 0; p < token_pairs; p++)
                sums[p][pair] = multiply_pairs(sums[p][pair], levels, inputs[p]);
        }
    }
    UNROLLED_FOR (int p = 0; p < token_pairs; p++)
        finish_pair(w, x + p, sums[p], scales + 2 * p, MIN(tokens - 2 * p, 2), totals + 2 * p);
}

// Both ways together. A group has room for the wide inputs of each token, which is more than its pairs take.

INLINE void *group_inputs(const rounded_input *x, int64_t group) {
    return x->groups + group * x->tokens * sizeof(wide_inputs);
}

static void round_row_pairs(const float *row, const rounded_input *out, int64_t token, int64_t first_group,
                            int64_t end_group) {
    for (int64_t g = first_group; g < end_group; g++) {
        rounded_group group;
        int32_t sum;
        float scale =
            round_to_split_bytes(row + g * GROUP, GROUP, (uint8_t *)group.fine, &group.coarse, &sum);
        out->scales[g * out->tokens + token].scale = scale;
        group.start = -TWO_BIT_FORMAT.zero * sum;
        if (out->tokens < MIN_TILE_TOKENS) {
            wide_inputs *tokens = group_inputs(out, g);
            write_wide_inputs(&group, &tokens[token]);
        } else {
            token_pair *pairs = group_inputs(out, g);
            write_half_of_pair(&group, token % 2, &pairs[token / 2]);
        }
    }
}

INLINE void multiply_few(const uint8_t *block, const wide_inputs *x, const group_scale *scales,
                         int64_t tokens, panel_totals *totals) {
    int64_t t = 0;
    for (; t + 2 <= tokens; t += 2)
        multiply_packed(block, x + t, scales + t, 2, totals + t);
    if (t < tokens) multiply_packed(block, x + t, scales + t, 1, totals + t);
}

// Not inlined, or the masks for unpacking would stay in registers that the tile needs.
static __attribute__((noinline)) void multiply_tiles(const unpacked_block *w, const token_pair *x,
                                                     const group_scale *scales, int64_t tokens,
                                                     panel_totals *totals) {
    int64_t t = 0;
    for (; t + 2 * TILE_PAIRS <= tokens; t += 2 * TILE_PAIRS)
        multiply_unpacked(w, x + t / 2, scales + t, 2 * TILE_PAIRS, totals + t);
    for (; t + 2 <= tokens; t += 2)
        multiply_unpacked(w, x + t / 2, scales + t, 2, totals + t);
    if (t < tokens) multiply_unpacked(w, x + t / 2, scales + t, 1, totals + t);
}

// A lone token is one of a few whose totals can stay in registers.
enum token_count { LONE, FEW, MANY };

INLINE void multiply_panel(enum token_count count, const strip *work, int64_t panel, panel_totals *totals) {
    const uint8_t *block = work->weights + panel * work->panel_bytes;
    const uint8_t *panel_end = block + work->panel_bytes;
    const uint8_t *strip_end = work->weights + work->panels * work->panel_bytes;
    const int64_t tokens = count == LONE ? 1 : work->rounded.tokens;
    const wide_inputs *x = group_inputs(&work->rounded, 0);
    const group_scale *scales = work->rounded.scales;
    for (; block < panel_end; block += BLOCK_BYTES) {
        if (strip_end - block > STREAM_AHEAD) prefetch_lines(block, STREAM_AHEAD, BLOCK_BYTES);
        if (count == MANY) {
            unpacked_block w;
            unpack_block(block, &w);
            multiply_tiles(&w, (const token_pair *)x, scales, tokens, totals);
        } else {
            multiply_few(block, x, scales, tokens, totals);
        }
        x += tokens;
        scales += tokens;
    }
}

static void multiply_row_pairs(const strip *work) {
    const int64_t tokens = work->rounded.tokens;
    prefetch_range(work->weights, 0, MIN(STREAM_AHEAD, work->panels * work->panel_bytes));
    for (int64_t p = 0; p < work->panels; p++) {
        panel_totals *totals = (panel_totals *)work->totals + p * tokens;
        if (tokens >= MIN_TILE_TOKENS) {
            multiply_panel(MANY, work, p, totals);
        } else if (tokens > 1) {
            multiply_panel(FEW, work, p, totals);
        } else {
            panel_totals in_registers;
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
                in_registers[v] = totals[0][v];
            multiply_panel(LONE, work, p, &in_registers);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
                totals[0][v] = in_registers[v];
        }
    }
}

#define ROW_PAIR_LAYOUT                                                                                      \
    [LAYOUT_TWO_BIT] = {.panel_rows = PANEL_ROWS,                                                            \
                        .block_columns = GROUP,                                                              \
                        .block_bytes = BLOCK_BYTES,                                                          \
                        .group = GROUP,                                                                      \
                        .group_bytes = sizeof(wide_inputs),                                                  \
                        .resumes = true,                                                                     \
                        .pack = pack_row_pairs,                                                              \
                        .round = round_row_pairs,                                                            \
                        .multiply = multiply_row_pairs}
