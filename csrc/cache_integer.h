// How the integer formats hold keys and values.
//
// A head is rotated by a Hadamard transform, which spreads its outliers and keeps every dot product. It is
// then rounded to levels with one scale. Keys often share a large part, which would use up the levels, so a
// page keeps its first key unrounded as an anchor, and
//
//   key = anchor_share · anchor + key_scale · levels
//   value = 2^value_exponent · levels
//
// Nothing that is stored for a position depends on a later one, so a sequence can be cut anywhere.
//
// The four bytes that a dot product adds up lie together. Keys are [dimension / 4][token][dimension % 4].
// Values are [slab][token % 16][dimension][token / 16], which lets the softmax pack its weights with shifts.
// With four bits, a slab has half as many dimensions: each byte holds d in its low bits and d + 32 above.

enum { QUAD = 4, TOKEN_QUADS = PAGE_TOKENS / QUAD, MAX_LEVEL = 127 };

// The levels of the 4-bit format: the best 16 for a normal distribution whose deviation is Q4_DEVIATION.
static const int8_t q4_levels[16] = {-127, -96, -75, -58, -44, -31, -18, -6, 6, 18, 31, 44, 58, 75, 96, 127};
#define Q4_DEVIATION 46.5f

// The transform of each block, which is its own inverse.
static void rotate(float *x, int64_t count, int64_t block) {
    for (int64_t first = 0; first < count; first += block)
        transform_block(x + first, block);
    scale_values(x, x, 1 / sqrtf((float)block), count);
}

// Keys and queries turn in the largest blocks that fit. Values turn a slab at a time, so that each slab of an
// output can be turned back alone.
static void rotate_key(float *x, int64_t padded_size) { rotate(x, padded_size, padded_size & -padded_size); }
static void rotate_value(float *x, int64_t padded_size) { rotate(x, padded_size, SLAB); }

// Keeps a scale's inverse and its logarithm in range. A NaN stays.
static float usable_scale(float scale) { return scale < 0x1p-60f ? 0x1p-60f : scale; }

// Writes each level plus zero, and returns the scale. limit_pairs holds the sum of each two neighbours within
// the levels too.
static float round_to_levels(uint8_t *levels, const float *x, int64_t count, int zero, bool limit_pairs) {
    vint top = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        vfloat v = load(x + i);
        top = larger(top, magnitude(v));
        if (limit_pairs) top = larger(top, magnitude(v + (vfloat)swap_lanes((vint)v, 1)));
    }
    float scale = usable_scale(((vfloat)largest_lane(top))[0] / MAX_LEVEL);
    float factor = 1 / scale;
    for (int64_t i = 0; i < count; i += LANES) {
        vuint level = (vuint)nearest_int(load(x + i) * factor) + (uint32_t)zero;
        store_bytes(levels + i, (vint)(level << 24) >> 24); // store_bytes wants a signed byte
    }
    return scale;
}

// The index of the nearest of q4_levels.
INLINE vint q4_code(vfloat v) {
    vint code = {0};
    UNROLLED_FOR (int i = 1; i < 16; i++)
        code -= v > splat(0.5f * (q4_levels[i - 1] + q4_levels[i])); // true is -1
    return code;
}

// Writes count / 2 bytes, and returns the scale.
static float round_to_codes(uint8_t *codes, const float *x, int64_t count) {
    float scale = usable_scale(sqrtf(dot_product(x, x, count) / (float)count) / Q4_DEVIATION);
    float factor = 1 / scale;
    for (int64_t first = 0; first < count; first += SLAB)
        for (int64_t i = 0; i < SLAB / 2; i += LANES) {
            vint low = q4_code(load(x + first + i) * factor);
            vint high = q4_code(load(x + first + SLAB / 2 + i) * factor);
            store_bytes(codes + first / 2 + i, (vint)((vuint)(low | high << 4) << 24) >> 24);
        }
    return scale;
}

static float round_head(const head_layout *layout, uint8_t *bytes, const float *x, int zero) {
    if (layout->format.bits == 4) return round_to_codes(bytes, x, layout->padded_size);
    return round_to_levels(bytes, x, layout->padded_size, zero, false);
}

// Takes from a key its projection on the anchor, which can only shorten it, and returns the share taken.
static float remove_anchor(float *key, const float *anchor, int64_t count) {
    float squares = dot_product(anchor, anchor, count);
    float share = squares < 1e-20f ? 0 : dot_product(key, anchor, count) / squares;
    for (int64_t i = 0; i < count; i += LANES)
        store(key + i, fused(splat(-share), load(anchor + i), load(key + i)));
    return share;
}

// Both stores take a padded head, which they overwrite, and room for as many bytes.
static void store_integer_key(const head_layout *layout, uint8_t *head, int64_t token, float *key,
                              const float *anchor, uint8_t *bytes) {
    page_scales *scales = (page_scales *)head;
    int64_t size = layout->padded_size;
    rotate_key(key, size);
    if (token == 0) memcpy(scales->anchor, key, size * sizeof(float));
    scales->anchor_shares[token] = remove_anchor(key, anchor, size);
    scales->key_scales[token] = round_head(layout, bytes, key, KEY_ZERO);

    uint8_t *column = head + layout->keys_at + token * QUAD;
    int64_t byte_count = size * layout->format.bits / 8;
    for (int64_t i = 0; i < byte_count; i += QUAD)
        memcpy(column + i * PAGE_TOKENS, bytes + i, QUAD);
}

static void store_integer_value(const head_layout *layout, uint8_t *head, int64_t token, float *value,
                                uint8_t *bytes) {
    page_scales *scales = (page_scales *)head;
    rotate_value(value, layout->padded_size);
    scales->value_exponents[token] = log2f(round_head(layout, bytes, value, 0));

    int64_t width = layout->slab_bytes / PAGE_TOKENS;
    uint8_t *row = head + layout->values_at + token % TOKEN_QUADS * width * QUAD + token / TOKEN_QUADS;
    for (int64_t slab = 0; slab < layout->slabs; slab++) {
        for (int64_t i = 0; i < width; i++)
            row[i * QUAD] = bytes[i];
        row += layout->slab_bytes;
        bytes += width;
    }
}

// Turns a page's 4-bit keys or values into the 8-bit format.
static void unpack_codes(uint8_t *levels, const uint8_t *codes, int64_t code_bytes, bool keys) {
    uint8_t table[16];
    for (int i = 0; i < 16; i++)
        table[i] = (uint8_t)(q4_levels[i] + (keys ? KEY_ZERO : 0));
    // How far dimension d + 32 lies from dimension d.
    int64_t distance = SLAB / 2 * (keys ? PAGE_TOKENS : QUAD);
    for (int64_t first = 0; first < code_bytes; first += distance)
        for (int64_t i = 0; i < distance; i += VECTOR_BYTES) {
            vint both = load_int(codes + first + i);
            store_int(levels + 2 * first + i, look_up(table, both & 0x0f0f0f0f));
            store_int(levels + 2 * first + distance + i, look_up(table, both >> 4 & 0x0f0f0f0f));
        }
}
