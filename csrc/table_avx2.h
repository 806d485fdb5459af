// Table steps on AVX2. vpshufb has only 16 entries, which hold the sums of four inputs with weights of ±1.
// vpmaddubsw then multiplies two found bytes and adds them into a row's 16-bit sum.
//
// A ternary weight is the mean of two weights of ±1, so a step looks up one run twice for each row. With
// one-bit weights, a step looks up two runs, each for all 32 rows at once, and interleaves what it found.
//
// Either way, the low word of lane i of sum vector v is row 16v + i, and the high word is eight rows on.

#define TABLE_FORMATS(X)                                                                                     \
    X(TERNARY_TABLES, 4, 32, 32, 128)                                                                        \
    X(TERNARY_TABLES_64, 4, 16, 16, 64)                                                                      \
    X(BINARY_TABLES, 4, 32, 16, 128)

enum { INDEX_VECTORS = 2, SUM_VECTORS = 2, MAX_TABLE_STEPS = 32, MAX_TILE_TOKENS = 5 };
enum { ENTRIES = 16, MAX_RUN_VECTORS = 4 };

// Sums have only 16 bits, so multipliers stay small and each group needs a scale of its own.
enum { SCALE_PER_GROUP = 1 };

#define SIGN_BYTES(run, runs, group) 0

// The entries of each run, then a word for each with the multipliers of the step that starts at it.
#define TOKEN_BYTES(runs) ((runs) * (ENTRIES + 4))

INLINE bool is_ternary(table_format f) { return f.steps == f.runs; }
INLINE int tile_tokens(table_format f) { return is_ternary(f) ? 5 : 4; }

INLINE int signed_steps(table_format f) {
    (void)f;
    return 0;
}

// The indices of four consecutive runs of eight rows, a byte each. A zero weight counts as +1 in a run's
// first look-up and as -1 in its second.
INLINE vint indices_of(table_format f, const vint *words, int first_run, bool second_look_up) {
    vint positive = {0}; // a bit for each place
    UNROLLED_FOR (int place = 0; place < f.run; place++) {
        vint levels = words[(place * f.runs + first_run) / 4];
        vint bits = second_look_up ? levels >> 1 : levels >> 1 | levels;
        positive |= (bits & 0x01010101) << place;
    }
    // The last eight entries are the first eight negated, and negating turns every weight.
    vint negated = positive >> 3 & 0x01010101;
    return positive ^ negated * 7;
}

// Moves one byte of each lane to another position, and clears the rest.
INLINE vint move_byte(vint v, int from, int to) { return (vint)(((vuint)v >> 8 * from & 0xff) << 8 * to); }

// Packs the four steps that look up four runs.
INLINE void pack_ternary_steps(table_format f, const group_levels *levels, int first_run, uint8_t *steps) {
    vint bytes[4]; // of a lane: both look-ups of one row, then of the row eight on
    UNROLLED_FOR (int b = 0; b < 4; b++)
        bytes[b] = join_nibbles(indices_of(f, levels->words[b / 2], first_run, b % 2),
                                indices_of(f, levels->words[b / 2 + 2], first_run, b % 2));
    UNROLLED_FOR (int s = 0; s < 4; s++) {
        vint step = {0};
        UNROLLED_FOR (int b = 0; b < 4; b++)
            step |= move_byte(bytes[b], s, b);
        store_int(steps + s * VECTOR_BYTES, step);
    }
}

// Packs the two steps that look up four runs.
INLINE void pack_binary_steps(table_format f, const group_levels *levels, int first_run, uint8_t *steps) {
    vint pairs[ROW_VECTORS]; // bytes 0 and 2 each hold the nibbles of two runs
    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++) {
        vint indices = indices_of(f, levels->words[v], first_run, false);
        pairs[v] = indices | indices >> 4;
    }
    UNROLLED_FOR (int s = 0; s < 2; s++) {
        vint first_rows = move_byte(pairs[0], 2 * s, 0) | move_byte(pairs[1], 2 * s, 2);
        vint last_rows = move_byte(pairs[2], 2 * s, 0) | move_byte(pairs[3], 2 * s, 2);
        // The interleaving in add_two_runs undoes this.
        store_int(steps + s * VECTOR_BYTES,
                  (vint)_mm256_packus_epi16((__m256i)first_rows, (__m256i)last_rows));
    }
}

INLINE void pack_indices(table_format f, const group_levels *levels, uint8_t *block) {
    for (int run = 0; run < f.runs; run += 4) {
        uint8_t *steps = block + run * f.steps / f.runs * VECTOR_BYTES;
        if (is_ternary(f)) {
            pack_ternary_steps(f, levels, run, steps);
        } else {
            pack_binary_steps(f, levels, run, steps);
        }
    }
}

typedef struct {
    vint indices[INDEX_VECTORS];
} unpacked_step;

INLINE void unpack_step(table_format f, const uint8_t *block, int step, bool with_signs, unpacked_step *out) {
    (void)f;
    (void)with_signs;
    vint joined = load_int(block + step * VECTOR_BYTES);
    KEEP_IN_ORDER(joined); // one load, not one for each nibble
    out->indices[0] = low_nibbles(joined);
    out->indices[1] = high_nibbles(joined);
}

// A row's sum of entries fits 16 bits as long as the multipliers of its look-ups add up to 256 at most.
// Rounding a multiplier up adds less than one to it.
INLINE float mean_multiplier(table_format f) { return (float)(256 / (2 * f.steps) - 1); }

// A group's inputs in fixed point, each divided by its run's multiplier. A word has two places of a run.
typedef struct {
    int32_t pairs[2][MAX_RUN_VECTORS * LANES];
} divided_group;

// Returns what one unit of a sum is worth.
INLINE float divide_group(table_format f, const float *group, divided_group *out, uint8_t *multiplier_words) {
    vfloat sizes[MAX_RUN_VECTORS] = {0}; // the magnitude of each run's largest entry
    vfloat total = {0};
    UNROLLED_FOR (int v = 0; v < f.runs / LANES; v++) {
        UNROLLED_FOR (int place = 0; place < f.run; place++)
            sizes[v] += (vfloat)magnitude(load(group + place * f.runs + v * LANES));
        total += sizes[v];
    }
    const float all_sizes = sum_lanes(total);
    const float all_multipliers = mean_multiplier(f) * (float)f.runs;
    const float factor = rounding_factor(all_sizes, all_multipliers);
    UNROLLED_FOR (int v = 0; v < f.runs / LANES; v++) {
        vint multipliers = multipliers_for(sizes[v] * factor);
        vint partners = is_ternary(f) ? multipliers : swap_lanes(multipliers, 1);
        vuint both = (vuint)(multipliers | partners << 8);
        store_int(multiplier_words + v * VECTOR_BYTES, (vint)(both | both << 16));

        vfloat to_entries = entry_factors(f, multipliers);
        vuint fixed[4];
        UNROLLED_FOR (int place = 0; place < 4; place++)
            fixed[place] =
                (vuint)_mm256_cvtps_epi32(load(group + place * f.runs + v * LANES) * factor * to_entries);
        UNROLLED_FOR (int pair = 0; pair < 2; pair++)
            store_int(&out->pairs[pair][v * LANES],
                      (vint)((fixed[2 * pair] & 0xffff) | fixed[2 * pair + 1] << 16));
    }
    const float look_ups_per_run = is_ternary(f) ? 2 : 1;
    return all_sizes / (all_multipliers * top_entry(f) * look_ups_per_run);
}

// The first eight entries of a run, a lane each. Bit p of an entry's number makes the weight at place p +1.
INLINE __m256i first_entries(const divided_group *group, int run) {
    const __m256i first_places = _mm256_setr_epi16(-1, -1, 1, -1, -1, 1, 1, 1, -1, -1, 1, -1, -1, 1, 1, 1);
    const __m256i last_places = _mm256_setr_epi16(-1, -1, -1, -1, -1, -1, -1, -1, 1, -1, 1, -1, 1, -1, 1, -1);
    vint first = (vint)_mm256_madd_epi16(_mm256_set1_epi32(group->pairs[0][run]), first_places);
    vint last = (vint)_mm256_madd_epi16(_mm256_set1_epi32(group->pairs[1][run]), last_places);
    return (__m256i)((first + last + ENTRY_HALF) >> FRACTION_BITS);
}

// The tables of two runs. Negating after rounding makes the two look-ups of all-zero weights cancel exactly.
INLINE vint two_tables(const divided_group *group, int run) {
    __m256i words = _mm256_packs_epi32(first_entries(group, run), first_entries(group, run + 1));
    __m256i bytes = _mm256_packs_epi16(words, (__m256i) - (vshort)words);
    // Packing works within each half of a vector, which leaves the entries scattered in fours.
    return (vint)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 2, 6, 1, 5, 3, 7));
}

INLINE void round_tables(table_format f, const float *row, const rounded_input *out, int64_t token,
                         int64_t first_group, int64_t end_group) {
    for (int64_t g = first_group; g < end_group; g++) {
        int64_t index = g * out->tokens + token;
        uint8_t *tables = out->groups + index * TOKEN_BYTES(f.runs);
        divided_group divided;
        out->scales[index].scale = divide_group(f, row + g * f.group, &divided, tables + f.runs * ENTRIES);
        ROLLED_FOR (int run = 0; run < f.runs; run += 2)
            store_int(tables + run * ENTRIES, two_tables(&divided, run));
    }
}

INLINE vint load_table(const uint8_t *tables, int run) {
    return (vint)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(tables + run * ENTRIES)));
}

// Each is one statement of assembly, because compilers otherwise reorder them and run out of registers.
INLINE vint add_run_twice(vint sum, vint indices, vint table, vint multipliers) {
    vint found;
    __asm__ volatile("vpshufb %2, %3, %1\n\t"
                     "vpmaddubsw %1, %4, %1\n\t"
                     "vpaddw %1, %0, %0"
                     : "+x"(sum), "=&x"(found)
                     : "x"(indices), "x"(table), "x"(multipliers));
    return sum;
}

INLINE void add_two_runs(vint sums[SUM_VECTORS], const vint indices[INDEX_VECTORS], vint first, vint second,
                         vint multipliers) {
    vint spare;
    __asm__ volatile(
        "vpshufb %[first_indices], %[first], %[first]\n\t"
        "vpshufb %[second_indices], %[second], %[second]\n\t"
        "vpunpcklbw %[second], %[first], %[spare]\n\t"
        "vpunpckhbw %[second], %[first], %[first]\n\t"
        "vpmaddubsw %[spare], %[multipliers], %[spare]\n\t"
        "vpmaddubsw %[first], %[multipliers], %[first]\n\t"
        "vpaddw %[spare], %[first_rows], %[first_rows]\n\t"
        "vpaddw %[first], %[last_rows], %[last_rows]"
        : [first_rows] "+x"(sums[0]), [last_rows] "+x"(sums[1]), [first] "+&x"(first), [second] "+&x"(second),
          [spare] "=&x"(spare)
        : [first_indices] "x"(indices[0]), [second_indices] "x"(indices[1]), [multipliers] "x"(multipliers));
}

// Adds one step of a block to the sums of a few tokens, whose tables lie end to end.
INLINE void add_step(table_format f, const unpacked_step *weights, int step, bool with_signs,
                     const uint8_t *tables, int tokens, vint sums[][SUM_VECTORS]) {
    (void)with_signs;
    const vint indices[INDEX_VECTORS] = {weights->indices[0], weights->indices[1]};
    const int run = is_ternary(f) ? step : 2 * step;
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        const uint8_t *own = tables + t * TOKEN_BYTES(f.runs);
        vint table = load_table(own, run);
        vint multipliers = splat_int(load_word(own + f.runs * ENTRIES + 4 * run));
        if (is_ternary(f)) {
            UNROLLED_FOR (int v = 0; v < SUM_VECTORS; v++)
                sums[t][v] = add_run_twice(sums[t][v], indices[v], table, multipliers);
        } else {
            add_two_runs(sums[t], indices, table, load_table(own, run + 1), multipliers);
        }
    }
}

INLINE vint row_sums(const vint sums[SUM_VECTORS], int vector) {
    vint words = sums[vector / 2];
    if (vector % 2) return words >> 16;
    return (vint)_mm256_madd_epi16((__m256i)words, _mm256_set1_epi32(1)); // extends the low word's sign
}
