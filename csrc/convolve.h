// The causal convolution in front of the delta rule.

enum { MAX_CONVOLVED_COLUMNS = 512 }; // at once: their sums stay in the L1 cache

// Input row t of a sequence, where rows before its first come from the state. Null stands for zeros.
static const float *history_row(const prism_convolve_args *args, const prism_recurrence *sequence,
                                int64_t t) {
    if (t >= 0) return row_at(&args->input, sequence->first_row + t);
    if (!sequence->before) return NULL;
    return sequence->before + (args->taps.count - 1 + t) * args->input.width;
}

static void convolve_row(const prism_convolve_args *args, const prism_recurrence *sequence, int64_t t,
                         int64_t first, int64_t count) {
    vfloat sums[MAX_CONVOLVED_COLUMNS / LANES] = {0};
    for (int64_t tap = 0; tap < args->taps.count; tap++) {
        const float *in = history_row(args, sequence, t + tap + 1 - args->taps.count);
        if (!in) continue;
        const float *weights = row_at(&args->taps, tap) + first;
        for (int64_t i = 0; i < count; i += LANES) {
            vfloat inputs = load_some(in + first + i, count - i);
            sums[i / LANES] = fused(load_some(weights + i, count - i), inputs, sums[i / LANES]);
        }
    }
    float *out = row_at(&args->output, sequence->first_row + t) + first;
    for (int64_t i = 0; i < count; i += LANES)
        store_some(out + i, sums[i / LANES] * sigmoid(sums[i / LANES]), count - i);
}

// Oldest first, so that a state updated in place is read before it is overwritten.
static void keep_last_rows(const prism_convolve_args *args, const prism_recurrence *sequence, int64_t first,
                           int64_t count) {
    const int64_t kept = args->taps.count - 1;
    for (int64_t i = 0; i < kept; i++) {
        const float *in = history_row(args, sequence, sequence->row_count - kept + i);
        float *out = sequence->after + i * args->input.width + first;
        if (in) {
            memmove(out, in + first, count * sizeof *out);
        } else {
            memset(out, 0, count * sizeof *out);
        }
    }
}

typedef struct {
    const prism_convolve_args *args;
    int64_t unit_columns;
} convolve_job;

// A unit is some columns of one sequence.
static void convolve_task(const void *argument, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const convolve_job *job = argument;
    const prism_convolve_args *args = job->args;
    const int64_t parts = CEIL_DIV(args->input.width, job->unit_columns);
    for (int64_t unit = begin; unit < end; unit++) {
        const prism_recurrence *sequence = &args->sequences[unit / parts];
        const int64_t first = unit % parts * job->unit_columns;
        const int64_t count = MIN(job->unit_columns, args->input.width - first);
        for (int64_t t = 0; t < sequence->row_count; t++) {
            if (t + ROWS_AHEAD < sequence->row_count) {
                const int64_t row = sequence->first_row + t + ROWS_AHEAD;
                prefetch_range(row_at(&args->input, row) + first, 0, count * sizeof(float));
                prefetch_to_write(row_at(&args->output, row) + first, count * sizeof(float));
            }
            convolve_row(args, sequence, t, first, count);
        }
        keep_last_rows(args, sequence, first, count);
    }
}

static void op_convolve(const op_context *context, void *arguments) {
    const prism_convolve_args *args = arguments;
    const int64_t width = args->input.width;
    // Each thread gets the same number of parts, and no two parts share a cache line.
    const int64_t parts = ROUND_UP(CEIL_DIV(width, MAX_CONVOLVED_COLUMNS), context->threads);
    const int64_t line_columns = CACHE_LINE / sizeof(float);
    const convolve_job job = {.args = args, .unit_columns = ROUND_UP(CEIL_DIV(width, parts), line_columns)};
    const int64_t units = args->sequence_count * CEIL_DIV(width, job.unit_columns);
    prism_parallel(context, units, 1, 8, convolve_task, &job);
}
