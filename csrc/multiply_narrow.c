// Products of float matrices with few rows and many columns, such as a DeltaNet's gates or a router. One or
// two threads would work while the rest waited, so each row's sum is split into slices, which are then added
// in order. Only the matrix's shape decides this, so the bits are still the same on any schedule.
#include "multiply.h"

enum { MAX_NARROW_PANELS = 4, MIN_NARROW_COLUMNS = 1024, SLICES = 32, NARROW_TOKENS = 64 };

bool prism_is_narrow(const matrix_plan *plan, int64_t columns) {
    const bool holds_floats = plan->layout->block_columns == 1;
    return holds_floats && plan->panels <= MAX_NARROW_PANELS && columns >= MIN_NARROW_COLUMNS;
}

int64_t prism_narrow_bytes(const matrix_plan *plan, int64_t tokens) {
    return plan->panels * MIN(tokens, NARROW_TOKENS) * SLICES * SLAB * (int64_t)sizeof(float);
}

// The totals of one slice of a panel, for every token of the block.
static float *slice_totals(const product *p, int64_t panel, int64_t slice) {
    return (float *)p->handed_over + (panel * SLICES + slice) * p->block_tokens * SLAB;
}

static void slice_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const product *p = job;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t panel = unit / SLICES;
        const int64_t slice = unit % SLICES;
        const int64_t first_column = slice * p->input.width / SLICES;
        const strip_place place = place_of(p, panel, 1);
        strip work = strip_at(p, &place, thread);
        work.totals = slice_totals(p, panel, slice);
        work.weights += first_column * p->layout->block_bytes;
        work.input.data += first_column;
        work.columns = (slice + 1) * p->input.width / SLICES - first_column;
        clear_totals(p, &work);
        p->layout->multiply(&work);
    }
}

// A unit is one token of one panel.
static void add_slices_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const product *p = job;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t panel = unit / p->block_tokens;
        const int64_t token = unit % p->block_tokens;
        float totals[SLAB] = {0};
        for (int64_t slice = 0; slice < SLICES; slice++) {
            const float *part = slice_totals(p, panel, slice) + token * SLAB;
            for (int row = 0; row < SLAB; row++)
                totals[row] += part[row];
        }
        const strip_place place = place_of(p, panel, 1);
        const finished_strip finished = {
            .target = p->targets[place.target],
            .totals = totals,
            .first_token = p->first_token + token,
            .tokens = 1,
            .first_row = place.first_panel * SLAB,
            .panels = 1,
            .panel_rows = SLAB,
        };
        p->write_strip(&finished);
    }
}

void prism_multiply_narrow(const op_context *context, product *p) {
    for (p->first_token = 0; p->first_token < p->input.count; p->first_token += NARROW_TOKENS) {
        p->end_token = MIN(p->first_token + NARROW_TOKENS, p->input.count);
        p->block_tokens = p->end_token - p->first_token;
        prism_parallel(context, p->panels * SLICES, 1, SLICES, slice_task, p);
        prism_parallel(context, p->panels * p->block_tokens, 2, NARROW_TOKENS, add_slices_task, p);
    }
}
