// The operations that work within a row: norms, RoPE, gates and the finiteness check.

// Values in a task: at least a microsecond's worth, to repay handing it to another core.
enum { MIN_VALUES = 8192, MAX_VALUES = 1 << 18 };

static void parallel_units(const op_context *context, int64_t units, int64_t unit_values, task_function *task,
                           const void *job) {
    prism_parallel(context, units, CEIL_DIV(MIN_VALUES, unit_values), CEIL_DIV(MAX_VALUES, unit_values), task,
                   job);
}

static float *head_number(const prism_rows *rows, int64_t n) {
    return head_at(rows, n / rows->heads, n % rows->heads);
}

// What gives the values a mean square of 1.
INLINE float norm_factor(const float *values, int64_t count, double epsilon) {
    float squares = dot_product(values, values, count);
    // Squares that overflow would otherwise turn the head into plausible zeros.
    return isinf(squares) ? NAN : 1 / sqrtf(squares / (float)count + (float)epsilon);
}

static void norm_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_norm_args *args = job;
    int64_t width = args->input.width;
    for (int64_t unit = begin; unit < end; unit++) {
        const float *in = head_number(&args->input, unit);
        float *out = head_number(&args->output, unit);
        float factor = norm_factor(in, width, args->epsilon);
        for (int64_t i = 0; i < width; i += LANES)
            store_some(out + i,
                       load_some(in + i, width - i) * factor * load_some(args->weight + i, width - i),
                       width - i);
    }
}

static void op_norm(const op_context *context, void *args) {
    const prism_rows *input = &((prism_norm_args *)args)->input;
    parallel_units(context, input->count * input->heads, input->width, norm_task, args);
}

INLINE void turn_pairs(float *restrict first, float *restrict second, int step, const float *restrict angles,
                       int64_t pairs) {
    for (int64_t i = 0; i < pairs; i++) {
        const float u = first[i * step];
        const float v = second[i * step];
        const float cosine = angles[i];
        const float sine = angles[pairs + i];
        first[i * step] = u * cosine - v * sine;
        second[i * step] = u * sine + v * cosine;
    }
}

static void rope_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_rope_args *args = job;
    int64_t pairs = args->angles.width / 2;
    for (int64_t unit = begin; unit < end; unit++) {
        float *head = head_number(&args->values, unit);
        const float *angles = row_at(&args->angles, unit / args->values.heads);
        if (args->adjacent) {
            turn_pairs(head, head + 1, 2, angles, pairs);
        } else {
            turn_pairs(head, head + pairs, 1, angles, pairs);
        }
    }
}

static void op_rope(const op_context *context, void *args) {
    const prism_rows *values = &((prism_rope_args *)args)->values;
    parallel_units(context, values->count * values->heads, values->width, rope_task, args);
}

// A piece is a unit small enough that one long row can be shared out.
enum { PIECE = 1024 };

typedef struct {
    int64_t head, first, end;
} piece;

static int64_t piece_count(const prism_rows *rows) {
    return rows->count * rows->heads * CEIL_DIV(rows->width, PIECE);
}

static piece piece_number(const prism_rows *rows, int64_t n) {
    int64_t per_head = CEIL_DIV(rows->width, PIECE);
    int64_t first = n % per_head * PIECE;
    return (piece){.head = n / per_head, .first = first, .end = MIN(first + PIECE, rows->width)};
}

static void parallel_pieces(const op_context *context, const prism_rows *rows, task_function *task,
                            const void *job) {
    parallel_units(context, piece_count(rows), MIN(rows->width, PIECE), task, job);
}

// A gate that is not finite never gives a finite result.
INLINE vfloat activate(enum prism_activation activation, vfloat gate) {
    if (activation == PRISM_SILU) return gate * sigmoid(gate);
    if (activation == PRISM_SIGMOID) return sigmoid(gate) + (gate - gate);
    const vfloat positive = (gate + (vfloat)magnitude(gate)) * 0.5f;
    return positive * positive;
}

static void gate_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_gate_args *args = job;
    const enum prism_activation activation = args->activation;
    for (int64_t unit = begin; unit < end; unit++) {
        piece p = piece_number(&args->input, unit);
        const float *in = head_number(&args->input, p.head);
        const float *gates = head_number(&args->gate, p.head);
        float *out = head_number(&args->output, p.head);
        for (int64_t i = p.first; i < p.end; i += LANES) {
            vfloat factor = activate(activation, load_some(gates + i, p.end - i));
            store_some(out + i, load_some(in + i, p.end - i) * factor, p.end - i);
        }
    }
}

static void op_gate(const op_context *context, void *args) {
    parallel_pieces(context, &((prism_gate_args *)args)->input, gate_task, args);
}

static void finite_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    prism_finite_args *args = (prism_finite_args *)job;
    vint top = {0};
    for (int64_t unit = begin; unit < end; unit++) {
        piece p = piece_number(&args->input, unit);
        const float *in = head_number(&args->input, p.head);
        for (int64_t i = p.first; i < p.end; i += LANES)
            top = larger(top, magnitude(load_some(in + i, p.end - i)));
    }
    if (largest_lane(top)[0] >= INFINITY_BITS) __atomic_store_n(&args->found, 1, __ATOMIC_RELAXED);
}

static void op_finite(const op_context *context, void *args) {
    parallel_pieces(context, &((prism_finite_args *)args)->input, finite_task, args);
}
