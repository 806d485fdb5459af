// The vector layer on AVX-512 with VNNI.
#define LANES 16
#include "simd_types.h"

enum {
    WIDE_SUMS = 1,
    SIGNED_LEVELS = 0,
    PANEL_VECTORS = 2,
    TILE_TOKENS = 4,
    SPARE_REGISTERS = 16,
    MIX_VECTORS = 4,
    MIX_ROWS = 6
};

INLINE vfloat fused(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vfloat greater(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
INLINE vint larger(vint a, vint b) { return (vint)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE vfloat load_half(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
INLINE void store_half(void *p, vfloat v) {
    _mm256_storeu_si256(p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vfloat load_bfloat(const void *p) {
    return (vfloat)((vuint)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)) << 16);
}
INLINE vint load_bytes(const void *p) { return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(p)); }
INLINE void store_bytes(void *p, vint v) { _mm_storeu_si128(p, _mm512_cvtepi32_epi8((__m512i)v)); }

INLINE vint look_up(const uint8_t table[16], vint indices) {
    __m512i every_quarter = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (vint)_mm512_shuffle_epi8(every_quarter, (__m512i)indices);
}

INLINE vint load_inputs(const uint8_t *x, int step) { return splat_int(load_word(x + 4 * step)); }

// Assembly, because gcc 12 copies the sum around the intrinsic.
INLINE vint dot4(vint sum, vint w, vint x, int step) {
    (void)step;
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x));
    return sum;
}

INLINE vint dot4_full(vint sum, vint w, vint x, int step) { return dot4(sum, w, x, step); }
INLINE vint widen(vint sum) { return sum; }

#define HAS_DOT2
INLINE vint dot2(vint sum, vint w, vint x) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x));
    return sum;
}

INLINE void store_words(void *p, vint v) { _mm256_storeu_si256(p, _mm512_cvtepi32_epi16((__m512i)v)); }
