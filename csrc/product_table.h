// Low-bit products by table look-up, on AVX-512 VBMI.
//
// A run of a few inputs has only a few possible weighted sums. They are computed once for each token and rounded to
// bytes, and the weights become indices into that table. One vpermb then looks up four runs for each of 16 rows, and
// one vpdpbusd applies the signs and adds them. Ternary runs are triples: 27 sums, 14 up to sign.
//
// A group has 4 · steps runs. Run j takes inputs j, j + 4 · steps, and so on, which lets whole vectors be combined
// when weights are packed and when tables are scaled. Inputs past the group's end count as zero.

typedef struct {
    int run, steps, group;
} table_format;

#ifndef TABLE_VECTORS
#define TABLE_VECTORS 3
#define TABLE_TOKENS 6
#define SET_PANELS 2
#define SET_GROUPS 2
#define TABLE_CACHE_BYTES (384 << 10)
#endif
enum { MOST_TABLE_STEPS = 11, ENTRIES = 16 };

// A block is a group of 16 rows: two steps of indices in each vector (an odd last step in half of one), then for
// triples a sign bit for each index, then the rows' scales.
#define TABLE_BLOCK_BYTES(run, steps) ((steps)*VECTOR_BYTES / 2 + ((run) == 3) * (steps)*8 + 2 * LANES)

INLINE bool has_signs(table_format f) { return f.run == 3; }
INLINE int table_block_bytes(table_format f) { return TABLE_BLOCK_BYTES(f.run, f.steps); }
INLINE int signs_at(table_format f, int step) { return f.steps * VECTOR_BYTES / 2 + 8 * step; }
INLINE int table_scales_at(table_format f) { return table_block_bytes(f) - 2 * LANES; }

// The weight that a table's entry gives to one input of its run.
INLINE int entry_weight(table_format f, int entry, int input) {
    if (f.run == 4) return 2 * (entry >> input & 1) - 1;
    if (f.run == 2) return (entry >> 2 * input & 3) - 1;
    int digits = MIN(entry, 13) + 13;
    return (input == 0 ? digits : input == 1 ? digits / 3 : digits / 9) % 3 - 1;
}

// The inverse of entry_weight, for four runs of each row. A negative result stands for an entry with its sign turned.
INLINE vint entries_of(table_format f, const vint *levels, int step) {
    vint digits = {0};
    UNROLLED_FOR (int input = f.run - 1; input >= 0; input--) {
        int word = input * f.steps + step;
        vint level = word < f.group / 4 ? levels[word] : splat_int(0x01010101);
        digits = f.run == 4 ? digits * 2 + (level >> 1) : digits * (f.run == 3 ? 3 : 4) + level;
    }
    return has_signs(f) ? (vint)_mm512_sub_epi8((__m512i)digits, _mm512_set1_epi8(13)) : digits;
}

INLINE bool is_ternary(const vint *levels, int words) {
    vint threes = {0};
    UNROLLED_FOR (int i = 0; i < words; i++) threes |= levels[i] & levels[i] >> 1;
    return _mm512_test_epi8_mask((__m512i)threes, _mm512_set1_epi8(1)) == 0;
}

INLINE void pack_table_block(table_format f, const vint *levels, const uint16_t *scales, uint8_t *block) {
    vint even = {0};
    UNROLLED_FOR (int s = 0; s < f.steps; s++) {
        __m512i entries = (__m512i)entries_of(f, levels, s);
        uint64_t signs = _mm512_movepi8_mask(entries);
        if (has_signs(f)) memcpy(block + signs_at(f, s), &signs, sizeof signs);
        vuint indices = (vuint)_mm512_abs_epi8(entries);
        if (s % 2) store_int(block + s / 2 * VECTOR_BYTES, even | (vint)(indices << 4));
        even = (vint)indices;
    }
    if (f.steps % 2) {
        vint folded = even | (vint)((vuint)swap_lanes(even, LANES / 2) << 4);
        memcpy(block + f.steps / 2 * VECTOR_BYTES, &folded, VECTOR_BYTES / 2);
    }
    memcpy(block + table_scales_at(f), scales, 2 * LANES);
}

INLINE enum prism_status pack_tables(table_format f, const source_rows *source, uint8_t *panel) {
    lane_span span;
    for (int64_t column = 0; column < source->columns; column += SPAN)
        for (int v = 0; v < TABLE_VECTORS; v++) {
            enum prism_status status = read_lane_span(source, v * LANES, column, f.group, &span);
            if (status != PRISM_OK) return status;
            for (int g = 0; g < MIN(SPAN, source->columns - column) / f.group; g++) {
                const vint *levels = &span.levels[g * f.group / 4];
                if (has_signs(f) && !is_ternary(levels, f.group / 4)) return PRISM_NEXT_VARIANT;
                int64_t block = (column / f.group + g) * TABLE_VECTORS + v;
                pack_table_block(f, levels, span.scale[g], panel + block * table_block_bytes(f));
            }
        }
    return PRISM_OK;
}

// The largest magnitude of any entry of a group's tables.
INLINE float largest_entry(table_format f, const float *x) {
    int runs = 4 * f.steps;
    vint top = {0};
    UNROLLED_FOR (int first = 0; first < runs; first += LANES) {
        vfloat sum = {0};
        UNROLLED_FOR (int input = 0; input < f.run; input++) {
            int start = input * runs + first, count = MIN(MIN(runs - first, f.group - start), LANES);
            if (count > 0) sum += (vfloat)magnitude(_mm512_maskz_loadu_ps((1u << count) - 1, x + start));
        }
        top = larger(top, magnitude(sum));
    }
    return ((vfloat)largest_lane(top))[0] * (f.run == 2 ? 2 : 1);
}

// One input's weights for the even or the odd entries, repeated for the four runs of a step.
INLINE vushort entry_weights(table_format f, int input, int odd) {
    vushort weights = {0};
    UNROLLED_FOR (int i = 0; i < 2 * LANES; i++) weights[i] = (uint16_t)entry_weight(f, 2 * i % ENTRIES + odd, input);
    return weights;
}

// Sums are taken with eight bits of fraction in 16-bit lanes. Their high bytes, plus 128, are the entries.
INLINE float build_tables(table_format f, const float *x, uint8_t *tables) {
    float largest = largest_entry(f, x), factor = rounding_factor(largest, 127 * 256);
    int16_t fixed[128];
    UNROLLED_FOR (int i = 0; i < f.group; i += LANES)
        _mm256_storeu_si256((void *)(fixed + i), _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(load(x + i) * factor)));
    // Through memory, where a broadcast costs no shuffle.
    __asm__("" : "+m"(fixed));
    const __m512i own_input = (__m512i)((lane_numbers() >> 2) * 0x02020202 + 0x01000100);
    UNROLLED_FOR (int s = 0; s < f.steps; s++) {
        vushort even = (vushort)splat_int((int32_t)0x80808080), odd = even;
        UNROLLED_FOR (int input = 0; input < f.run; input++) {
            int first = 4 * (input * f.steps + s);
            if (first >= f.group) continue;
            int64_t four;
            memcpy(&four, fixed + first, sizeof four);
            vushort inputs = (vushort)_mm512_shuffle_epi8(_mm512_set1_epi64(four), own_input);
            even += inputs * entry_weights(f, input, 0), odd += inputs * entry_weights(f, input, 1);
        }
        store_int(tables + s * VECTOR_BYTES, (vint)(even >> 8 | (odd & 0xff00)));
    }
    return largest / 127;
}

INLINE void round_tables(table_format f, const float *row, const rounded_input *out, int64_t token, int64_t first_group,
                         int64_t end_group) {
    for (int64_t g = first_group; g < end_group; g++) {
        int64_t index = g * out->tokens + token;
        out->scales[index].scale = build_tables(f, row + g * f.group, out->groups + index * f.steps * VECTOR_BYTES);
    }
}

// One group of a panel, unpacked once for all tokens.
typedef struct {
    struct {
        vint index[TABLE_VECTORS], sign[TABLE_VECTORS];
    } steps[MOST_TABLE_STEPS];
    vint start[TABLE_VECTORS]; // takes the 128 out of every entry
    vfloat scale[TABLE_VECTORS];
} unpacked_group;

INLINE vint unpack_indices(table_format f, const uint8_t *block, int step) {
    const uint8_t *nibbles = block + step / 2 * VECTOR_BYTES;
    __m512i indices;
    if (f.steps % 2 && step == f.steps - 1) {
        indices = _mm512_broadcast_i64x4(_mm256_loadu_si256((const void *)nibbles));
        indices = _mm512_mask_srli_epi32(indices, 0xff00, indices, 4);
    } else {
        indices = (__m512i)((vuint)load_int(nibbles) >> step % 2 * 4);
    }
    return ((vint)indices & 0x0f0f0f0f) | 0x30201000; // each byte of a lane has its own run's table
}

INLINE void unpack_group(table_format f, const uint8_t *blocks, unpacked_group *out) {
    const __m512i plus = _mm512_set1_epi8(1), minus = _mm512_set1_epi8(-1);
    UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++) {
        const uint8_t *block = blocks + v * table_block_bytes(f);
        __m512i negated_signs = _mm512_set1_epi8(has_signs(f) ? 0 : -f.steps);
        UNROLLED_FOR (int s = 0; s < f.steps; s++) {
            out->steps[s].index[v] = unpack_indices(f, block, s);
            if (!has_signs(f)) continue;
            uint64_t negative;
            memcpy(&negative, block + signs_at(f, s), sizeof negative);
            __m512i sign = _mm512_mask_blend_epi8(negative, plus, minus);
            out->steps[s].sign[v] = (vint)sign;
            negated_signs = _mm512_sub_epi8(negated_signs, sign);
        }
        out->start[v] = dot4((vint){0}, splat_int((int32_t)0x80808080), (vint)negated_signs, 0);
        out->scale[v] = load_half(block + table_scales_at(f));
    }
}

typedef vfloat token_totals[TABLE_VECTORS];

INLINE void table_tile(table_format f, const unpacked_group *w, const vint *tables, const group_scale *scales,
                       int tokens, token_totals *totals) {
    vint sum[TABLE_TOKENS][TABLE_VECTORS];
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++) sum[t][v] = w->start[v];
    _Pragma("GCC unroll 1") for (int s = 0; s < f.steps; s++) UNROLLED_FOR (int t = 0; t < tokens; t++) {
        vint table = tables[t * f.steps + s];
        __asm__("" : "+v"(table)); // one load, not one for each vector
        UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++) {
            vint entries = (vint)_mm512_permutexvar_epi8((__m512i)w->steps[s].index[v], (__m512i)table);
            sum[t][v] = dot4(sum[t][v], entries, has_signs(f) ? w->steps[s].sign[v] : splat_int(0x01010101), 0);
        }
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < TABLE_VECTORS; v++)
            totals[t][v] = fused(to_float(sum[t][v]), w->scale[v] * scales[t].scale, totals[t][v]);
}

INLINE void multiply_tables(table_format f, const strip *work) {
    int64_t tokens = work->rounded.tokens, groups = work->columns / f.group;
    int64_t group_bytes = TABLE_VECTORS * table_block_bytes(f);
    int64_t reach = MAX(TABLE_CACHE_BYTES / (tokens * f.steps * VECTOR_BYTES) / SET_GROUPS, 1) * SET_GROUPS;
    unpacked_group(*set)[SET_PANELS] = work->scratch;
    for (int64_t first = 0; first < groups; first += reach)
        for (int64_t panel = 0; panel < work->panels; panel += SET_PANELS)
            for (int64_t group = first; group < MIN(first + reach, groups); group += SET_GROUPS) {
                int64_t set_panels = MIN(SET_PANELS, work->panels - panel),
                        set_groups = MIN(SET_GROUPS, groups - group);
                for (int64_t p = 0; p < set_panels; p++)
                    for (int64_t g = 0; g < set_groups; g++) {
                        const uint8_t *blocks =
                            work->weights + (panel + p) * work->panel_bytes + (group + g) * group_bytes;
                        prefetch_near(blocks, STREAM_AHEAD, TABLE_VECTORS * table_block_bytes(f));
                        unpack_group(f, blocks, &set[g][p]);
                    }
                for (int64_t t = 0; t < tokens; t += TABLE_TOKENS)
                    for (int64_t g = 0; g < set_groups; g++)
                        for (int64_t p = 0; p < set_panels; p++) {
                            int64_t index = (group + g) * tokens + t;
                            const vint *tables = (const vint *)work->rounded.groups + index * f.steps;
                            token_totals *totals = (token_totals *)work->totals + (panel + p) * tokens + t;
                            UNROLLED_FOR (int n = TABLE_TOKENS; n > 0; n--)
                                if (n == MIN(tokens - t, TABLE_TOKENS))
                                    table_tile(f, &set[g][p], tables, work->rounded.scales + index, n, totals);
                        }
            }
}

// Name, then the fields of its table_format. Pairs are for two-bit weights that use the level +2.
#define TABLE_FORMATS(X) X(TRIPLES, 3, 11, 128) X(TRIPLES_64, 3, 6, 64) X(QUADS, 4, 8, 128) X(PAIRS, 2, 8, 64)

#define X(name, ...)                                                                                                   \
    static enum prism_status pack_##name(const source_rows *source, uint8_t *panel) {                                  \
        return pack_tables((table_format){__VA_ARGS__}, source, panel);                                                \
    }                                                                                                                  \
    static void round_##name(const float *row, const rounded_input *out, int64_t token, int64_t first, int64_t end) {  \
        round_tables((table_format){__VA_ARGS__}, row, out, token, first, end);                                        \
    }                                                                                                                  \
    static void multiply_##name(const strip *work) { multiply_tables((table_format){__VA_ARGS__}, work); }
TABLE_FORMATS(X)
#undef X

#define TABLE_LAYOUT(name, run, steps, size)                                                                           \
    [LAYOUT_##name] = {.panel_rows = TABLE_VECTORS * LANES,                                                            \
                       .block_columns = size,                                                                          \
                       .block_bytes = TABLE_VECTORS * TABLE_BLOCK_BYTES(run, steps),                                   \
                       .group = size,                                                                                  \
                       .group_bytes = (steps)*VECTOR_BYTES,                                                            \
                       .scratch_bytes = SET_PANELS * SET_GROUPS * sizeof(unpacked_group),                              \
                       .pack = pack_##name,                                                                            \
                       .round = round_##name,                                                                          \
                       .multiply = multiply_##name},
