// Table steps on AVX2. vpshufb has only 16 entries for the two bytes of a row, which vpmaddubsw then sums.
//
// Entries are sums with weights of ±1, the last one positive; a sign gives the other half. For one-bit
// weights the two bytes look up two runs of four, in eight entries each. Ternary weights are the mean of two
// sets of ±1, so both bytes look up the same run of five.

#define TABLE_FORMATS(X)                                                                                     \
    X(TERNARY_TABLES, 5, 26, 26, 128) X(TERNARY_TABLES_64, 5, 13, 13, 64) X(BINARY_TABLES, 4, 32, 16, 128)

// Ternary blocks follow the nibbles with a sign bit for each. One-bit ones keep the sign in the nibble.
#define TABLE_BLOCK_BYTES(run, steps) (NIBBLE_BYTES(steps) + (run) % 2 * (steps)*4 + 2 * BLOCK_ROWS)

enum { TABLE_BYTES = ENTRIES, TABLE_VECTORS = 2, TABLE_TOKENS = 4, MAX_TABLE_STEPS = 26 };

INLINE bool has_signs(table_format f) {
    (void)f;
    return true;
}

INLINE int signs_at(table_format f, int step) { return NIBBLE_BYTES(f.steps) + 4 * step; }

// The input that a byte of a step's rows multiplies, at some place in its run.
INLINE int input_of(table_format f, int step, int byte, int place) {
    return place * f.runs + (is_ternary(f) ? step : 2 * step + byte);
}

// One level of 16 rows. The low word of lane i is row i and the high word row i + 8.
INLINE vint level_words(const vint *const levels[BLOCK_VECTORS], int input) {
    int word = input / 4, shift = input % 4 * 8;
    return (levels[0][word] >> shift & 3) | (levels[1][word] >> shift & 3) << 16;
}

// A bit for each positive weight of a step's runs. A zero is +1 in the first byte of a row and -1 in the
// second.
static vint positive_bits(table_format f, const vint *const levels[BLOCK_VECTORS], int step) {
    vint bits = {0};
    for (int place = 0; place < f.run && input_of(f, step, 0, place) < f.group; place++) {
        vint first = level_words(levels, input_of(f, step, 0, place));
        vint second = level_words(levels, input_of(f, step, 1, place));
        bits |= (((first | first >> 1) & 0x00010001) | (second & 0x00020002) << 7) << place;
    }
    return bits;
}

INLINE void pack_table_block(table_format f, const vint *const levels[BLOCK_VECTORS], uint8_t *block) {
    vint indices[MAX_TABLE_STEPS];
    for (int s = 0; s < f.steps; s++) {
        vint bits = positive_bits(f, levels, s), negative = ~bits >> (f.run - 1) & 0x01010101;
        // Turning a run's sign turns every bit. Without it, a nibble's top bit is set.
        indices[s] = (bits ^ negative * (is_ternary(f) ? 15 : 7)) & 0x0f0f0f0f;
        int32_t signs = sum_int_lanes((vint)((vuint)negative << (vuint)lane_numbers()));
        if (is_ternary(f)) memcpy(block + signs_at(f, s), &signs, sizeof signs);
    }
    pack_nibbles(f, indices, block);
}

INLINE table_step unpack_table_step(table_format f, const uint8_t *block, int step) {
    const __m256i plus = _mm256_set1_epi8(1), minus = _mm256_set1_epi8(-1);
    vuint nibbles = unpack_nibbles(f, block, step);
    if (!is_ternary(f)) {
        __m256i positive =
            (__m256i)((vuint)load_int(block + NIBBLE_BYTES(step / 2 * 2)) << (step % 2 ? 0 : 4));
        return (table_step){(vint)((nibbles & 0x07070707) | 0x08000800),
                            (vint)_mm256_blendv_epi8(minus, plus, positive)};
    }
    vuint negative = (vuint)splat_int(load_word(block + signs_at(f, step))) << (vuint)(7 - lane_numbers());
    return (table_step){(vint)(nibbles & 0x0f0f0f0f),
                        (vint)_mm256_blendv_epi8(plus, minus, (__m256i)negative)};
}

// One input's weights in the 16 entries of a step: 0 in those of the other run.
INLINE __m256i entry_weights(table_format f, int byte, int place) {
    vshort weights = {0};
    UNROLLED_FOR (int entry = 0; entry < ENTRIES; entry++)
        if (is_ternary(f) || entry / 8 == byte)
            weights[entry] = place == f.run - 1 || entry >> place & 1 ? 1 : -1;
    return (__m256i)weights;
}

INLINE void write_tables(table_format f, const float *x, float factor, uint8_t *tables) {
    // Each value twice, so that a plain load broadcasts it to every word.
    vuint twice[128 / LANES + 1];
    UNROLLED_FOR (int i = 0; i < f.group / LANES; i++) {
        vuint fixed = (vuint)_mm256_cvtps_epi32(load(x + i * LANES) * factor);
        twice[i] = (fixed & 0xffff) | fixed << 16;
    }
    twice[f.group / LANES] = (vuint){0};
    _Pragma("GCC unroll 1") for (int s = 0; s < f.steps; s++) {
        vushort sums = ENTRY_START;
        UNROLLED_FOR (int byte = 0; byte < f.runs / f.steps; byte++)
            UNROLLED_FOR (int place = 0; place < f.run; place++) {
                vint input = load_inputs((const uint8_t *)twice, input_of(f, s, byte, place));
                sums += (vushort)_mm256_sign_epi16((__m256i)input, entry_weights(f, byte, place));
            }
        __m256i entries = (__m256i)(sums >> 8);
        _mm_storeu_si128(
            (void *)(tables + s * TABLE_BYTES),
            _mm_packus_epi16(_mm256_castsi256_si128(entries), _mm256_extracti128_si256(entries, 1)));
    }
}

// What a sum of entries is worth, in units of the tables' scale.
INLINE float entry_share(table_format f) { return is_ternary(f) ? 0.5f : 1; }

INLINE vint load_table(const uint8_t *table) {
    return (vint)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
}

// One statement of assembly, because compilers otherwise regroup the additions and run out of registers.
INLINE vint add_entries(vint sum, table_step step, vint table) {
    vint found;
    __asm__("vpshufb %3, %2, %1\n\tvpmaddubsw %4, %1, %1\n\tvpaddw %1, %0, %0"
            : "+x"(sum), "=&x"(found)
            : "x"(table), "x"(step.index), "x"(step.sign));
    return sum;
}

INLINE vint add_signs(vint total, vint sign) { return (vint)_mm256_add_epi8((__m256i)total, (__m256i)sign); }

// Takes the 128 out of every entry of a sum, given the total of their signs.
INLINE vint unbias(vint sum, vint signs) {
    return (vint)((vshort)sum - (vshort)_mm256_maddubs_epi16((__m256i)ENTRY_START, (__m256i)signs));
}

INLINE vint row_sums(vint sum, int vector) {
    return vector ? sum >> 16 : (vint)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi32(1));
}
