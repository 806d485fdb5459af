// Table steps on AVX-512 VBMI. vpermb looks up four runs for each of 16 rows, each run in its own 16 entries,
// and vpdpbusd multiplies and sums the four.
//
// Ternary runs are triples, whose 27 sums are 14 entries and a sign. A group's last runs are only pairs,
// whose nine sums need no sign. Neither do one-bit runs of four, or the pairs that serve weights with the
// level +2.

#define TABLE_FORMATS(X)                                                                                     \
    X(TERNARY_TABLES, 3, 44, 11, 128)                                                                        \
    X(TERNARY_TABLES_64, 3, 24, 6, 64)                                                                       \
    X(BINARY_TABLES, 4, 32, 8, 128)                                                                          \
    X(PAIR_TABLES, 2, 32, 8, 64)

enum { INDEX_VECTORS = ROW_VECTORS, SUM_VECTORS = ROW_VECTORS, MAX_TABLE_STEPS = 11, MAX_TILE_TOKENS = 5 };
enum { ENTRIES = 16, STEP_RUNS = 4, MAX_RUN_VECTORS = 3 };

// Sums have 32 bits, so multipliers may fill their byte. That is range enough for a whole row of inputs.
enum { SCALE_PER_GROUP = 0, MAX_MULTIPLIER = 255 };

#define SIGNED_STEPS(run, runs, group) ((run) == 3 ? ((group)-2 * (runs)) / STEP_RUNS : 0)
#define SIGN_BYTES(run, runs, group) (SIGNED_STEPS(run, runs, group) * ROW_VECTORS * (int)sizeof(__mmask64))

// A vector of tables for each step, then one with a multiplier for each run.
#define TOKEN_BYTES(runs) (((runs) / STEP_RUNS + 1) * VECTOR_BYTES)

INLINE int signed_steps(table_format f) { return SIGNED_STEPS(f.run, f.runs, f.group); }

// Signs are loaded once for a tile, so they favour a long one.
INLINE int tile_tokens(table_format f) { return signed_steps(f) ? 5 : 4; }

// Two steps share a cache line of signs, which lies between their indices. A lone token thus reads a block in
// the order of its bytes, and the hardware's prefetcher keeps up.
enum { STEP_INDEX_BYTES = INDEX_VECTORS / 2 * VECTOR_BYTES, STEP_SIGN_BYTES = CACHE_LINE / 2 };

INLINE int indices_at(table_format f, int step, int vector) {
    const int sign_lines = MIN(step + 1, signed_steps(f)) >> 1;
    return step * STEP_INDEX_BYTES + sign_lines * CACHE_LINE + vector / 2 * VECTOR_BYTES;
}

INLINE int signs_at(table_format f, int step, int vector) {
    const int line = indices_at(f, step & ~1, 0) + STEP_INDEX_BYTES;
    return line + (step & 1) * STEP_SIGN_BYTES + vector * (int)sizeof(__mmask64);
}

// An index is a run's levels read as the digits of a number, less this. For triples that puts all-zero
// weights at 0, so that opposite weights have opposite indices. In a ternary pair, it drops the missing third
// level.
INLINE int index_offset(table_format f, int step) {
    if (f.run != 3) return 0;
    return step < signed_steps(f) ? 13 : 9;
}

// The weight that an entry gives to the input at some place in its run.
INLINE int entry_weight(table_format f, int step, int entry, int place) {
    if (f.run == 4) return 2 * (entry >> place & 1) - 1;
    if (f.run == 2) return (entry >> 2 * place & 3) - 1;
    const int place_values[] = {1, 3, 9};
    int digits = entry + index_offset(f, step);
    return digits / place_values[place] % 3 - 1;
}

// The inverse of entry_weight, for a step of 16 rows. A negative index stands for an entry negated.
INLINE __m512i indices_of(table_format f, const vint *words, int step) {
    const vint zero_weights = splat_int(0x01010101);
    vint digits = {0};
    UNROLLED_FOR (int place = f.run - 1; place >= 0; place--) {
        int word = place * f.steps + step;
        vint levels = word < f.group / 4 ? words[word] : zero_weights;
        if (f.run == 4) {
            digits = digits * 2 + (levels >> 1); // one-bit levels are 0 and 2
        } else {
            digits = digits * (f.run == 3 ? 3 : 4) + levels;
        }
    }
    return _mm512_sub_epi8((__m512i)digits, _mm512_set1_epi8((char)index_offset(f, step)));
}

INLINE void pack_indices(table_format f, const group_levels *levels, uint8_t *block) {
    UNROLLED_FOR (int s = 0; s < f.steps; s++) {
        vint entries[ROW_VECTORS];
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
            __m512i indices = indices_of(f, levels->words[v], s);
            __mmask64 negative = _mm512_movepi8_mask(indices);
            if (s < signed_steps(f)) memcpy(block + signs_at(f, s, v), &negative, sizeof negative);
            entries[v] = (vint)_mm512_abs_epi8(indices);
        }
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v += 2)
            store_int(block + indices_at(f, s, v), join_nibbles(entries[v], entries[v + 1]));
    }
}

typedef struct {
    vint indices[INDEX_VECTORS];
    __mmask64 negative[ROW_VECTORS];
} unpacked_step;

INLINE void unpack_step(table_format f, const uint8_t *block, int step, bool with_signs, unpacked_step *out) {
    const int32_t table_starts = 0x30201000; // where the entries of each of a row's four runs begin
    UNROLLED_FOR (int v = 0; v < INDEX_VECTORS; v += 2) {
        vint joined = load_int(block + indices_at(f, step, v));
        KEEP_IN_ORDER(joined); // one load, not one for each nibble
        out->indices[v] = low_nibbles(joined) | table_starts;
        out->indices[v + 1] = high_nibbles(joined) | table_starts;
    }
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
        if (with_signs) memcpy(&out->negative[v], block + signs_at(f, step, v), sizeof(__mmask64));
}

// The inputs at one place of the 16 runs from `first` on.
INLINE vfloat run_inputs(table_format f, const float *group, int first, int place) {
    int start = place * f.runs + first;
    int count = MIN(f.runs - first, f.group - start);
    if (count <= 0) return splat(0);
    if (count >= LANES) return load(group + start);
    return _mm512_maskz_loadu_ps((__mmask16)((1 << count) - 1), group + start);
}

// The magnitude of the largest entry of each of the 16 runs from `first` on.
INLINE vfloat run_sizes(table_format f, const float *group, int first) {
    vfloat sizes = (vfloat)magnitude(run_inputs(f, group, first, 0));
    UNROLLED_FOR (int place = 1; place < f.run; place++)
        sizes += (vfloat)magnitude(run_inputs(f, group, first, place));
    return f.run == 2 ? 2 * sizes : sizes; // for the level +2
}

INLINE float largest_run(table_format f, const float *row, int64_t columns) {
    vint top = {0};
    for (int64_t column = 0; column < columns; column += f.group)
        UNROLLED_FOR (int first = 0; first < f.runs; first += LANES)
            top = larger(top, magnitude(run_sizes(f, row + column, first)));
    return ((vfloat)largest_lane(top))[0];
}

// A group's inputs in fixed point, each divided by its run's multiplier.
typedef struct {
    int16_t inputs[4][MAX_RUN_VECTORS * LANES]; // [place][run]
} divided_group;

// factor brings the row's largest run to the largest multiplier.
INLINE void divide_group(table_format f, const float *group, float factor, divided_group *out,
                         uint8_t *multiplier_bytes) {
    UNROLLED_FOR (int first = 0; first < f.runs; first += LANES) {
        vint multipliers = multipliers_for(run_sizes(f, group, first) * factor);
        store_bytes(multiplier_bytes + first, multipliers);
        vfloat to_entries = entry_factors(f, multipliers);
        UNROLLED_FOR (int place = 0; place < f.run; place++) {
            __m512i fixed = _mm512_cvtps_epi32(run_inputs(f, group, first, place) * factor * to_entries);
            _mm256_storeu_si256((void *)&out->inputs[place][first], _mm512_cvtepi32_epi16(fixed));
        }
    }
    // Read back from memory, a broadcast costs no shuffle.
    __asm__("" : "+m"(*out));
}

// The weights at one place of the even or the odd entries, repeated for the four runs of a step.
INLINE vushort entry_weights(table_format f, int step, int place, int odd) {
    vushort weights = {0};
    UNROLLED_FOR (int i = 0; i < 2 * LANES; i++)
        weights[i] = (uint16_t)entry_weight(f, step, 2 * i % ENTRIES + odd, place);
    return weights;
}

INLINE vint step_tables(table_format f, const divided_group *group, int step) {
    // Fills each quarter of a vector with the input of that quarter's run.
    const __m512i own_input = (__m512i)((lane_numbers() >> 2) * 0x02020202 + 0x01000100);
    vushort even = (vushort){0} + ENTRY_HALF;
    vushort odd = even;
    UNROLLED_FOR (int place = 0; place < f.run; place++) {
        if (place * f.runs + STEP_RUNS * step >= f.group) continue;
        int64_t four;
        memcpy(&four, &group->inputs[place][STEP_RUNS * step], sizeof four);
        vushort inputs = (vushort)_mm512_shuffle_epi8(_mm512_set1_epi64(four), own_input);
        even += inputs * entry_weights(f, step, place, 0);
        odd += inputs * entry_weights(f, step, place, 1);
    }
    return (vint)(even >> FRACTION_BITS | (odd & 0xff00));
}

INLINE void round_tables(table_format f, const float *row, const rounded_input *out, int64_t token,
                         int64_t first_group, int64_t end_group) {
    // Threads that share a row each find this, which is quicker than waiting for one of them.
    float largest = largest_run(f, row, out->columns);
    float factor = rounding_factor(largest, MAX_MULTIPLIER);
    if (first_group == 0) out->row_scales[token] = largest / (MAX_MULTIPLIER * top_entry(f));
    for (int64_t g = first_group; g < end_group; g++) {
        uint8_t *tables = out->groups + (g * out->tokens + token) * TOKEN_BYTES(f.runs);
        divided_group divided;
        divide_group(f, row + g * f.group, factor, &divided, tables + f.steps * VECTOR_BYTES);
        UNROLLED_FOR (int s = 0; s < f.steps; s++)
            store_int(tables + s * VECTOR_BYTES, step_tables(f, &divided, s));
    }
}

// Each is one statement of assembly, because compilers otherwise reorder them and run out of registers.
INLINE vint add_entries(vint sum, vint indices, vint table, vint multipliers) {
    vint found;
    __asm__ volatile("vpermb %3, %2, %1\n\t"
                     "vpdpbusd %1, %4, %0"
                     : "+v"(sum), "=&v"(found)
                     : "v"(indices), "v"(table), "v"(multipliers));
    return sum;
}

INLINE vint add_signed_entries(vint sum, vint indices, vint table, vint multipliers, __mmask64 negative) {
    vint found;
    __asm__ volatile("vpermb %3, %2, %1\n\t"
                     "vpsubb %1, %6, %1%{%5%}\n\t"
                     "vpdpbusd %1, %4, %0"
                     : "+v"(sum), "=&v"(found)
                     : "v"(indices), "v"(table), "v"(multipliers), "Yk"(negative), "v"((vint){0}));
    return sum;
}

// Adds one step of a block to the sums of a few tokens, whose tables lie end to end.
INLINE void add_step(table_format f, const unpacked_step *weights, int step, bool with_signs,
                     const uint8_t *tables, int tokens, vint sums[][SUM_VECTORS]) {
    vint indices[INDEX_VECTORS];
    __mmask64 negative[ROW_VECTORS];
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
        indices[v] = weights->indices[v];
        negative[v] = with_signs ? weights->negative[v] : 0;
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        const uint8_t *own = tables + t * TOKEN_BYTES(f.runs);
        vint table = load_int(own + step * VECTOR_BYTES);
        vint multipliers = splat_int(load_word(own + f.steps * VECTOR_BYTES + step * STEP_RUNS));
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
            sums[t][v] = with_signs
                             ? add_signed_entries(sums[t][v], indices[v], table, multipliers, negative[v])
                             : add_entries(sums[t][v], indices[v], table, multipliers);
    }
}

INLINE vint row_sums(const vint sums[SUM_VECTORS], int vector) { return sums[vector]; }
