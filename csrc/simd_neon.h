// The vector layer on NEON with the dot-product extension.
#define LANES 4
#include "simd_types.h"

enum {
    WIDE_SUMS = 1,
    SIGNED_LEVELS = 1,
    PANEL_VECTORS = 4,
    TILE_TOKENS = 4,
    SPARE_REGISTERS = 0,
    MIX_VECTORS = 4,
    MIX_ROWS = 4
};

INLINE vfloat fused(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
INLINE vfloat greater(vfloat a, vfloat b) { return vmaxq_f32(a, b); }
INLINE vint larger(vint a, vint b) { return vmaxq_s32(a, b); }
INLINE vfloat load_half(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(p))); }
INLINE void store_half(void *p, vfloat v) { vst1_u8(p, vreinterpret_u8_f16(vcvt_f16_f32(v))); }
INLINE vfloat load_bfloat(const void *p) { return (vfloat)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(p)), 16); }

INLINE vint load_bytes(const void *p) {
    int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(load_word(p)));
    return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

INLINE void store_bytes(void *p, vint v) {
    int16x4_t shorts = vmovn_s32(v);
    int8x8_t bytes = vmovn_s16(vcombine_s16(shorts, shorts));
    int32_t word = vget_lane_s32(vreinterpret_s32_s8(bytes), 0);
    memcpy(p, &word, sizeof word);
}

INLINE vint look_up(const uint8_t table[16], vint indices) {
    return (vint)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

// One load serves four steps: sdot picks the lane.
INLINE vint load_inputs(const uint8_t *x, int step) { return load_int(x + step / 4 * VECTOR_BYTES); }

// Assembly, because older compilers offer the intrinsic only to a whole program built for the extension.
#define SDOT(lane) __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sum) : "w"(w), "w"(x))

INLINE vint dot4(vint sum, vint w, vint x, int step) {
    switch (step % 4) {
    case 0: SDOT(0); break;
    case 1: SDOT(1); break;
    case 2: SDOT(2); break;
    default: SDOT(3); break;
    }
    return sum;
}

INLINE vint dot4_full(vint sum, vint w, vint x, int step) { return dot4(sum, w, x, step); }
INLINE vint widen(vint sum) { return sum; }

#ifdef __clang__
// Makes every sum of a full tile wait for the others. Without this after each step, clang finishes one sum
// after another, and spills the operands that they share.
#define TOKEN_SUMS(sums) "+w"(sums[0]), "+w"(sums[1]), "+w"(sums[2]), "+w"(sums[3])
#define KEEP_IN_STEP(sums)                                                                                   \
    __asm__("" : TOKEN_SUMS(sums[0]), TOKEN_SUMS(sums[1]), TOKEN_SUMS(sums[2]), TOKEN_SUMS(sums[3]))
#endif
