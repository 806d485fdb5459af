// The blockwise Walsh-Hadamard transform.

INLINE vfloat transform_lanes(vfloat v) {
    UNROLLED_FOR (int bit = 0; bit < LANE_BITS; bit++) {
        vuint turn_second = (vuint)(lane_numbers() >> bit) << 31;
        v = (vfloat)swap_lanes((vint)v, 1 << bit) + (vfloat)((vuint)v ^ turn_second);
    }
    return v;
}

// Runs `stages` butterfly stages from a stride up, in registers.
INLINE void butterflies(float *x, int64_t block, int64_t stride, int stages) {
    int count = 1 << stages;
    for (int64_t first = 0; first < block; first += count * stride)
        for (int64_t i = first; i < first + stride; i += LANES) {
            vfloat v[8];
            UNROLLED_FOR (int j = 0; j < count; j++)
                v[j] = load(x + i + j * stride);
            UNROLLED_FOR (int stage = 0; stage < stages; stage++)
                UNROLLED_FOR (int j = 0; j < count; j++) {
                    if (j >> stage & 1) continue;
                    vfloat a = v[j], b = v[j | 1 << stage];
                    v[j] = a + b, v[j | 1 << stage] = a - b;
                }
            UNROLLED_FOR (int j = 0; j < count; j++)
                store(x + i + j * stride, v[j]);
        }
}

static void transform_block(float *x, int64_t block) {
    if (block < LANES) {
        for (int64_t stride = 1; stride < block; stride *= 2)
            for (int64_t i = 0; i < block; i++) {
                if (i & stride) continue;
                float a = x[i], b = x[i + stride];
                x[i] = a + b, x[i + stride] = a - b;
            }
        return;
    }
    for (int64_t i = 0; i < block; i += LANES)
        store(x + i, transform_lanes(load(x + i)));
    int64_t stride = LANES;
    for (; 8 * stride <= block; stride *= 8)
        butterflies(x, block, stride, 3);
    for (; stride < block; stride *= 2)
        butterflies(x, block, stride, 1);
}

// out = in ⊙ signs · factor. signs may be null.
static void apply_signs(float *out, const float *in, const float *signs, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        vfloat v = load_some(in + i, count - i) * factor;
        store_some(out + i, signs ? v * load_some(signs + i, count - i) : v, count - i);
    }
}

static void hadamard_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_hadamard_args *a = job;
    int64_t blocks = a->input.width / a->block, part = a->input.width / MAX(a->order_count, 1);
    const float *signs_before = a->inverse ? NULL : a->signs, *signs_after = a->inverse ? a->signs : NULL;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t first = unit % blocks * a->block, last = first + a->block;
        const float *in = row_at(&a->input, unit / blocks);
        float *out = row_at(&a->output, unit / blocks);
        for (int64_t i = first, count; i < last; i += count) {
            count = MIN(part - i % part, last - i);
            const float *source = a->order ? in + a->order[i / part] * part + i % part : in + i;
            apply_signs(out + i, source, signs_before ? signs_before + i : NULL, 1, count);
        }
        transform_block(out + first, a->block);
        apply_signs(out + first, out + first, signs_after ? signs_after + first : NULL,
                    1 / sqrtf((float)a->block), a->block);
    }
}

static void op_hadamard(const op_context *context, void *args) {
    const prism_hadamard_args *a = args;
    parallel_units(context, a->input.count * (a->input.width / a->block), a->block, hadamard_task, args);
}
