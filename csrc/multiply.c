// Schedules a product: rounds blocks of tokens once, then shares out the panels of all matrices that read
// them.
//
// A unit of work is one panel times one block. Where that would give many threads too few units, blocks get
// smaller, and a panel is cut into parts that threads multiply in relay. Neither changes the order of a sum.
#include <stdatomic.h>

#include "layouts.h"

enum {
    MAX_BLOCK_TOKENS =
        128, // enough to repay unpacking the weights, few enough that totals stay in the L2 cache
    MIN_BLOCK_TOKENS = 16,
    THREADS_PER_BLOCK = 8, // a block's rounded inputs should stay in the caches of the threads that read them
    UNITS_PER_THREAD = 6,  // with this many, the last round leaves threads idle a seventh of the time at most
    MAX_PARTS = 8,         // of a panel in a relay
    STRIP_TOTALS = 1 << 16, // the most outputs of a strip
    STRIP_WORK = 1 << 30,   // its most multiplications: a few milliseconds, so that an abort is prompt
    MIN_WORK = 1 << 17,     // and its least: a microsecond or two, the cost of handing it to another core
    STEADY_WORK = 1 << 20, // what repays starting a new stream of weights, if every thread still gets a strip
    PIECE_COLUMNS = 256,   // a unit of rounding; a multiple of every group
    MIN_ROUNDED_PIECES = 4,
    MAX_ROUNDED_PIECES = 2048,
    MAX_TARGETS = 8,
};

// A panel that threads multiply in relay, followed in memory by its totals.
typedef struct {
    _Alignas(CACHE_LINE) atomic_int owed; // parts that were claimed and are not done yet
    int next_part;
} relay;

// Some tokens times the targets that share a layout.
typedef struct {
    const weight_layout *layout;
    int64_t target_count;
    const prism_target *targets[MAX_TARGETS];
    matrix_plan plans[MAX_TARGETS];
    int64_t panels; // of all targets

    prism_rows input;
    int64_t first_token, end_token; // those that are rounded at once
    int64_t block_tokens;
    int64_t parts; // of each panel; more than one in a relay
    scratch_space space;
    uint8_t *relays;
    void (*write_strip)(const finished_strip *done);
} product;

static int64_t groups_in_row(const weight_layout *layout, int64_t columns) {
    return layout->group ? columns / layout->group : 0;
}

// The rounded inputs of a token: its groups, their scales, and the scale of its row.
static int64_t rounded_bytes(const weight_layout *layout, int64_t columns) {
    int64_t group_bytes = layout->group_bytes + (int64_t)sizeof(group_scale);
    return ROUND_UP(groups_in_row(layout, columns) * group_bytes + (int64_t)sizeof(float), CACHE_LINE);
}

static int64_t block_start(const product *p, int64_t block) {
    return p->first_token + block * p->block_tokens;
}

static rounded_input rounded_block(const product *p, int64_t block) {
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

// Units are the pieces of all tokens, end to end.
static void round_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const product *p = job;
    const int64_t groups = groups_in_row(p->layout, p->input.width);
    const int64_t piece_groups = PIECE_COLUMNS / p->layout->group;
    const int64_t row_pieces = CEIL_DIV(groups, piece_groups);
    for (int64_t unit = begin; unit < end;) {
        const int64_t token = unit / row_pieces;
        const int64_t first_piece = unit % row_pieces;
        // All of a token's pieces go in one call, since each call may look at the whole row.
        const int64_t pieces = MIN(end - unit, row_pieces - first_piece);
        const rounded_input block = rounded_block(p, token / p->block_tokens);
        p->layout->round(row_at(&p->input, p->first_token + token), &block, token % p->block_tokens,
                         first_piece * piece_groups, MIN((first_piece + pieces) * piece_groups, groups));
        unit += pieces;
    }
}

static void round_tokens(const op_context *context, const product *p) {
    const int64_t row_pieces = CEIL_DIV(p->input.width, PIECE_COLUMNS);
    const int64_t pieces = (p->end_token - p->first_token) * row_pieces;
    const int64_t min_run = MAX(MIN_ROUNDED_PIECES, MIN(row_pieces, CEIL_DIV(pieces, context->threads)));
    prism_parallel(context, pieces, min_run, MAX(min_run, MAX_ROUNDED_PIECES), round_task, p);
}

// Consecutive panels of one target, times one block.
typedef struct {
    int64_t target, first_panel, panels, block;
} strip_place;

// Finds the longest strip that starts at a unit and takes at most `units` of them.
static strip_place place_of(const product *p, int64_t unit, int64_t units) {
    strip_place place = {.first_panel = unit % p->panels, .block = unit / p->panels};
    while (place.first_panel >= p->plans[place.target].panels) {
        place.first_panel -= p->plans[place.target].panels;
        place.target++;
    }
    place.panels = MIN(units, p->plans[place.target].panels - place.first_panel);
    return place;
}

static strip strip_at(const product *p, const strip_place *place, int64_t thread) {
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

static void clear_totals(const product *p, const strip *work) {
    memset(work->totals, 0, work->panels * p->layout->panel_rows * work->input.count * sizeof(float));
}

static void write_outputs(const product *p, const strip_place *place, const strip *done) {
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

// Units are the panels of all targets, end to end, for one block after another.
static void multiply_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const product *p = job;
    for (int64_t unit = begin; unit < end;) {
        const strip_place place = place_of(p, unit, end - unit);
        const strip work = strip_at(p, &place, thread);
        clear_totals(p, &work);
        p->layout->multiply(&work);
        write_outputs(p, &place, &work);
        unit += place.panels;
    }
}

static int64_t relay_bytes(const weight_layout *layout, int64_t tokens) {
    return (int64_t)sizeof(relay) +
           ROUND_UP(tokens * layout->panel_rows * (int64_t)sizeof(float), CACHE_LINE);
}

static relay *relay_of(const product *p, int64_t panel) {
    return (relay *)(p->relays + panel * relay_bytes(p->layout, p->block_tokens));
}

// Adds the next part of a panel's columns to its totals, and writes them out after the last.
static void multiply_next_part(const product *p, int64_t panel, int64_t thread) {
    const weight_layout *layout = p->layout;
    relay *progress = relay_of(p, panel);
    const int64_t part = progress->next_part++;
    const int64_t groups = groups_in_row(layout, p->input.width);
    const int64_t first_group = part * groups / p->parts;
    const int64_t part_groups = (part + 1) * groups / p->parts - first_group;

    const strip_place place = place_of(p, panel, 1);
    strip work = strip_at(p, &place, thread);
    work.totals = (float *)(progress + 1);
    work.weights += first_group * layout->block_bytes;
    work.panel_bytes = part_groups * layout->block_bytes;
    work.columns = part_groups * layout->group;
    work.rounded.groups += first_group * work.rounded.tokens * layout->group_bytes;
    work.rounded.scales += first_group * work.rounded.tokens;

    if (part == 0) clear_totals(p, &work);
    layout->multiply(&work);
    if (part == p->parts - 1) write_outputs(p, &place, &work);
}

// Each unit takes one panel a part further. A thread that finds the panel in use leaves its part to the
// thread that is using it, so nobody waits.
static void relay_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const product *p = job;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t panel = unit % p->panels;
        atomic_int *owed = &relay_of(p, panel)->owed;
        bool mine = atomic_fetch_add(owed, 1) == 0;
        while (mine) {
            multiply_next_part(p, panel, thread);
            mine = atomic_fetch_sub(owed, 1) > 1;
        }
    }
}

// The fewest parts that share evenly. A relay cannot use more threads than it has
// panels.
static int64_t parts_for(const product *p, int64_t threads) {
    const int64_t tokens = p->end_token - p->first_token;
    const bool few_panels = p->panels > threads && p->panels < UNITS_PER_THREAD * threads;
    if (!p->layout->resumes || tokens > p->block_tokens || tokens > 2 * MIN_BLOCK_TOKENS || !few_panels)
        return 1;
    const int64_t work = tokens * p->layout->panel_rows * p->input.width;
    const int64_t max_parts =
        MIN(MIN(MAX_PARTS, 2 * work / MIN_WORK), groups_in_row(p->layout, p->input.width));
    for (int64_t parts = 1; parts <= max_parts; parts++)
        if (shares_evenly(parts * p->panels, threads)) return parts;
    return 1;
}

static void multiply_in_relay(const op_context *context, const product *p) {
    for (int64_t panel = 0; panel < p->panels; panel++) {
        relay *progress = relay_of(p, panel);
        atomic_store_explicit(&progress->owed, 0, memory_order_relaxed);
        progress->next_part = 0;
    }
    prism_parallel(context, p->parts * p->panels, 1, 1, relay_task, p);
}

static void multiply_in_strips(const op_context *context, const product *p) {
    const int64_t units = CEIL_DIV(p->end_token - p->first_token, p->block_tokens) * p->panels;
    const int64_t unit_outputs = p->block_tokens * p->layout->panel_rows;
    const int64_t unit_work = unit_outputs * p->input.width;
    const int64_t max_work = p->layout->round ? STRIP_WORK : STRIP_WORK / 8; // floats are that much slower
    const int64_t max_run = MAX(MIN(STRIP_TOTALS / unit_outputs, max_work / unit_work), 1);
    const int64_t steady_run = MIN(CEIL_DIV(STEADY_WORK, unit_work), CEIL_DIV(units, context->threads));
    const int64_t min_run = MAX(steady_run, CEIL_DIV(MIN_WORK, unit_work));
    prism_parallel(context, units, MIN(min_run, max_run), max_run, multiply_task, p);
}

// Cuts count into the fewest even parts of at most `limit`, and returns their size. A short last block would
// unpack every weight for only a few tokens.
static int64_t even_part(int64_t count, int64_t limit) { return CEIL_DIV(count, CEIL_DIV(count, limit)); }

static int64_t max_rounded_tokens(const op_context *context) {
    return MAX_BLOCK_TOKENS * CEIL_DIV(context->threads, THREADS_PER_BLOCK);
}

static int64_t block_tokens_for(const product *p, int64_t threads) {
    const int64_t tokens = p->end_token - p->first_token;
    const int64_t wanted_blocks =
        MIN(CEIL_DIV(UNITS_PER_THREAD * threads, p->panels), tokens / MIN_BLOCK_TOKENS);
    return even_part(tokens, MIN(CEIL_DIV(tokens, MAX(wanted_blocks, 1)), MAX_BLOCK_TOKENS));
}

static void multiply_all_tokens(const op_context *context, product *p) {
    const int64_t at_once = even_part(p->input.count, max_rounded_tokens(context));
    for (p->first_token = 0; p->first_token < p->input.count; p->first_token += at_once) {
        p->end_token = MIN(p->first_token + at_once, p->input.count);
        p->block_tokens = block_tokens_for(p, context->threads);
        p->parts = parts_for(p, context->threads);
        if (p->layout->round) round_tokens(context, p);
        if (p->parts > 1) {
            multiply_in_relay(context, p);
        } else {
            multiply_in_strips(context, p);
        }
    }
}

// Takes those of a few targets that have the same layout as the first one not yet taken.
static void take_alike(const op_context *context, const prism_target *targets, int64_t count, bool *taken,
                       product *p) {
    p->target_count = 0;
    p->panels = 0;
    for (int64_t i = 0; i < count; i++) {
        matrix_plan *plan = &p->plans[p->target_count];
        if (taken[i] || !prism_plan_matrix(context->isa, &targets[i].matrix, plan)) continue;
        if (plan->layout != p->plans[0].layout) continue;
        p->targets[p->target_count++] = &targets[i];
        p->panels += plan->panels;
        taken[i] = true;
    }
    p->layout = p->plans[0].layout;
}

// Reserves what the most demanding of the targets' layouts needs: rounded inputs, then relays.
static bool reserve(const op_context *context, const prism_multiply_args *args, product *p) {
    const int64_t tokens = MIN(args->input.count, max_rounded_tokens(context));
    int64_t rounded = 0;
    int64_t relays = 0;
    int64_t own = 0;
    for (int64_t i = 0; i < args->target_count; i++) {
        matrix_plan plan;
        if (!prism_plan_matrix(context->isa, &args->targets[i].matrix, &plan)) continue;
        const int64_t one_relay = relay_bytes(plan.layout, MIN(tokens, 2 * MIN_BLOCK_TOKENS));
        rounded = MAX(rounded, tokens * rounded_bytes(plan.layout, args->input.width));
        relays = MAX(relays, UNITS_PER_THREAD * context->threads * one_relay);
        own = MAX(own, plan.layout->scratch_bytes);
    }
    if (!prism_reserve_scratch(context, rounded + relays, own + STRIP_TOTALS * sizeof(float), &p->space))
        return false;
    p->relays = p->space.shared + rounded;
    return true;
}

void prism_multiply(const op_context *context, void *arguments) {
    const prism_multiply_args *args = arguments;
    product p = {.input = args->input, .write_strip = prism_kernels(context->isa)->write_strip};
    if (args->input.count == 0 || !reserve(context, args, &p)) return;
    for (int64_t first = 0; first < args->target_count; first += MAX_TARGETS) {
        const int64_t count = MIN(MAX_TARGETS, args->target_count - first);
        bool taken[MAX_TARGETS] = {false};
        for (int64_t i = 0; i < count; i++) {
            if (taken[i]) continue;
            take_alike(context, args->targets + first, count, taken, &p);
            if (p.panels > 0) multiply_all_tokens(context, &p);
        }
    }
}
