// Low-rank terms, in two passes: each row's coefficients, then their multiples of the up rows.

typedef struct {
    const prism_low_rank_args *args;
    float *coefficients; // [term][row][rank]
} low_rank_job;

static int64_t coefficient_count(const prism_low_rank *term) { return term->input.count * term->down.count; }

static void coefficient_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const low_rank_job *j = job;
    const prism_low_rank *term = j->args->terms;
    for (int64_t unit = begin, first = 0; unit < end; unit++) {
        while (unit - first >= coefficient_count(term))
            first += coefficient_count(term++);
        int64_t row = (unit - first) / term->down.count, rank = (unit - first) % term->down.count;
        float product = dot_product(row_at(&term->down, rank), row_at(&term->input, row), term->input.width);
        j->coefficients[unit] = (float)term->scale * product;
    }
}

static void add_term_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const low_rank_job *j = job;
    const prism_low_rank *term = j->args->terms;
    const float *coefficients = j->coefficients;
    for (int64_t unit = begin, first = 0; unit < end; unit++) {
        for (; unit - first >= piece_count(&term->output); term++)
            first += piece_count(&term->output), coefficients += coefficient_count(term);
        piece p = piece_number(&term->output, unit - first);
        float *out = row_at(&term->output, p.head);
        for (int64_t rank = 0; rank < term->up.count; rank++) {
            const float *up = row_at(&term->up, rank);
            vfloat coefficient = splat(coefficients[p.head * term->up.count + rank]);
            for (int64_t i = p.first; i < p.end; i += LANES) {
                int64_t left = p.end - i;
                store_some(out + i, fused(coefficient, load_some(up + i, left), load_some(out + i, left)),
                           left);
            }
        }
    }
}

static void op_low_rank(const op_context *context, void *arguments) {
    const prism_low_rank_args *args = arguments;
    int64_t coefficients = 0, pieces = 0;
    for (int64_t i = 0; i < args->term_count; i++)
        coefficients += coefficient_count(&args->terms[i]), pieces += piece_count(&args->terms[i].output);
    scratch_space space;
    if (pieces == 0 || !prism_reserve_scratch(context, coefficients * sizeof(float), 0, &space)) return;
    low_rank_job job = {args, (float *)space.shared};
    parallel_units(context, coefficients, args->terms[0].input.width, coefficient_task, &job);
    parallel_units(context, pieces, PIECE, add_term_task, &job);
}
