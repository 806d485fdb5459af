// Writes keys and values to the attention cache.
#include <float.h>

#include "attention_simd.h"
#include "cache.h"
#include "cache_float.h"
#include "cache_integer.h"

// What a half can't hold becomes NaN: an infinite key could give a score of -∞ and vanish unnoticed.
#define MAX_HALF 65504.0f

// Copies count values and pads them with zeros to whole slabs. Magnitudes above limit become NaN.
static void pad_head(float *padded, const float *values, int64_t count, float limit) {
    for (int64_t i = 0; i < ROUND_UP(count, SLAB); i += LANES) {
        vfloat v = i < count ? load_some(values + i, count - i) : splat(0);
        vint too_large = magnitude(v) > (vint)splat(limit);
        store_int(padded + i, (vint)v | too_large);
    }
}

typedef struct {
    const prism_store_args *args;
    head_layout layout;
    scratch_space space; // for each thread, a padded head as floats and then as bytes
} store_job;

// The new keys, or the new values, of one head in one page. No two units write to the same cache line.
typedef struct {
    const prism_sequence *sequence;
    int64_t page, head;
    bool keys;
} store_unit;

static int64_t store_units_in(const prism_cache *cache, const prism_sequence *s) {
    if (s->row_count == 0) return 0;
    int64_t pages = CEIL_DIV(s->position + s->row_count, PAGE_TOKENS) - s->position / PAGE_TOKENS;
    return pages * cache->heads * 2;
}

static store_unit store_unit_number(const prism_cache *cache, int64_t number) {
    const prism_sequence *s = cache->sequences;
    while (number >= store_units_in(cache, s)) {
        number -= store_units_in(cache, s);
        s++;
    }
    return (store_unit){.sequence = s,
                        .page = s->position / PAGE_TOKENS + number / 2 / cache->heads,
                        .head = number / 2 % cache->heads,
                        .keys = number % 2 == 0};
}

static void store_head(const store_job *job, const store_unit *unit, int64_t token, float *padded) {
    const prism_cache *cache = &job->args->cache;
    const head_layout *layout = &job->layout;
    uint8_t *head = cached_head(cache, layout, unit->sequence, unit->page, unit->head);
    uint8_t *bytes = (uint8_t *)(padded + layout->padded_size);
    if (layout->format.integer && unit->keys) {
        store_integer_key(layout, head, token, padded, bytes);
    } else if (layout->format.integer) {
        store_integer_value(layout, head, token, padded, bytes);
    } else if (unit->keys) {
        store_float_key(cache, layout, head, token, padded);
    } else {
        store_float_value(cache, layout, head, token, padded);
    }
}

static void store_rows(const store_job *job, const store_unit *unit, float *padded) {
    enum { ROWS_AHEAD = 4 };
    const prism_rows *rows = unit->keys ? &job->args->keys : &job->args->values;
    const prism_sequence *s = unit->sequence;
    float limit = job->args->cache.type == PRISM_CACHE_F32 ? FLT_MAX : MAX_HALF;
    int64_t begin = MAX(s->position, unit->page * PAGE_TOKENS);
    int64_t end = MIN(s->position + s->row_count, (unit->page + 1) * PAGE_TOKENS);
    for (int64_t position = begin; position < end; position++) {
        int64_t row = s->first_row + position - s->position;
        // The hardware does not foresee the jump to another token's row.
        if (position + ROWS_AHEAD < end)
            prefetch_range(head_at(rows, row + ROWS_AHEAD, unit->head), 0, rows->width * sizeof(float));
        pad_head(padded, head_at(rows, row, unit->head), rows->width, limit);
        store_head(job, unit, position % PAGE_TOKENS, padded);
    }
}

static void store_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    const store_job *job = context;
    for (int64_t number = begin; number < end; number++) {
        store_unit unit = store_unit_number(&job->args->cache, number);
        store_rows(job, &unit, thread_scratch(&job->space, thread));
    }
}

static void op_store(const op_context *context, void *args) {
    store_job job = {.args = args};
    const prism_cache *cache = &job.args->cache;
    job.layout = head_layout_of(cache->type, cache->head_size);
    if (!prism_reserve_scratch(context, 0, job.layout.padded_size * (sizeof(float) + 1), &job.space)) return;
    int64_t units = 0;
    for (int64_t i = 0; i < cache->sequence_count; i++)
        units += store_units_in(cache, &cache->sequences[i]);
    prism_parallel(context, units, 1, 8, store_task, &job);
}
