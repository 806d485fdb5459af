// Keeps a few large inputs from setting the scale of a whole group.
//
// Low-bit weights have one scale for 128 inputs, and a scale for fewer would cost a conversion to float for
// each. But trained activations have outliers, beside which the rest would round to almost nothing. So the
// few steps with the largest inputs are multiplied twice: once by a coarse part, whose sum counts
// 2^COARSE_SHIFT times, and once, like every other step, by a fine part, which is what remains. With a scale
// of 1, an input of 300.4 has a coarse part of 19 and a fine part of -3.6.
//
// The split depends on the group's inputs alone, so a token rounds alike in any batch.

enum {
    MAX_COARSE_STEPS = 3,
    COARSE_SHIFT = 4,
    // How far an outlier may exceed the range of the fine parts. The coarse parts would allow 16, but the
    // sums of both must fit the 16-bit factors of product_i8mm.h.
    MAX_OUTLIER_RATIO = 12,
    MAX_SPLIT_INPUTS = 128,
    MAX_STEP_INPUTS = 8,
    STEP_NUMBER_MASK = 31,
};

typedef struct {
    int group; // inputs that share a scale
    int step;  // consecutive inputs that one instruction multiplies
    int run;   // consecutive inputs whose weighted sum is rounded to one byte
    int limit; // the largest such byte
    int coarse_steps;
} split_format;

// Input i is scale · fine[i], plus scale · 2^COARSE_SHIFT · coarse[n][i % step] if its step is steps[n].
typedef struct {
    float scale;
    float fine[MAX_SPLIT_INPUTS]; // not yet rounded
    int32_t coarse[MAX_COARSE_STEPS][MAX_STEP_INPUTS];
    uint8_t steps[MAX_COARSE_STEPS];
} split_group;

// The even lanes (parity 0) or the odd ones of a, then those of b.
INLINE vint alternate_lanes(vint a, vint b, int parity) { return shuffle(a, b, lane_numbers() * 2 + parity); }

// For each of LANES steps from x on, the largest sum of a run's magnitudes, as the bits of a float.
INLINE vint step_sizes(split_format f, const float *x) {
    vint sizes[MAX_STEP_INPUTS];
    UNROLLED_FOR (int i = 0; i < f.step; i++)
        sizes[i] = magnitude(load(x + i * LANES));
    // Each round joins neighbours, so that a lane stands for twice as many inputs.
    UNROLLED_FOR (int round = 0; round < 3; round++)
        UNROLLED_FOR (int i = 0; i < f.step / 2 >> round; i++) {
            vint even = alternate_lanes(sizes[2 * i], sizes[2 * i + 1], 0);
            vint odd = alternate_lanes(sizes[2 * i], sizes[2 * i + 1], 1);
            bool within_run = 1 << round < f.run;
            sizes[i] = within_run ? magnitude((vfloat)even + (vfloat)odd) : larger(even, odd);
        }
    return sizes[0];
}

// Returns the largest of a group's keys, in every lane, and takes it out of the running.
INLINE vint take_largest(split_format f, vint *keys) {
    int vectors = f.group / f.step / LANES;
    vint largest = keys[0];
    UNROLLED_FOR (int i = 1; i < vectors; i++)
        largest = larger(largest, keys[i]);
    largest = largest_lane(largest);
    UNROLLED_FOR (int i = 0; i < vectors; i++)
        keys[i] |= keys[i] == largest; // all ones, which is -1
    return largest;
}

INLINE float size_of_key(vint key) { return ((vfloat)(key & ~STEP_NUMBER_MASK))[0]; }

// Moves the coarse parts out of four scaled inputs.
INLINE void take_coarse_parts(float *fine, int32_t *coarse) {
    typedef float four_floats __attribute__((vector_size(16)));
    typedef int32_t four_ints __attribute__((vector_size(16)));
    four_floats values;
    memcpy(&values, fine, sizeof values);
    // As in nearest_int, the sum has the nearest integer in its low bits. A NaN leaves a harmless byte.
    four_floats shifted = values * (1.0f / (1 << COARSE_SHIFT)) + 0x1.8p23f;
    four_ints parts = (((four_ints)shifted & 0xff) ^ 0x80) - 0x80;
    values -= (shifted - 0x1.8p23f) * (1 << COARSE_SHIFT);
    memcpy(fine, &values, sizeof values);
    memcpy(coarse, &parts, sizeof parts);
}

INLINE void split_outliers(split_format f, const float *x, split_group *out) {
    // A key is a step's size with its number in the lowest bits, so that one maximum finds both.
    vint keys[(STEP_NUMBER_MASK + 1) / LANES];
    UNROLLED_FOR (int i = 0; i < f.group / f.step / LANES; i++) {
        vint sizes = step_sizes(f, x + i * LANES * f.step);
        keys[i] = (sizes & ~STEP_NUMBER_MASK) | (lane_numbers() + i * LANES);
    }
    float largest = 0;
    UNROLLED_FOR (int n = 0; n < f.coarse_steps; n++) {
        vint key = take_largest(f, keys);
        out->steps[n] = key[0] & STEP_NUMBER_MASK;
        if (n == 0) largest = size_of_key(key);
    }
    float largest_left = size_of_key(take_largest(f, keys));

    // A NaN is the largest key and fails the comparison, so it reaches the scale.
    float min_range = largest * (1.0f / MAX_OUTLIER_RATIO);
    float range = largest_left > min_range ? largest_left : min_range;
    float factor = largest > 1e-33f ? f.limit / range : 0; // smaller groups count as zeros
    out->scale = range / f.limit;
    UNROLLED_FOR (int i = 0; i < f.group; i += LANES)
        store(out->fine + i, load(x + i) * factor);

    UNROLLED_FOR (int n = 0; n < f.coarse_steps; n++)
        UNROLLED_FOR (int i = 0; i < f.step; i += 4)
            take_coarse_parts(out->fine + out->steps[n] * f.step + i, out->coarse[n] + i);
}
