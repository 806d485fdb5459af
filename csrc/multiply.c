// Schedules a product: rounds a block of tokens once, then shares out the panels of all matrices that read
// it.
#include "layouts.h"

enum {
    BLOCK_TOKENS =
        128, // enough to amortise unpacking the weights, few enough that totals stay in the L2 cache
    STRIP_TOTALS = 1 << 16, // the most outputs of a strip
    STRIP_WORK = 1 << 30,   // its most multiplications: a few milliseconds, so that an abort is prompt
    MIN_WORK = 1 << 17,     // and its least: a microsecond or two, the cost of handing it to another core
    STEADY_WORK = 1 << 20, // what repays starting a new stream of weights, if every thread still gets a strip
    ROUND_COLUMNS = 512,   // a unit of rounding; a multiple of every group
    MAX_TARGETS = 8,
};

typedef struct {
    const weight_layout *layout;
    prism_rows input; // one block of tokens
    int64_t first_token;
    rounded_input rounded;
    int64_t count;
    const prism_target *targets[MAX_TARGETS];
    matrix_plan plans[MAX_TARGETS];
    scratch_space space;
} product;

// Units run over tokens first, so that each writes next to the one before.
static void round_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const product *p = job;
    int64_t groups = p->input.width / p->layout->group, step = ROUND_COLUMNS / p->layout->group;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t token = unit % p->input.count, first = unit / p->input.count * step;
        p->layout->round(row_at(&p->input, token), &p->rounded, token, first, MIN(first + step, groups));
    }
}

static void write_outputs(const product *p, const prism_target *target, const strip *done,
                          int64_t first_panel) {
    int64_t tokens = p->input.count, panel_rows = p->layout->panel_rows;
    for (int64_t token = 0; token < tokens; token++)
        for (int64_t panel = 0; panel < done->panels; panel++) {
            int64_t first = (first_panel + panel) * panel_rows,
                    count = MIN(panel_rows, target->matrix.rows - first);
            float *restrict totals = done->totals + (panel * tokens + token) * panel_rows;
            float *restrict out = row_at(&target->output, p->first_token + token) + first;
            // The hardware does not foresee the jump to another token's row.
            if (token + 2 < tokens)
                prefetch_range(out, 2 * target->output.stride * sizeof *out, count * sizeof *out);
            if (target->bias)
                for (int64_t i = 0; i < count; i++)
                    totals[i] += target->bias[first + i];
            if (target->accumulate) {
                for (int64_t i = 0; i < count; i++)
                    out[i] += totals[i];
            } else {
                memcpy(out, totals, count * sizeof *out);
            }
        }
}

// Units are the panels of all targets, end to end.
static void multiply_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const product *p = job;
    uint8_t *scratch = thread_scratch(&p->space, thread);
    for (int64_t i = 0; i < p->count && end > 0; i++) {
        const matrix_plan *plan = &p->plans[i];
        int64_t first = MAX(begin, 0), panels = MIN(end, plan->panels) - first;
        begin -= plan->panels, end -= plan->panels;
        if (panels <= 0) continue;
        strip work = {
            .type = plan->type,
            .weights = (const uint8_t *)p->targets[i]->matrix.data + first * plan->panel_bytes,
            .panels = panels,
            .panel_bytes = plan->panel_bytes,
            .columns = p->input.width,
            .input = p->input,
            .rounded = p->rounded,
            .totals = (float *)(scratch + p->layout->scratch_bytes),
            .scratch = scratch,
        };
        memset(work.totals, 0, panels * p->layout->panel_rows * p->input.count * sizeof(float));
        p->layout->multiply(&work);
        write_outputs(p, p->targets[i], &work, first);
    }
}

static int64_t rounded_groups(const weight_layout *layout, int64_t tokens, int64_t columns) {
    return layout->group ? tokens * (columns / layout->group) : 0;
}

static void multiply_block(const op_context *context, product *p) {
    const weight_layout *layout = p->layout;
    int64_t tokens = p->input.count, columns = p->input.width, panels = 0;
    if (layout->round) {
        int64_t bytes = rounded_groups(layout, tokens, columns) * layout->group_bytes;
        p->rounded = (rounded_input){p->space.shared, (group_scale *)(p->space.shared + bytes), tokens};
        prism_parallel(context, tokens * CEIL_DIV(columns, ROUND_COLUMNS), 2, 1024, round_task, p);
    }
    for (int64_t i = 0; i < p->count; i++)
        panels += p->plans[i].panels;
    int64_t outputs = tokens * layout->panel_rows;
    int64_t most_work = layout->round ? STRIP_WORK : STRIP_WORK / 8;
    int64_t most = MAX(MIN(STRIP_TOTALS / outputs, most_work / (outputs * columns)), 1);
    int64_t least = MIN(CEIL_DIV(STEADY_WORK, outputs * columns), CEIL_DIV(panels, context->threads));
    least = MAX(least, CEIL_DIV(MIN_WORK, outputs * columns));
    prism_parallel(context, panels, MIN(least, most), most, multiply_task, p);
}

static const weight_layout *layout_of(const op_context *context, const prism_target *target) {
    matrix_plan plan;
    return prism_plan_matrix(context->isa, &target->matrix, &plan) ? plan.layout : NULL;
}

static bool reserve(const op_context *context, const prism_multiply_args *args, int64_t tokens,
                    scratch_space *space) {
    int64_t shared = 0, own = 0;
    for (int64_t i = 0; i < args->target_count; i++) {
        const weight_layout *layout = layout_of(context, &args->targets[i]);
        int64_t group_bytes = layout->group_bytes + (int64_t)sizeof(group_scale);
        shared = MAX(shared, rounded_groups(layout, tokens, args->input.width) * group_bytes);
        own = MAX(own, layout->scratch_bytes);
    }
    return prism_reserve_scratch(context, shared, own + STRIP_TOTALS * sizeof(float), space);
}

// Runs those of a few targets that have the same layout as the first not yet done, and marks them.
static void multiply_alike(const op_context *context, const prism_rows *input, const prism_target *targets,
                           int64_t count, bool *done, product *p) {
    p->count = 0;
    for (int64_t i = 0; i < count; i++) {
        matrix_plan *plan = &p->plans[p->count];
        if (done[i] || !prism_plan_matrix(context->isa, &targets[i].matrix, plan)) continue;
        if (plan->layout != p->plans[0].layout) continue;
        p->targets[p->count++] = &targets[i], done[i] = true;
    }
    p->layout = p->plans[0].layout;
    // Even blocks, because a short last one would unpack every weight for a few tokens.
    int64_t block = CEIL_DIV(input->count, CEIL_DIV(input->count, BLOCK_TOKENS));
    for (p->first_token = 0; p->first_token < input->count; p->first_token += block) {
        p->input = *input;
        p->input.data = row_at(input, p->first_token);
        p->input.count = MIN(block, input->count - p->first_token);
        multiply_block(context, p);
    }
}

void prism_multiply(const op_context *context, void *arguments) {
    const prism_multiply_args *args = arguments;
    product p;
    if (args->input.count == 0 || !reserve(context, args, MIN(args->input.count, BLOCK_TOKENS), &p.space))
        return;
    for (int64_t first = 0; first < args->target_count; first += MAX_TARGETS) {
        int64_t count = MIN(MAX_TARGETS, args->target_count - first);
        bool done[MAX_TARGETS] = {false};
        for (int64_t i = 0; i < count; i++)
            if (!done[i]) multiply_alike(context, &args->input, args->targets + first, count, done, &p);
    }
}
