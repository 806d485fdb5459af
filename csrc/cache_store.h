// Writes keys and values to the attention cache.
#include "cache.h"

// SLAB values of a head in the cache's type.
typedef struct {
    uint8_t elements[SLAB * sizeof(float)];
    uint16_t scales[SLAB / Q8_GROUP];
} encoded_values;

// What a half can't hold becomes NaN: an infinite key could give a score of -∞ and vanish unnoticed.
INLINE vfloat nan_beyond(vfloat v, float limit) {
    return (vfloat)((vint)v | (magnitude(v) > (vint)splat(limit)));
}

static void encode_values(int64_t type, const float *values, int64_t count, encoded_values *out) {
    float padded[SLAB];
    UNROLLED_FOR (int i = 0; i < SLAB; i += LANES) {
        vfloat v = i < count ? load_some(values + i, count - i) : splat(0);
        store(padded + i, nan_beyond(v, type == PRISM_CACHE_F32 ? 0x1.fffffep127f : 65504.0f));
    }
    if (type == PRISM_CACHE_F32) memcpy(out->elements, padded, sizeof padded);
    for (int i = 0; type == PRISM_CACHE_F16 && i < SLAB; i += LANES)
        store_half(out->elements + 2 * i, load(padded + i));
    for (int g = 0; type == PRISM_CACHE_Q8 && g < SLAB / Q8_GROUP; g++) {
        int32_t unused_sum;
        uint16_t halves[LANES];
        store_half(halves, splat(round_to_bytes(padded + g * Q8_GROUP, Q8_GROUP, out->elements + g * Q8_GROUP,
                                                &unused_sum)));
        out->scales[g] = halves[0];
    }
}

INLINE void scatter_key(uint8_t *column, const uint8_t *elements, int64_t count, int bytes) {
    for (int64_t d = 0; d < count; d++)
        memcpy(column + d * PRISM_PAGE_TOKENS * bytes, elements + d * bytes, bytes);
}

static void store_scales(uint8_t *scales, int64_t slab, int64_t token, const encoded_values *encoded) {
    scatter_key(scales + (slab * SLAB / Q8_GROUP * PRISM_PAGE_TOKENS + token) * 2,
                (const uint8_t *)encoded->scales, SLAB / Q8_GROUP, 2);
}

static void store_token(const prism_cache *cache, const head_layout *layout, uint8_t *head, int64_t token,
                        const float *key, const float *value) {
    int64_t bytes = layout->element_bytes;
    encoded_values encoded;
    for (int64_t slab = 0; slab < layout->value_slabs; slab++) {
        int64_t first = slab * SLAB, count = MIN(SLAB, cache->head_size - first);
        encode_values(cache->type, key + first, count, &encoded);
        UNROLLED_FOR (int size = 1; size <= 4; size *= 2)
            if (size == bytes)
                scatter_key(head + (first * PRISM_PAGE_TOKENS + token) * size, encoded.elements, count, size);
        if (cache->type == PRISM_CACHE_Q8) store_scales(head + layout->key_scales_at, slab, token, &encoded);

        encode_values(cache->type, value + first, count, &encoded);
        memcpy(head + layout->values_at + (slab * PRISM_PAGE_TOKENS + token) * SLAB * bytes, encoded.elements,
               SLAB * bytes);
        if (cache->type == PRISM_CACHE_Q8)
            store_scales(head + layout->value_scales_at, slab, token, &encoded);
    }
}

// A unit is one head of one sequence, so that no two threads write to the same line.
static void store_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_store_args *a = job;
    head_layout layout = head_layout_of(a->cache.type, a->cache.head_size);
    for (int64_t unit = begin; unit < end; unit++) {
        const prism_sequence *s = &a->cache.sequences[unit / a->cache.heads];
        int64_t head = unit % a->cache.heads;
        for (int64_t i = 0; i < s->row_count; i++) {
            int64_t position = s->position + i, row = s->first_row + i;
            // The hardware does not foresee the jump to another token's row.
            if (i + 4 < s->row_count) {
                prefetch_range(head_at(&a->keys, row + 4, head), 0, a->keys.width * sizeof(float));
                prefetch_range(head_at(&a->values, row + 4, head), 0, a->values.width * sizeof(float));
            }
            store_token(
                &a->cache, &layout, cached_head(&a->cache, &layout, s, position / PRISM_PAGE_TOKENS, head),
                position % PRISM_PAGE_TOKENS, head_at(&a->keys, row, head), head_at(&a->values, row, head));
        }
    }
}

static void op_store(const op_context *context, void *args) {
    const prism_cache *cache = &((prism_store_args *)args)->cache;
    prism_parallel(context, cache->sequence_count * cache->heads, 1, 4, store_task, args);
}
