// Vectors of LANES 32-bit lanes. The compiler provides their operators; each simd_*.h adds what it can't:
//
//   fused(a, b, c)            a · b + c
//   greater(a, b)             the maximum of floats, NaN if b is
//   larger(a, b)              the maximum of integers
//   load_half, store_half     LANES narrow values, converted; also load_bfloat, load_bytes and store_bytes
//   look_up(table, indices)   a byte of a 16-byte table for each byte
//   load_inputs(x, step)      what dot4 needs to see the four input bytes number `step` in every lane
//   dot4(sum, w, x, step)     adds the products of four levels and four inputs to each lane
//   dot4_full(...)            the same for levels that fill their byte
//   widen(sum)                the 32-bit sums that the result of dot4 stands for
//
// One that multiplies 16-bit integers faster than floats defines HAS_DOT2, and adds:
//
//   dot2(sum, w, x)           adds the products of two words of w and two of x to each lane
//   store_words(p, v)         LANES integers as 16-bit words
//
// Each also has these constants:
//
//   WIDE_SUMS                    dot4 keeps one 32-bit sum in a lane, rather than two of 16 bits
//   SIGNED_LEVELS                dot4_full takes signed levels, rather than unsigned ones
//   PANEL_VECTORS, TILE_TOKENS   the register tile of integer products
//   SPARE_REGISTERS              how many that tile leaves for unpacked levels
//   MIX_VECTORS, MIX_ROWS        the register tile of float products
#include "common.h"

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef int16_t vshort __attribute__((vector_size(4 * LANES)));
typedef uint16_t vushort __attribute__((vector_size(4 * LANES)));

enum { VECTOR_BYTES = 4 * LANES };

INLINE vint splat_int(int32_t x) { return x - (vint){0}; }
INLINE vfloat splat(float x) { return x - (vfloat){0}; }

INLINE vint load_int(const void *p) {
    vint v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void store_int(void *p, vint v) { memcpy(p, &v, sizeof v); }
INLINE vfloat load(const float *p) { return (vfloat)load_int(p); }
INLINE void store(float *p, vfloat v) { store_int(p, (vint)v); }

INLINE int32_t load_word(const void *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return word;
}

// mask has all bits of a lane set or clear, as comparisons give.
INLINE vint choose_int(vint mask, vint yes, vint no) { return (mask & yes) | (~mask & no); }
INLINE vfloat choose(vint mask, vfloat yes, vfloat no) {
    return (vfloat)choose_int(mask, (vint)yes, (vint)no);
}
INLINE vfloat to_float(vint v) { return __builtin_convertvector(v, vfloat); }

// For magnitudes below 2²², where adding 1.5 · 2²³ leaves the nearest integer in the low bits.
INLINE vint nearest_int(vfloat v) { return (vint)((vuint)(v + 12582912.0f) - 0x4b400000u); }
