// Adds up the results of each token's experts.

static void blend_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_blend_args *args = job;
    const int64_t terms = args->weights.width;
    for (int64_t unit = begin; unit < end; unit++) {
        const piece p = piece_number(&args->output, unit);
        const int32_t *sources = args->sources + p.head * terms;
        const float *weights = row_at(&args->weights, p.head);
        float *out = row_at(&args->output, p.head);
        for (int64_t i = p.first; i < p.end; i += LANES) {
            vfloat sum = load_some(out + i, p.end - i);
            for (int64_t term = 0; term < terms; term++) {
                const float *in = row_at(&args->input, sources[term]);
                sum = fused(load_some(in + i, p.end - i), splat(weights[term]), sum);
            }
            store_some(out + i, sum, p.end - i);
        }
    }
}

static void op_blend(const op_context *context, void *arguments) {
    const prism_blend_args *args = arguments;
    const int64_t piece_values = MIN(args->output.width, PIECE) * args->weights.width;
    parallel_units(context, piece_count(&args->output), piece_values, blend_task, args);
}
