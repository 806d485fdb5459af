// The layout of one head in a page of the attention cache.
#ifndef PRISM_CACHE_H
#define PRISM_CACHE_H

#include "common.h"

enum { Q8_GROUP = 32 };

// Keys are one slab, [dimension][token]. Values are a slab for each 64 dimensions, [token][dimension], padded
// with zeros. An 8-bit cache then has half-precision scales for the keys and for the values, [group][token].
typedef struct {
    int64_t element_bytes, value_slabs;
    int64_t values_at, key_scales_at, value_scales_at, bytes;
} head_layout;

_Static_assert((int)PRISM_PAGE_TOKENS == (int)SLAB, "a page of keys is one slab");

static inline head_layout head_layout_of(int64_t type, int64_t head_size) {
    head_layout h;
    h.element_bytes = type == PRISM_CACHE_F32 ? 4 : type == PRISM_CACHE_F16 ? 2 : 1;
    h.value_slabs = CEIL_DIV(head_size, SLAB);
    int64_t scale_bytes =
        type == PRISM_CACHE_Q8 ? h.value_slabs * SLAB / Q8_GROUP * PRISM_PAGE_TOKENS * 2 : 0;
    h.values_at = head_size * PRISM_PAGE_TOKENS * h.element_bytes;
    h.key_scales_at = h.values_at + h.value_slabs * PRISM_PAGE_TOKENS * SLAB * h.element_bytes;
    h.value_scales_at = h.key_scales_at + scale_bytes;
    h.bytes = h.value_scales_at + scale_bytes;
    return h;
}

static inline uint8_t *cached_head(const prism_cache *cache, const head_layout *layout,
                                   const prism_sequence *sequence, int64_t page, int64_t head) {
    return (uint8_t *)sequence->pages[page] + (cache->layer * cache->heads + head) * layout->bytes;
}

#endif
