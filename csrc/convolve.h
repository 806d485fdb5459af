// The causal convolution in front of the delta rule.

enum { CONVOLVE_COLUMNS = 512 };

// Input row t of a sequence, where rows before its first come from the state. Null stands for zeros.
static const float *history_row(const prism_convolve_args *a, const prism_recurrence *s, int64_t t) {
    if (t >= 0) return row_at(&a->input, s->first_row + t);
    return s->before ? s->before + (a->taps.count - 1 + t) * a->input.width : NULL;
}

static void convolve_columns(const prism_convolve_args *a, const prism_recurrence *s, int64_t first,
                             int64_t count) {
    int64_t kept = a->taps.count - 1;
    for (int64_t t = 0; t < s->row_count; t++) {
        vfloat sums[CONVOLVE_COLUMNS / LANES] = {0};
        for (int64_t tap = 0; tap <= kept; tap++) {
            const float *in = history_row(a, s, t - kept + tap), *taps = row_at(&a->taps, tap) + first;
            for (int64_t i = 0; in && i < count; i += LANES)
                sums[i / LANES] = fused(load_some(taps + i, count - i), load_some(in + first + i, count - i),
                                        sums[i / LANES]);
        }
        float *out = row_at(&a->output, s->first_row + t) + first;
        for (int64_t i = 0; i < count; i += LANES)
            store_some(out + i, sums[i / LANES] * sigmoid(sums[i / LANES]), count - i);
    }
    // Oldest first, so that a state updated in place is read before it is overwritten.
    for (int64_t i = 0; i < kept; i++) {
        const float *in = history_row(a, s, s->row_count - kept + i);
        float *out = s->after + i * a->input.width + first;
        if (in) {
            memmove(out, in + first, count * sizeof *out);
        } else {
            memset(out, 0, count * sizeof *out);
        }
    }
}

static void convolve_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_convolve_args *a = job;
    int64_t parts = CEIL_DIV(a->input.width, CONVOLVE_COLUMNS);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t first = unit % parts * CONVOLVE_COLUMNS;
        convolve_columns(a, &a->sequences[unit / parts], first,
                         MIN(CONVOLVE_COLUMNS, a->input.width - first));
    }
}

static void op_convolve(const op_context *context, void *args) {
    const prism_convolve_args *a = args;
    prism_parallel(context, a->sequence_count * CEIL_DIV(a->input.width, CONVOLVE_COLUMNS), 1, 8,
                   convolve_task, args);
}
