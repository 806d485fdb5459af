// Products of a mixture of experts, all in one parallel job. A unit of work is one panel of one share: an
// expert with the few rows that chose it. No two shares have the same inputs, so a thread rounds them itself,
// into its own cache, and nobody waits between rounding and multiplying.
#include "multiply.h"

// The most shares in a run: a few milliseconds, so that an abort is prompt.
enum { MAX_RUN_SHARES = 4 };

typedef struct {
    const prism_experts_args *args;
    product first;        // the product of expert 0, with no inputs yet
    int64_t input_offset; // where a thread's inputs start in its scratch space
} experts_job;

// What a thread keeps of one input row: its rounded form, or a copy for the layouts that read floats.
static int64_t input_bytes(const weight_layout *layout, int64_t columns) {
    return layout->round ? rounded_bytes(layout, columns) : columns * (int64_t)sizeof(float);
}

// Makes a share an ordinary product of one block. The product points into `targets`.
static product product_of(const experts_job *job, const prism_share *share, int64_t thread,
                          prism_target *targets) {
    product p = job->first;
    for (int64_t i = 0; i < p.target_count; i++) {
        const int64_t expert_bytes = p.plans[i].panels * p.plans[i].panel_bytes;
        targets[i] = *p.targets[i];
        targets[i].matrix.data = (uint8_t *)targets[i].matrix.data + share->expert * expert_bytes;
        targets[i].output.data = row_at(&targets[i].output, share->first_row);
        p.targets[i] = &targets[i];
    }
    p.end_token = share->row_count;
    p.block_tokens = share->row_count;
    p.space.shared = (uint8_t *)thread_scratch(&p.space, thread) + job->input_offset;
    p.input.data = (float *)p.space.shared;
    p.input.stride = p.input.width;
    return p;
}

static void gather_inputs(const prism_experts_args *args, const prism_share *share, const product *p) {
    const rounded_input block = rounded_block(p, 0);
    for (int64_t token = 0; token < share->row_count; token++) {
        const int64_t row = share->first_row + token;
        const float *input = row_at(&args->product.input, args->sources ? args->sources[row] : row);
        if (p->layout->round) {
            p->layout->round(input, &block, token, 0, groups_in_row(p->layout, p->input.width));
        } else {
            memcpy(row_at(&p->input, token), input, p->input.width * sizeof *input);
        }
    }
}

// Units are the panels of all targets, end to end, for one share after another.
static void experts_task(const void *argument, int64_t begin, int64_t end, int64_t thread) {
    const experts_job *job = argument;
    const int64_t panels = job->first.panels;
    for (int64_t number = begin / panels; number * panels < end; number++) {
        const prism_share *share = &job->args->shares[number];
        const int64_t first_unit = number * panels;
        prism_target targets[MAX_TARGETS];
        const product p = product_of(job, share, thread, targets);
        gather_inputs(job->args, share, &p);
        prism_multiply_strips(&p, MAX(begin - first_unit, 0), MIN(end - first_unit, panels), thread);
    }
}

// Reserves what the most demanding of the targets needs.
static bool reserve(const op_context *context, experts_job *job) {
    const prism_multiply_args *args = &job->args->product;
    int64_t inputs = 0;
    int64_t own = 0;
    for (int64_t i = 0; i < args->target_count; i++) {
        matrix_plan plan;
        if (!prism_plan_matrix(context->isa, &args->targets[i].matrix, &plan)) continue;
        inputs = MAX(inputs, PRISM_SHARE_ROWS * input_bytes(plan.layout, args->input.width));
        own = MAX(own, plan.layout->scratch_bytes);
    }
    job->input_offset = ROUND_UP(own + STRIP_TOTALS * (int64_t)sizeof(float), CACHE_LINE);
    return prism_reserve_scratch(context, 0, job->input_offset + inputs, &job->first.space);
}

static void multiply_shares(const op_context *context, const experts_job *job) {
    const product *p = &job->first;
    const int64_t units = job->args->share_count * p->panels;
    // Each run rounds its inputs again, so it takes a quarter of a share, if every thread still gets one.
    const int64_t min_run = MIN(CEIL_DIV(p->panels, 4), CEIL_DIV(units, context->threads));
    prism_parallel(context, units, min_run, MAX_RUN_SHARES * p->panels, experts_task, job);
}

void prism_multiply_experts(const op_context *context, void *arguments) {
    const prism_experts_args *args = arguments;
    experts_job job = {
        .args = args,
        .first = {.input = args->product.input, .write_strip = prism_kernels(context->isa)->write_strip},
    };
    if (args->share_count == 0 || !reserve(context, &job)) return;
    for (target_cursor at = {0}; prism_next_product(context, &args->product, &at, &job.first);)
        multiply_shares(context, &job);
}
