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

// Rotating and rounding a value takes about as long as this many of the values that parallel_units counts.
enum { ROUNDING_COST = 8 };

typedef struct {
    const prism_store_args *args;
    head_layout layout;
    int64_t parts;       // that a page's tokens are divided into: 1 or 2
    scratch_space space; // for each thread, a padded head and an anchor as floats, then a head as bytes
} store_job;

// Part of the new keys, or of the new values, of one head in one page.
typedef struct {
    const prism_sequence *sequence;
    int64_t page, head, part;
    bool keys;
} store_unit;

static int64_t store_units_in(const store_job *job, const prism_sequence *s) {
    if (s->row_count == 0) return 0;
    int64_t pages = CEIL_DIV(s->position + s->row_count, PAGE_TOKENS) - s->position / PAGE_TOKENS;
    return pages * job->args->cache.heads * 2 * job->parts;
}

static store_unit store_unit_number(const store_job *job, int64_t number) {
    store_unit unit = {.sequence = job->args->cache.sequences};
    while (number >= store_units_in(job, unit.sequence)) {
        number -= store_units_in(job, unit.sequence);
        unit.sequence++;
    }
    unit.part = number % job->parts;
    number /= job->parts;
    unit.keys = number % 2 == 0;
    number /= 2;
    unit.head = number % job->args->cache.heads;
    unit.page = unit.sequence->position / PAGE_TOKENS + number / job->args->cache.heads;
    return unit;
}

// Divides the tokens so that two parts seldom write to the same cache line.
static bool stores_token(const store_job *job, const store_unit *unit, int64_t token) {
    bool interleaved = job->layout.format.integer && !unit->keys;
    int64_t place = interleaved ? token % TOKEN_QUADS * QUAD : token;
    return place * job->parts / PAGE_TOKENS == unit->part;
}

// The key or the value that the step brings for a position.
static const float *new_head(const store_job *job, const store_unit *unit, int64_t position) {
    const prism_rows *rows = unit->keys ? &job->args->keys : &job->args->values;
    return head_at(rows, unit->sequence->first_row + position - unit->sequence->position, unit->head);
}

static void load_new_head(float *padded, const store_job *job, const store_unit *unit, int64_t position) {
    const prism_cache *cache = &job->args->cache;
    float limit = cache->type == PRISM_CACHE_F32 ? FLT_MAX : MAX_HALF;
    pad_head(padded, new_head(job, unit, position), cache->head_size, limit);
}

// Returns the anchor of an integer page. A new one is made in `room`: another unit may not have stored it
// yet.
static const float *find_anchor(const store_job *job, const store_unit *unit, const uint8_t *head,
                                float *room) {
    int64_t position = unit->page * PAGE_TOKENS;
    if (position < unit->sequence->position) return ((const page_scales *)head)->anchor;
    load_new_head(room, job, unit, position);
    rotate_key(room, job->layout.padded_size);
    return room;
}

static void store_rows(const store_job *job, const store_unit *unit, float *padded) {
    const prism_cache *cache = &job->args->cache;
    const head_layout *layout = &job->layout;
    const prism_sequence *s = unit->sequence;
    uint8_t *head = cached_head(cache, layout, s, unit->page, unit->head);
    uint8_t *bytes = (uint8_t *)(padded + 2 * layout->padded_size);
    bool anchored = layout->format.integer && unit->keys;
    const float *anchor = anchored ? find_anchor(job, unit, head, padded + layout->padded_size) : NULL;

    int64_t end = MIN(s->position + s->row_count, (unit->page + 1) * PAGE_TOKENS);
    for (int64_t position = MAX(s->position, unit->page * PAGE_TOKENS); position < end; position++) {
        int64_t token = position % PAGE_TOKENS;
        if (position + ROWS_AHEAD < end && stores_token(job, unit, token + ROWS_AHEAD))
            prefetch_range(new_head(job, unit, position + ROWS_AHEAD), 0, cache->head_size * sizeof(float));
        if (!stores_token(job, unit, token)) continue;
        load_new_head(padded, job, unit, position);
        if (anchored) {
            store_integer_key(layout, head, token, padded, anchor, bytes);
        } else if (layout->format.integer) {
            store_integer_value(layout, head, token, padded, bytes);
        } else if (unit->keys) {
            store_float_key(cache, layout, head, token, padded);
        } else {
            store_float_value(cache, layout, head, token, padded);
        }
    }
}

static void store_task(const void *context, int64_t begin, int64_t end, int64_t thread) {
    const store_job *job = context;
    for (int64_t number = begin; number < end; number++) {
        store_unit unit = store_unit_number(job, number);
        store_rows(job, &unit, thread_scratch(&job->space, thread));
    }
}

static void op_store(const op_context *context, void *args) {
    store_job job = {.args = args, .parts = 1};
    const prism_cache *cache = &job.args->cache;
    job.layout = head_layout_of(cache->type, cache->head_size);
    int64_t thread_bytes = job.layout.padded_size * (2 * sizeof(float) + 1);
    if (!prism_reserve_scratch(context, 0, thread_bytes, &job.space)) return;

    int64_t units = 0;
    int64_t stored_heads = 0;
    for (int64_t i = 0; i < cache->sequence_count; i++) {
        units += store_units_in(&job, &cache->sequences[i]);
        stored_heads += cache->sequences[i].row_count * cache->heads * 2;
    }
    if (units == 0) return;
    // Pages that are mostly new are halved if threads would otherwise idle.
    if (units < context->threads && stored_heads > units * PAGE_TOKENS / 2) job.parts = 2;
    units *= job.parts;
    int64_t unit_values = stored_heads / units * job.layout.padded_size;
    parallel_units(context, units, ROUNDING_COST * unit_values, store_task, &job);
}
