// How the formats that attention reads as floats hold keys and values: f16, f32 and q8.

// SLAB values of a head in the cache's type.
typedef struct {
    uint8_t elements[SLAB * sizeof(float)];
    uint16_t scales[SLAB / Q8_GROUP];
} encoded_slab;

static void encode_slab(int64_t type, const float *values, encoded_slab *out) {
    switch (type) {
    case PRISM_CACHE_F32: memcpy(out->elements, values, SLAB * sizeof(float)); break;
    case PRISM_CACHE_F16:
        for (int i = 0; i < SLAB; i += LANES)
            store_half(out->elements + i * sizeof(uint16_t), load(values + i));
        break;
    default:
        for (int group = 0; group < SLAB / Q8_GROUP; group++) {
            int first = group * Q8_GROUP;
            int32_t unused_sum;
            float scale = round_to_bytes(values + first, Q8_GROUP, out->elements + first, &unused_sum);
            uint16_t halves[LANES];
            store_half(halves, splat(scale));
            out->scales[group] = halves[0];
        }
    }
}

// Writes elements down one token's column of a [count][token] array.
INLINE void store_column(uint8_t *array, int64_t token, const void *elements, int64_t count, int bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(array + (i * PAGE_TOKENS + token) * bytes, (const uint8_t *)elements + i * bytes, bytes);
}

enum { Q8_SLAB_SCALE_BYTES = SLAB / Q8_GROUP * PAGE_TOKENS * sizeof(uint16_t) };

static void store_q8_scales(uint8_t *scales, int64_t slab, int64_t token, const encoded_slab *encoded) {
    store_column(scales + slab * Q8_SLAB_SCALE_BYTES, token, encoded->scales, SLAB / Q8_GROUP,
                 sizeof(uint16_t));
}

// Both stores take a padded head.
static void store_float_key(const prism_cache *cache, const head_layout *layout, uint8_t *head, int64_t token,
                            const float *key) {
    for (int64_t slab = 0; slab < layout->slabs; slab++) {
        encoded_slab encoded;
        encode_slab(cache->type, key + slab * SLAB, &encoded);
        uint8_t *keys = head + slab * layout->slab_bytes;
        int64_t count = MIN(SLAB, cache->head_size - slab * SLAB);
        // A constant size makes each copy one instruction.
        switch (layout->format.bits) {
        case 32: store_column(keys, token, encoded.elements, count, 4); break;
        case 16: store_column(keys, token, encoded.elements, count, 2); break;
        default:
            store_column(keys, token, encoded.elements, count, 1);
            store_q8_scales(head + layout->key_scales_at, slab, token, &encoded);
        }
    }
}

static void store_float_value(const prism_cache *cache, const head_layout *layout, uint8_t *head,
                              int64_t token, const float *value) {
    int64_t row_bytes = layout->slab_bytes / PAGE_TOKENS;
    for (int64_t slab = 0; slab < layout->slabs; slab++) {
        encoded_slab encoded;
        encode_slab(cache->type, value + slab * SLAB, &encoded);
        uint8_t *values = head + layout->values_at + slab * layout->slab_bytes;
        memcpy(values + token * row_bytes, encoded.elements, row_bytes);
        if (cache->type == PRISM_CACHE_Q8)
            store_q8_scales(head + layout->value_scales_at, slab, token, &encoded);
    }
}

// Decodes the first `depth` rows of a q8 slab of keys or of values.
static void decode_q8_slab(float decoded[SLAB][SLAB], const head_layout *layout, const uint8_t *head,
                           bool keys, int64_t slab, int64_t depth) {
    const uint8_t *elements = head + (keys ? layout->keys_at : layout->values_at) + slab * layout->slab_bytes;
    const uint8_t *halves = head + (keys ? layout->key_scales_at : layout->value_scales_at);
    halves += slab * Q8_SLAB_SCALE_BYTES;
    float scales[SLAB / Q8_GROUP][PAGE_TOKENS];
    for (int group = 0; group < SLAB / Q8_GROUP; group++)
        for (int t = 0; t < PAGE_TOKENS; t += LANES)
            store(&scales[group][t], load_half(halves + (group * PAGE_TOKENS + t) * sizeof(uint16_t)));
    for (int64_t row = 0; row < depth; row++)
        UNROLLED_FOR (int i = 0; i < SLAB; i += LANES) {
            // A row of keys is a dimension, and a row of values is a token.
            vfloat scale = keys ? load(&scales[row / Q8_GROUP][i]) : splat(scales[i / Q8_GROUP][row]);
            store(&decoded[row][i], to_float(load_bytes(elements + row * SLAB + i)) * scale);
        }
}
