// What integer attention needs of each instruction set, beyond the vector layer:
//
//   dot_keys(sum, keys, queries, step)       adds four byte products to each lane's 32-bit sum; the queries
//   dot_values(sum, values, weights, step)   and the weights come from load_inputs
//   weight_of(x)                             the softmax's exponential
//   load_once(p)                             a vector that is to stay in its register
//
// Queries and values are signed, and weights run from 0 to MAX_WEIGHT. x86 multiplies only an unsigned byte
// by a signed one, so KEY_ZERO is added to its keys.

#if LANES == 4 // NEON, and its portable twin
enum { KEY_ZERO = 0, MAX_WEIGHT = 127, PAIRS_SATURATE = 0 };

INLINE vint load_once(const void *p) { return load_int(p); }

INLINE vint dot_keys(vint sum, vint keys, vint queries, int step) {
    if (WIDE_SUMS) return dot4(sum, keys, queries, step);
    return sum + widen(dot4(splat_int(0), keys, queries, step));
}

INLINE vint dot_values(vint sum, vint values, vint weights, int step) {
    return dot_keys(sum, values, weights, step);
}

#else
#if LANES == 16 || defined(WITH_VNNI)
enum { KEY_ZERO = 128, MAX_WEIGHT = 255, PAIRS_SATURATE = 0 };

INLINE vint dot_unsigned(vint sum, vint unsigned_bytes, vint signed_bytes) {
    return dot4(sum, unsigned_bytes, signed_bytes, 0);
}

#else
// AVX2 adds each two neighbouring products in 16 bits. So that they fit, weights have seven bits, and
// neighbouring elements of a query must not add up to more than 128.
enum { KEY_ZERO = 128, MAX_WEIGHT = 127, PAIRS_SATURATE = 1 };

// One statement of assembly, because compilers otherwise regroup the additions and run out of registers.
INLINE vint dot_unsigned(vint sum, vint unsigned_bytes, vint signed_bytes) {
    vint products;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(products)
            : "x"(unsigned_bytes), "x"(signed_bytes), "x"(splat_int(0x00010001)));
    return sum;
}
#endif

// gcc would load the vector again for each query.
INLINE vint load_once(const void *p) {
    vint v = load_int(p);
    KEEP_IN_ORDER(v);
    return v;
}

INLINE vint dot_keys(vint sum, vint keys, vint queries, int step) {
    (void)step;
    return dot_unsigned(sum, keys, queries);
}

INLINE vint dot_values(vint sum, vint values, vint weights, int step) {
    (void)step;
    return dot_unsigned(sum, weights, values);
}
#endif

// MAX_WEIGHT times a cubic, whose highest coefficient comes first.
INLINE vfloat weight_cubic(vfloat x, float a, float b, float c, float d) {
    vfloat sum = fused(splat(MAX_WEIGHT * a), x, splat(MAX_WEIGHT * b));
    sum = fused(sum, x, splat(MAX_WEIGHT * c));
    return fused(sum, x, splat(MAX_WEIGHT * d));
}

// MAX_WEIGHT · 2ˣ for x up to 0, within 8 parts in 100,000, which is plenty for a byte. It is 0 at -∞, and
// keeps a NaN. A cubic gives 2 to the power of x's fraction, and the whole part goes into the exponent.
INLINE vfloat weight_of(vfloat x) {
#if LANES == 16
    vfloat fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); // from 0 to 1
    return _mm512_scalef_ps(weight_cubic(fraction, 0.07802452f, 0.22606716f, 0.69583356f, 0.99992522f), x);
#else
    // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
    const float shifter = 12582912.0f + 127;
    x = greater(splat(-127.0f), x);
    vfloat shifted = x + shifter;
    vfloat fraction = x - (shifted - shifter); // from -0.5 to 0.5
    vfloat whole_power = (vfloat)((vuint)shifted << 23);
    return weight_cubic(fraction, 0.05517167f, 0.24261112f, 0.69326098f, 0.99992807f) * whole_power;
#endif
}
