// Schedules a product: rounds blocks of tokens once, then shares out the panels of all matrices that read
// them. A unit of work is one panel times one block. Where that would give many threads too few units, blocks
// get smaller, or multiply_relay.c or multiply_narrow.c takes over.
#include "multiply.h"

enum {
    // Enough tokens to repay unpacking the weights, and few enough that totals stay in the L2 cache.
    MAX_BLOCK_TOKENS = 128,
    MIN_BLOCK_TOKENS = 16,
    // A block's rounded inputs should stay in the caches of the threads that read them.
    THREADS_PER_BLOCK = 8,
    // The most multiplications of a strip: a few milliseconds, so that an abort is prompt.
    STRIP_WORK = 1 << 30,
    // What repays starting a new stream of weights, if every thread still gets a strip.
    STEADY_WORK = 1 << 20,
    // A piece is the unit of rounding, and a multiple of every group.
    PIECE_COLUMNS = 256,
    MIN_ROUNDED_PIECES = 4,
    MAX_ROUNDED_PIECES = 2048,
};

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

void prism_multiply_strips(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const product *p = job;
    const int64_t max_panels = STRIP_TOTALS / (p->block_tokens * p->layout->panel_rows);
    for (int64_t unit = begin; unit < end;) {
        const strip_place place = place_of(p, unit, MIN(end - unit, max_panels));
        const strip work = strip_at(p, &place, thread);
        clear_totals(p, &work);
        p->layout->multiply(&work);
        write_outputs(p, &place, &work);
        unit += place.panels;
    }
}

static void multiply_in_strips(const op_context *context, const product *p) {
    const int64_t units = CEIL_DIV(p->end_token - p->first_token, p->block_tokens) * p->panels;
    const int64_t unit_outputs = p->block_tokens * p->layout->panel_rows;
    const int64_t unit_work = unit_outputs * p->input.width;
    const int64_t max_work = p->layout->round ? STRIP_WORK : STRIP_WORK / 8; // floats are that much slower
    const int64_t max_run = MAX(MIN(STRIP_TOTALS / unit_outputs, max_work / unit_work), 1);
    const int64_t steady_run = MIN(CEIL_DIV(STEADY_WORK, unit_work), CEIL_DIV(units, context->threads));
    const int64_t min_run = MAX(steady_run, CEIL_DIV(MIN_WORK, unit_work));
    prism_parallel(context, units, MIN(min_run, max_run), max_run, prism_multiply_strips, p);
}

// With two blocks at once, each half of the threads keeps to its own tokens from one operation to the next.
static int64_t max_rounded_tokens(const op_context *context) {
    return MAX_BLOCK_TOKENS * MAX(MIN(context->threads, 2), CEIL_DIV(context->threads, THREADS_PER_BLOCK));
}

static int64_t block_tokens_for(const product *p, int64_t threads) {
    const int64_t tokens = p->end_token - p->first_token;
    const int64_t wanted_blocks =
        MIN(CEIL_DIV(UNITS_PER_THREAD * threads, p->panels), tokens / MIN_BLOCK_TOKENS);
    return even_part(tokens, MIN(CEIL_DIV(tokens, MAX(wanted_blocks, 1)), MAX_BLOCK_TOKENS));
}

// Parts are even, since a short last block would unpack every weight for only a few tokens.
static void multiply_all_tokens(const op_context *context, product *p) {
    const int64_t at_once = even_part(p->input.count, max_rounded_tokens(context));
    for (p->first_token = 0; p->first_token < p->input.count; p->first_token += at_once) {
        p->end_token = MIN(p->first_token + at_once, p->input.count);
        p->block_tokens = block_tokens_for(p, context->threads);
        if (p->layout->round) round_tokens(context, p);
        if (!prism_multiply_in_relay(context, p)) multiply_in_strips(context, p);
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
        if (prism_is_narrow(plan, p->input.width) != prism_is_narrow(&p->plans[0], p->input.width)) continue;
        p->targets[p->target_count++] = &targets[i];
        p->panels += plan->panels;
        taken[i] = true;
    }
    p->layout = p->plans[0].layout;
}

bool prism_next_product(const op_context *context, const prism_multiply_args *args, target_cursor *at,
                        product *p) {
    while (at->first < args->target_count) {
        const int64_t count = MIN(MAX_TARGETS, args->target_count - at->first);
        take_alike(context, args->targets + at->first, count, at->taken, p);
        if (p->panels > 0) return true;
        if (p->target_count == 0) *at = (target_cursor){.first = at->first + count};
    }
    return false;
}

// Reserves what the most demanding of the targets needs.
static bool reserve(const op_context *context, const prism_multiply_args *args, product *p) {
    const int64_t tokens = MIN(args->input.count, max_rounded_tokens(context));
    const int64_t columns = args->input.width;
    int64_t rounded = 0;
    int64_t relays = 0;
    int64_t slices = 0;
    int64_t own = 0;
    for (int64_t i = 0; i < args->target_count; i++) {
        matrix_plan plan;
        if (!prism_plan_matrix(context->isa, &args->targets[i].matrix, &plan)) continue;
        rounded = MAX(rounded, tokens * rounded_bytes(plan.layout, columns));
        relays = MAX(relays, prism_relay_bytes(plan.layout, tokens, context->threads));
        if (prism_is_narrow(&plan, columns)) slices += prism_narrow_bytes(&plan, tokens);
        own = MAX(own, plan.layout->scratch_bytes);
    }
    own += STRIP_TOTALS * sizeof(float);
    if (!prism_reserve_scratch(context, rounded + MAX(relays, slices), own, &p->space)) return false;
    p->handed_over = p->space.shared + rounded;
    return true;
}

void prism_multiply(const op_context *context, void *arguments) {
    const prism_multiply_args *args = arguments;
    product p = {.input = args->input, .write_strip = prism_kernels(context->isa)->write_strip};
    if (args->input.count == 0 || !reserve(context, args, &p)) return;
    for (target_cursor at = {0}; prism_next_product(context, args, &at, &p);) {
        if (prism_is_narrow(&p.plans[0], p.input.width)) {
            prism_multiply_narrow(context, &p);
        } else {
            multiply_all_tokens(context, &p);
        }
    }
}
