// What the schedules of a product share: the job, and how its strips are found and finished.
#ifndef PRISM_MULTIPLY_H
#define PRISM_MULTIPLY_H

#include "layouts.h"

enum {
    MAX_TARGETS = 8,
    // The most outputs of a strip. They stay in the L2 cache, beside the inputs in use.
    STRIP_TOTALS = 1 << 16,
    // With this many units, the last round leaves threads idle a seventh of the time at most.
    UNITS_PER_THREAD = 6,
    // The least multiplications that repay handing them to another core: a microsecond or two.
    MIN_WORK = 1 << 17,
};

// Some tokens times the targets that share a layout.
typedef struct {
    const weight_layout *layout;
    int64_t target_count;
    const prism_target *targets[MAX_TARGETS];
    matrix_plan plans[MAX_TARGETS];
    int64_t panels; // of all targets

    prism_rows input;
    int64_t first_token, end_token; // those that are rounded at once
    int64_t block_tokens;           // those that a strip multiplies at once
    scratch_space space;            // its shared part starts with the rounded inputs
    uint8_t *handed_over;           // shared space for totals that pass from one thread to another
    void (*write_strip)(const finished_strip *done);
} product;

// Goes through the targets of a call, MAX_TARGETS at a time.
typedef struct {
    int64_t first;
    bool taken[MAX_TARGETS];
} target_cursor;

// multiply.c. Fills in a product with the next targets that share a layout. Returns false if none is left.
bool prism_next_product(const op_context *context, const prism_multiply_args *args, target_cursor *at,
                        product *p);

// multiply.c. The job is a product. Units are the panels of all targets, for one block after another.
task_function prism_multiply_strips;

// multiply_relay.c. prism_multiply_in_relay returns false, having done nothing, if a relay would not help.
int64_t prism_relay_bytes(const weight_layout *layout, int64_t tokens, int64_t threads);
bool prism_multiply_in_relay(const op_context *context, const product *p);

// multiply_narrow.c.
bool prism_is_narrow(const matrix_plan *plan, int64_t columns);
int64_t prism_narrow_bytes(const matrix_plan *plan, int64_t tokens);
void prism_multiply_narrow(const op_context *context, product *p);

static inline int64_t groups_in_row(const weight_layout *layout, int64_t columns) {
    return layout->group ? columns / layout->group : 0;
}

// The rounded inputs of a token: its groups, their scales, and the scale of its row.
static inline int64_t rounded_bytes(const weight_layout *layout, int64_t columns) {
    int64_t group_bytes = layout->group_bytes + (int64_t)sizeof(group_scale);
    return ROUND_UP(groups_in_row(layout, columns) * group_bytes + (int64_t)sizeof(float), CACHE_LINE);
}

static inline int64_t block_start(const product *p, int64_t block) {
    return p->first_token + block * p->block_tokens;
}

static inline rounded_input rounded_block(const product *p, int64_t block) {
    const int64_t columns = p->input.width;
    const int64_t tokens = MIN(p->block_tokens, p->end_token - block_start(p, block));
    const int64_t groups = tokens * groups_in_row(p->layout, columns);
    uint8_t *start = p->space.shared + block * p->block_tokens * rounded_bytes(p->layout, columns);
    group_scale *scales = (group_scale *)(start + groups * p->layout->group_bytes);
    return (rounded_input){.groups = start,
                           .scales = scales,
                           .row_scales = (float *)(scales + groups),
                           .tokens = tokens,
                           .columns = columns};
}

// Consecutive panels of one target, times one block.
typedef struct {
    int64_t target, first_panel, panels, block;
} strip_place;

// Finds the longest strip that starts at a unit and takes at most `units` of them.
static inline strip_place place_of(const product *p, int64_t unit, int64_t units) {
    strip_place place = {.first_panel = unit % p->panels, .block = unit / p->panels};
    while (place.first_panel >= p->plans[place.target].panels) {
        place.first_panel -= p->plans[place.target].panels;
        place.target++;
    }
    place.panels = MIN(units, p->plans[place.target].panels - place.first_panel);
    return place;
}

static inline strip strip_at(const product *p, const strip_place *place, int64_t thread) {
    const matrix_plan *plan = &p->plans[place->target];
    const uint8_t *weights = p->targets[place->target]->matrix.data;
    uint8_t *scratch = thread_scratch(&p->space, thread);
    strip work = {
        .type = plan->type,
        .weights = weights + place->first_panel * plan->panel_bytes,
        .panels = place->panels,
        .panel_bytes = plan->panel_bytes,
        .columns = p->input.width,
        .input = p->input,
        .rounded = rounded_block(p, place->block),
        .totals = (float *)(scratch + p->layout->scratch_bytes),
        .scratch = scratch,
    };
    work.input.data = row_at(&p->input, block_start(p, place->block));
    work.input.count = work.rounded.tokens;
    return work;
}

static inline void clear_totals(const product *p, const strip *work) {
    memset(work->totals, 0, work->panels * p->layout->panel_rows * work->input.count * sizeof(float));
}

static inline void write_outputs(const product *p, const strip_place *place, const strip *done) {
    const prism_target *target = p->targets[place->target];
    const finished_strip finished = {
        .target = target,
        .totals = done->totals,
        .row_scales = p->layout->scales_rows ? done->rounded.row_scales : NULL,
        .first_token = block_start(p, place->block),
        .tokens = done->input.count,
        .first_row = place->first_panel * p->layout->panel_rows,
        .panels = place->panels,
        .panel_rows = p->layout->panel_rows,
    };
    p->write_strip(&finished);
}

#endif
