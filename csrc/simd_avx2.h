// The vector layer on AVX2, and on AVX-VNNI if WITH_VNNI is defined.
#define LANES 8
#include "simd_types.h"

enum { PANEL_VECTORS = 2, TILE_TOKENS = 4, SPARE_REGISTERS = 0, MIX_VECTORS = 2, MIX_ROWS = 6 };

INLINE vfloat fused(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vfloat greater(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
INLINE vint larger(vint a, vint b) { return (vint)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE vfloat load_half(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
INLINE void store_half(void *p, vfloat v) {
    _mm_storeu_si128(p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vfloat load_bfloat(const void *p) {
    return (vfloat)((vuint)_mm256_cvtepu16_epi32(_mm_loadu_si128(p)) << 16);
}
INLINE vint load_bytes(const void *p) { return (vint)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p)); }

INLINE void store_bytes(void *p, vint v) {
    __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
    _mm_storel_epi64(p, _mm_packs_epi16(shorts, shorts));
}

INLINE vint look_up(const uint8_t table[16], vint indices) {
    __m256i both_halves = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (vint)_mm256_shuffle_epi8(both_halves, (__m256i)indices);
}

INLINE vint load_inputs(const uint8_t *x, int step) { return splat_int(load_word(x + 4 * step)); }

#ifdef WITH_VNNI
enum { WIDE_SUMS = 1, SIGNED_LEVELS = 0 };

// Assembly, because gcc 12 copies the sum around the intrinsic.
INLINE vint dot4(vint sum, vint w, vint x, int step) {
    (void)step;
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(w), "x"(x));
    return sum;
}

INLINE vint dot4_full(vint sum, vint w, vint x, int step) { return dot4(sum, w, x, step); }
INLINE vint widen(vint sum) { return sum; }

#else
enum { WIDE_SUMS = 0, SIGNED_LEVELS = 1 };

// One statement of assembly, because compilers otherwise regroup the additions and run out of registers.
INLINE vint dot4(vint sum, vint w, vint x, int step) {
    (void)step;
    vint pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sum), "=&x"(pairs) : "x"(w), "x"(x));
    return sum;
}

// Two unsigned full bytes would saturate 16 bits, so the level's sign moves to the input.
INLINE vint dot4_full(vint sum, vint w, vint x, int step) {
    (void)step;
    __m256i magnitudes = _mm256_abs_epi8((__m256i)w);
    __m256i signed_inputs = _mm256_sign_epi8((__m256i)x, (__m256i)w);
    return (vint)((vshort)sum + (vshort)_mm256_maddubs_epi16(magnitudes, signed_inputs));
}

INLINE vint widen(vint sum) { return (vint)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi16(1)); }
#endif

#define HAS_DOT2
INLINE vint dot2(vint sum, vint w, vint x) {
#ifdef WITH_VNNI
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(w), "x"(x));
#else
    vint products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(w), "x"(x));
#endif
    return sum;
}

INLINE void store_words(void *p, vint v) {
    _mm_storeu_si128(
        p, _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1)));
}
