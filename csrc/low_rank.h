// Low-rank terms, in two passes: each row's coefficients, then their multiples of the up rows.

typedef struct {
    const prism_low_rank_args *args;
    float *coefficients; // [term][row][rank]
} low_rank_job;

static int64_t coefficient_count(const prism_low_rank *term) { return term->input.count * term->down.count; }

// Units are the coefficients of all terms, end to end.
static void coefficient_task(const void *argument, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const low_rank_job *job = argument;
    const prism_low_rank *term = job->args->terms;
    int64_t term_start = 0;
    for (int64_t unit = begin; unit < end; unit++) {
        while (unit - term_start >= coefficient_count(term)) {
            term_start += coefficient_count(term);
            term++;
        }
        const float *input = row_at(&term->input, (unit - term_start) / term->down.count);
        const float *down = row_at(&term->down, (unit - term_start) % term->down.count);
        job->coefficients[unit] = (float)term->scale * dot_product(down, input, term->input.width);
    }
}

static void add_term(const prism_low_rank *term, const float *coefficients, piece part) {
    float *out = row_at(&term->output, part.head);
    for (int64_t rank = 0; rank < term->up.count; rank++) {
        const float *up = row_at(&term->up, rank);
        const vfloat coefficient = splat(coefficients[part.head * term->up.count + rank]);
        for (int64_t i = part.first; i < part.end; i += LANES) {
            const int64_t left = part.end - i;
            const vfloat sum = fused(coefficient, load_some(up + i, left), load_some(out + i, left));
            store_some(out + i, sum, left);
        }
    }
}

// Units are the pieces of all terms' outputs, end to end.
static void add_term_task(const void *argument, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const low_rank_job *job = argument;
    const prism_low_rank *term = job->args->terms;
    const float *coefficients = job->coefficients;
    int64_t term_start = 0;
    for (int64_t unit = begin; unit < end; unit++) {
        while (unit - term_start >= piece_count(&term->output)) {
            term_start += piece_count(&term->output);
            coefficients += coefficient_count(term);
            term++;
        }
        add_term(term, coefficients, piece_number(&term->output, unit - term_start));
    }
}

static void op_low_rank(const op_context *context, void *arguments) {
    const prism_low_rank_args *args = arguments;
    int64_t coefficients = 0;
    int64_t pieces = 0;
    for (int64_t i = 0; i < args->term_count; i++) {
        coefficients += coefficient_count(&args->terms[i]);
        pieces += piece_count(&args->terms[i].output);
    }
    scratch_space space;
    if (pieces == 0 || !prism_reserve_scratch(context, coefficients * sizeof(float), 0, &space)) return;
    const low_rank_job job = {.args = args, .coefficients = (float *)space.shared};
    parallel_units(context, coefficients, args->terms[0].input.width, coefficient_task, &job);
    parallel_units(context, pieces, PIECE, add_term_task, &job);
}
