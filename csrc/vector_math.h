// Vector routines that are the same on every instruction set: tails, reductions, transposition and
// exponentials.

INLINE vint lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_int(numbers);
}

// Loads the next vector of the `left` values at p. Lanes past the end are zero.
INLINE vfloat load_some(const float *p, int64_t left) {
    if (__builtin_expect(left >= LANES, 1)) return load(p);
    float some[LANES] = {0};
    for (int64_t i = 0; i < left; i++)
        some[i] = p[i];
    return load(some);
}

INLINE void store_some(float *p, vfloat v, int64_t left) {
    if (__builtin_expect(left >= LANES, 1)) {
        store(p, v);
        return;
    }
    float some[LANES];
    store(some, v);
    for (int64_t i = 0; i < left; i++)
        p[i] = some[i];
}

// Picks lanes of a, and of b from LANES up. Constant indices become the instruction set's own shuffles.
INLINE vint shuffle(vint a, vint b, vint indices) {
#if defined(__clang__) && LANES == 16
    // With so many lanes, the loop below is too long for clang to unroll its callers.
    return (vint)_mm512_permutex2var_epi32((__m512i)a, (__m512i)indices, (__m512i)b);
#elif defined(__clang__)
    vint picked = {0};
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        picked[i] = indices[i] < LANES ? a[indices[i] % LANES] : b[indices[i] % LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, indices);
#endif
}

// Exchanges each lane with the one at a power-of-two distance.
INLINE vint swap_lanes(vint v, int distance) { return shuffle(v, v, lane_numbers() ^ distance); }

enum { LANE_BITS = LANES == 16 ? 4 : LANES == 8 ? 3 : 2 };

INLINE float sum_lanes(vfloat v) {
    UNROLLED_FOR (int bit = 0; bit < LANE_BITS; bit++)
        v += (vfloat)swap_lanes((vint)v, 1 << bit);
    return v[0];
}

INLINE int32_t sum_int_lanes(vint v) {
    UNROLLED_FOR (int bit = 0; bit < LANE_BITS; bit++)
        v += swap_lanes(v, 1 << bit);
    return v[0];
}

// Gives every lane the largest.
INLINE vint largest_lane(vint v) {
    UNROLLED_FOR (int bit = 0; bit < LANE_BITS; bit++)
        v = larger(v, swap_lanes(v, 1 << bit));
    return v;
}

// As integers, magnitudes keep their order and a NaN is the largest, so a maximum never loses it.
INLINE vint magnitude(vfloat v) { return (vint)v & 0x7fffffff; }

enum { INFINITY_BITS = 0x7f800000 };

// Alternates the lanes of the first or the second half of a and b.
INLINE vint interleave(vint a, vint b, int half) {
    return shuffle(a, b, (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES + half * LANES / 2);
}

INLINE void transpose(vint rows[LANES]) {
    UNROLLED_FOR (int round = 0; round < LANE_BITS; round++) {
        vint mixed[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            mixed[i] = interleave(rows[i / 2], rows[i / 2 + LANES / 2], i % 2);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            rows[i] = mixed[i];
    }
}

// Transposes LANES rows of `words` 32-bit words, a multiple of LANES, into that many vectors.
static inline void transpose_rows(const void *rows, int64_t row_bytes, int words, void *out,
                                  int64_t out_bytes) {
    for (int first = 0; first < words; first += LANES) {
        vint square[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            square[i] = load_int((const char *)rows + i * row_bytes + 4 * first);
        transpose(square);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            store_int((char *)out + (first + i) * out_bytes, square[i]);
    }
}

// eˣ for x up to 88, within two units of the last place. It is exactly 1 at 0 and 0 below -88, and keeps a
// NaN.
INLINE vfloat exponential(vfloat x) {
    // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
    const float shifter = 12582912.0f + 127;
    x = greater(splat(-88.0f), x);
    vfloat shifted = fused(x, splat(1.44269504f), splat(shifter));
    vfloat power = shifted - shifter;
    // ln 2 in two parts; the first has few enough bits that its product is exact.
    vfloat r = fused(power, splat(2.12194440e-4f), fused(power, splat(-0.693359375f), x));
    const float taylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
    vfloat series = splat(1.0f / 5040);
    UNROLLED_FOR (int i = 0; i < 7; i++)
        series = fused(series, r, splat(taylor[i]));
    return series * (vfloat)((vuint)shifted << 23);
}

INLINE vfloat sigmoid(vfloat x) { return 1.0f / (1.0f + exponential(-greater(splat(-88.0f), x))); }

static inline float dot_product(const float *a, const float *b, int64_t count) {
    vfloat sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        UNROLLED_FOR (int j = 0; j < 4; j++)
            sums[j] = fused(load(a + i + j * LANES), load(b + i + j * LANES), sums[j]);
    for (; i < count; i += LANES)
        sums[0] = fused(load_some(a + i, count - i), load_some(b + i, count - i), sums[0]);
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static inline void scale_values(float *out, const float *in, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        store_some(out + i, load_some(in + i, count - i) * factor, count - i);
}

static inline float half_to_float(uint16_t half) {
    uint16_t halves[LANES] = {half};
    return load_half(halves)[0];
}

// The factor that maps a group's largest magnitude to `limit`. Groups too small to invert count as zeros.
INLINE float rounding_factor(float largest, float limit) { return largest > 1e-33f ? limit / largest : 0; }

// Rounds count values, a multiple of LANES, to bytes, and returns their scale and their sum.
INLINE float round_to_bytes(const float *x, int count, void *bytes, int32_t *sum) {
    vint top = {0};
    vint sums = {0};
    UNROLLED_FOR (int i = 0; i < count; i += LANES)
        top = larger(top, magnitude(load(x + i)));
    float largest = ((vfloat)largest_lane(top))[0];
    float factor = rounding_factor(largest, 127);
    UNROLLED_FOR (int i = 0; i < count; i += LANES) {
        // The shifts only keep the sum of junk, next to a NaN, from overflowing.
        vint level = (vint)((vuint)nearest_int(load(x + i) * factor) << 24) >> 24;
        store_bytes((int8_t *)bytes + i, level);
        sums += level;
    }
    *sum = sum_int_lanes(sums);
    return largest / 127;
}
