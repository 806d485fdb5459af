// The operations within a row that only encoders, of images and of text, need: layer norm and GELU.

static float mean_of(const float *values, int64_t count) {
    vfloat sum = splat(0);
    for (int64_t i = 0; i < count; i += LANES)
        sum += load_some(values + i, count - i);
    return sum_lanes(sum) / (float)count;
}

static void layer_norm_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_layer_norm_args *a = job;
    int64_t width = a->input.width;
    for (int64_t unit = begin; unit < end; unit++) {
        const float *in = head_number(&a->input, unit);
        float *out = head_number(&a->output, unit);
        // The mean comes off before squaring. A large one would otherwise cancel the variance's digits.
        float mean = mean_of(in, width);
        for (int64_t i = 0; i < width; i += LANES)
            store_some(out + i, load_some(in + i, width - i) - mean, width - i);
        float factor = norm_factor(out, width, a->epsilon);
        for (int64_t i = 0; i < width; i += LANES) {
            int64_t left = width - i;
            vfloat normal = load_some(out + i, left) * factor;
            store_some(out + i, fused(normal, load_some(a->weight + i, left), load_some(a->bias + i, left)),
                       left);
        }
    }
}

static void op_layer_norm(const op_context *context, void *args) {
    const prism_rows *input = &((prism_layer_norm_args *)args)->input;
    parallel_units(context, input->count * input->heads, input->width, layer_norm_task, args);
}

// The normal distribution below x, within 4 parts in 10⁷ of 1: formula 7.1.26 of Abramowitz and Stegun.
INLINE vfloat normal_share(vfloat x) {
    const float terms[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    vfloat z = (vfloat)magnitude(x) * 0.707106781f;
    vfloat t = 1.0f / fused(z, splat(0.3275911f), splat(1));
    vfloat series = splat(1.061405429f);
    UNROLLED_FOR (int i = 0; i < 4; i++)
        series = fused(series, t, splat(terms[i]));
    vfloat tail = series * t * exponential(-(z * z)) * 0.5f;
    return choose(x < 0, tail, 1.0f - tail);
}

// ½(1 + tanh(u)), which is the sigmoid of 2u, for u = √(2/π)·(x + 0.044715x³).
INLINE vfloat tanh_share(vfloat x) {
    const float twice_root = 1.595769122f;
    return sigmoid(x * fused(x * x, splat(twice_root * 0.044715f), splat(twice_root)));
}

static void gelu_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_gelu_args *a = job;
    bool by_tanh = a->by_tanh;
    for (int64_t unit = begin; unit < end; unit++) {
        piece p = piece_number(&a->input, unit);
        const float *in = head_number(&a->input, p.head);
        float *out = head_number(&a->output, p.head);
        for (int64_t i = p.first; i < p.end; i += LANES) {
            vfloat x = load_some(in + i, p.end - i);
            store_some(out + i, x * (by_tanh ? tanh_share(x) : normal_share(x)), p.end - i);
        }
    }
}

static void op_gelu(const op_context *context, void *args) {
    parallel_pieces(context, &((prism_gelu_args *)args)->input, gelu_task, args);
}
