// The vector layer in plain C operators, which compile to the baseline of any architecture.
#define LANES 4
#include "simd_types.h"

enum {
    WIDE_SUMS = 0,
    SIGNED_LEVELS = 1,
    PANEL_VECTORS = 2,
    TILE_TOKENS = 2,
    SPARE_REGISTERS = 0,
    MIX_VECTORS = 2,
    MIX_ROWS = 4
};

INLINE vfloat fused(vfloat a, vfloat b, vfloat c) { return a * b + c; }
INLINE vfloat greater(vfloat a, vfloat b) { return choose(a > b, a, b); }
INLINE vint larger(vint a, vint b) { return choose_int(a > b, a, b); }

INLINE vint load_shorts(const void *p) {
    uint16_t s[LANES];
    memcpy(s, p, sizeof s);
    return (vint){s[0], s[1], s[2], s[3]};
}

INLINE vfloat load_bfloat(const void *p) { return (vfloat)((vuint)load_shorts(p) << 16); }

// Magnitudes of halves, and what turns one into a float's: 13 more bits of fraction, and an exponent whose
// bias is 127 instead of 15.
enum { MIN_NORMAL_HALF = 0x400, INFINITE_HALF = 0x7c00, NAN_HALF = 0x7e00 };
enum { MORE_FRACTION = 13, MORE_BIAS = (127 - 15) << 23 };

INLINE vfloat load_half(const void *p) {
    vint half = load_shorts(p);
    vint magnitude = half & 0x7fff;
    vint bits = (magnitude << MORE_FRACTION) + MORE_BIAS;
    // Once more takes the exponent of an infinity or a NaN to all ones.
    bits += (magnitude >= INFINITE_HALF) & MORE_BIAS;
    vint subnormal = (vint)(to_float(magnitude) * 0x1p-24f);
    bits = choose_int(magnitude < MIN_NORMAL_HALF, subnormal, bits);
    return (vfloat)((vuint)bits | (vuint)(half & 0x8000) << 16);
}

INLINE void store_half(void *p, vfloat v) {
    vint magnitude = (vint)v & 0x7fffffff;
    // Just under half a unit, or a whole half after an odd bit: ties go to even.
    vint rounding = 0xfff + (magnitude >> MORE_FRACTION & 1);
    vint normal = (magnitude - MORE_BIAS + rounding) >> MORE_FRACTION;
    vint subnormal = nearest_int((vfloat)magnitude * 0x1p24f);
    vint half = choose_int(magnitude < MORE_BIAS + (MIN_NORMAL_HALF << MORE_FRACTION), subnormal, normal);
    half = choose_int(half > INFINITE_HALF, splat_int(INFINITE_HALF), half);
    half = choose_int(magnitude > 0x7f800000, splat_int(NAN_HALF), half);
    half |= (vint)v >> 16 & 0x8000;
    uint16_t s[LANES] = {half[0], half[1], half[2], half[3]};
    memcpy(p, s, sizeof s);
}

INLINE vint load_bytes(const void *p) {
    const int8_t *b = p;
    return (vint){b[0], b[1], b[2], b[3]};
}

INLINE void store_bytes(void *p, vint v) {
    for (int i = 0; i < LANES; i++)
        ((int8_t *)p)[i] = (int8_t)v[i];
}

INLINE vint look_up(const uint8_t table[16], vint indices) {
    uint8_t bytes[VECTOR_BYTES];
    store_int(bytes, indices);
    for (int i = 0; i < VECTOR_BYTES; i++)
        bytes[i] = table[bytes[i]];
    return load_int(bytes);
}

INLINE vint load_inputs(const uint8_t *x, int step) { return splat_int(load_word(x + 4 * step)); }

// Each 16-bit half of a lane sums two of the four products, which baseline instruction sets do well.
INLINE vshort even_bytes(vint v) { return (vshort)((vushort)v << 8) >> 8; }
INLINE vshort odd_bytes(vint v) { return (vshort)v >> 8; }

INLINE vint dot4(vint sum, vint w, vint x, int step) {
    (void)step;
    return (vint)((vshort)sum + even_bytes(w) * even_bytes(x) + odd_bytes(w) * odd_bytes(x));
}

INLINE vint dot4_full(vint sum, vint w, vint x, int step) { return dot4(sum, w, x, step); }
INLINE vint widen(vint sum) { return ((vint)((vuint)sum << 16) >> 16) + (sum >> 16); }
