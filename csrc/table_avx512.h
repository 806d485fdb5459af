// Table steps on AVX-512 VBMI. vpermb looks up four runs for a row, each in its own 16 entries, and vpdpbusd
// sums them. Ternary runs are triples: 27 sums, or 14 and a sign. One-bit runs are four inputs and need no
// sign, and neither do the pairs that serve two-bit weights with the level +2.

#define TABLE_FORMATS(X)                                                                                     \
    X(TERNARY_TABLES, 3, 44, 11, 128)                                                                        \
    X(TERNARY_TABLES_64, 3, 24, 6, 64)                                                                       \
    X(BINARY_TABLES, 4, 32, 8, 128)                                                                          \
    X(PAIR_TABLES, 2, 32, 8, 64)

// Ternary blocks follow the nibbles with a sign bit for each.
#define TABLE_BLOCK_BYTES(run, steps) (NIBBLE_BYTES(steps) + (run) % 2 * (steps)*8 + 2 * BLOCK_ROWS)

enum { TABLE_BYTES = 64, TABLE_VECTORS = 4, TABLE_TOKENS = 4, MAX_TABLE_STEPS = 11 };

INLINE bool has_signs(table_format f) { return is_ternary(f); }
INLINE int signs_at(table_format f, int step) { return NIBBLE_BYTES(f.steps) + 8 * step; }

// The weight that an entry gives to one input of its run.
INLINE int entry_weight(table_format f, int entry, int input) {
    if (f.run == 4) return 2 * (entry >> input & 1) - 1;
    if (f.run == 2) return (entry >> 2 * input & 3) - 1;
    int digits = MIN(entry, 13) + 13;
    return (input == 0 ? digits : input == 1 ? digits / 3 : digits / 9) % 3 - 1;
}

// The inverse of entry_weight, for a step. A negative result stands for an entry with its sign turned.
INLINE __m512i entries_of(table_format f, const vint *levels, int step) {
    vint digits = {0};
    UNROLLED_FOR (int input = f.run - 1; input >= 0; input--) {
        int word = input * f.steps + step;
        vint level = word < f.group / 4 ? levels[word] : splat_int(0x01010101);
        digits = f.run == 4 ? digits * 2 + (level >> 1) : digits * (f.run == 3 ? 3 : 4) + level;
    }
    return _mm512_sub_epi8((__m512i)digits, _mm512_set1_epi8(has_signs(f) ? 13 : 0));
}

INLINE void pack_table_block(table_format f, const vint *const levels[BLOCK_VECTORS], uint8_t *block) {
    vint indices[MAX_TABLE_STEPS];
    UNROLLED_FOR (int s = 0; s < f.steps; s++) {
        __m512i entries = entries_of(f, levels[0], s);
        uint64_t signs = _mm512_movepi8_mask(entries);
        if (has_signs(f)) memcpy(block + signs_at(f, s), &signs, sizeof signs);
        indices[s] = (vint)_mm512_abs_epi8(entries);
    }
    pack_nibbles(f, indices, block);
}

INLINE table_step unpack_table_step(table_format f, const uint8_t *block, int step) {
    uint64_t negative = 0;
    if (has_signs(f)) memcpy(&negative, block + signs_at(f, step), sizeof negative);
    __m512i sign = _mm512_set1_epi8(1);
    if (has_signs(f)) sign = _mm512_mask_blend_epi8(negative, sign, _mm512_set1_epi8(-1));
    return (table_step){(vint)((unpack_nibbles(f, block, step) & 0x0f0f0f0f) | 0x30201000), (vint)sign};
}

// One input's weights for the even or the odd entries, repeated for the four runs of a step.
INLINE vushort entry_weights(table_format f, int input, int odd) {
    vushort weights = {0};
    UNROLLED_FOR (int i = 0; i < 2 * LANES; i++)
        weights[i] = (uint16_t)entry_weight(f, 2 * i % ENTRIES + odd, input);
    return weights;
}

INLINE void write_tables(table_format f, const float *x, float factor, uint8_t *tables) {
    int16_t fixed[128];
    UNROLLED_FOR (int i = 0; i < f.group; i += LANES)
        _mm256_storeu_si256((void *)(fixed + i),
                            _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(load(x + i) * factor)));
    // Through memory, where a broadcast costs no shuffle.
    __asm__("" : "+m"(fixed));
    const __m512i own_input = (__m512i)((lane_numbers() >> 2) * 0x02020202 + 0x01000100);
    UNROLLED_FOR (int s = 0; s < f.steps; s++) {
        vushort even = ENTRY_START, odd = ENTRY_START;
        UNROLLED_FOR (int input = 0; input < f.run; input++) {
            int first = input * f.runs + 4 * s;
            if (first >= f.group) continue;
            int64_t four;
            memcpy(&four, fixed + first, sizeof four);
            vushort inputs = (vushort)_mm512_shuffle_epi8(_mm512_set1_epi64(four), own_input);
            even += inputs * entry_weights(f, input, 0), odd += inputs * entry_weights(f, input, 1);
        }
        store_int(tables + s * TABLE_BYTES, (vint)(even >> 8 | (odd & 0xff00)));
    }
}

// What a sum of entries is worth, in units of the tables' scale.
INLINE float entry_share(table_format f) {
    (void)f;
    return 1;
}

INLINE vint load_table(const uint8_t *table) { return load_int(table); }

INLINE vint add_entries(vint sum, table_step step, vint table) {
    return dot4(sum, (vint)_mm512_permutexvar_epi8((__m512i)step.index, (__m512i)table), step.sign, 0);
}

INLINE vint add_signs(vint total, vint sign) { return (vint)_mm512_add_epi8((__m512i)total, (__m512i)sign); }

// Takes the 128 out of every entry of a sum, given the total of their signs.
INLINE vint unbias(vint sum, vint signs) { return sum - dot4((vint){0}, (vint)ENTRY_START, signs, 0); }

INLINE vint row_sums(vint sum, int vector) {
    (void)vector;
    return sum;
}
