// The formats of the attention cache, and the layout of one head in a page.
#ifndef PRISM_CACHE_H
#define PRISM_CACHE_H

#include "common.h"

typedef struct {
    int bits;     // for each element
    bool integer; // heads are rotated and attention multiplies bytes; otherwise it multiplies floats
} cache_format;

static inline cache_format cache_format_of(int64_t type) {
    static const cache_format formats[] = {
        [PRISM_CACHE_F16] = {.bits = 16},
        [PRISM_CACHE_F32] = {.bits = 32},
        [PRISM_CACHE_Q8] = {.bits = 8},
        [PRISM_CACHE_INT8] = {.bits = 8, .integer = true},
        [PRISM_CACHE_Q4] = {.bits = 4, .integer = true},
    };
    return formats[type];
}

enum { PAGE_TOKENS = PRISM_PAGE_TOKENS };
_Static_assert((int)PAGE_TOKENS == (int)SLAB, "a page of keys is one slab");

// The elements of a q8 head that share a scale.
enum { Q8_GROUP = 32 };

// In an integer format a head starts with these, then has the keys, then the values. cache_integer.h has the
// details.
typedef struct {
    float key_scales[PAGE_TOKENS];
    float anchor_shares[PAGE_TOKENS];
    float value_exponents[PAGE_TOKENS]; // log2 of each value's scale
    float anchor[];                     // as long as a padded head
} page_scales;

// In the float formats, keys are [dimension][token]. Values are a slab for each 64 dimensions,
// [token][dimension], padded with zeros. q8 then has half-precision scales for the keys and for the values,
// [group][token].
typedef struct {
    cache_format format;
    int64_t slabs, padded_size; // of a head
    int64_t slab_bytes;         // of 64 dimensions of a page's keys or values
    int64_t keys_at, values_at, key_scales_at, value_scales_at, bytes;
} head_layout;

static inline head_layout head_layout_of(int64_t type, int64_t head_size) {
    head_layout h = {.format = cache_format_of(type), .slabs = CEIL_DIV(head_size, SLAB)};
    h.padded_size = h.slabs * SLAB;
    h.slab_bytes = SLAB * PAGE_TOKENS * h.format.bits / 8;
    if (h.format.integer) {
        h.keys_at = sizeof(page_scales) + h.padded_size * sizeof(float);
        h.values_at = h.keys_at + h.slabs * h.slab_bytes;
    } else {
        h.values_at = head_size * PAGE_TOKENS * h.format.bits / 8;
    }
    int64_t scale_count = type == PRISM_CACHE_Q8 ? h.padded_size / Q8_GROUP * PAGE_TOKENS : 0;
    h.key_scales_at = h.values_at + h.slabs * h.slab_bytes;
    h.value_scales_at = h.key_scales_at + scale_count * sizeof(uint16_t);
    h.bytes = h.value_scales_at + scale_count * sizeof(uint16_t);
    return h;
}

static inline uint8_t *cached_head(const prism_cache *cache, const head_layout *layout,
                                   const prism_sequence *sequence, int64_t page, int64_t head) {
    return (uint8_t *)sequence->pages[page] + (cache->layer * cache->heads + head) * layout->bytes;
}

#endif
