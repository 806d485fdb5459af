// The blockwise Walsh-Hadamard transform.

// The stages within a vector. In each, a lane adds its partner, or is subtracted from it if it is the second.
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
                    const int partner = j | 1 << stage;
                    const vfloat difference = v[j] - v[partner];
                    v[j] += v[partner];
                    v[partner] = difference;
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
                const float difference = x[i] - x[i + stride];
                x[i] += x[i + stride];
                x[i + stride] = difference;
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

// Copies a row's values from `first` up to `end` out of their parts, into the order of the transform.
static void gather_parts(const prism_hadamard_args *args, const float *in, float *out, int64_t first,
                         int64_t end) {
    const int64_t part = args->input.width / MAX(args->order_count, 1);
    const float *signs = args->inverse ? NULL : args->signs;
    for (int64_t i = first; i < end;) {
        const int64_t count = MIN(part - i % part, end - i);
        const float *source = args->order ? in + args->order[i / part] * part + i % part : in + i;
        apply_signs(out + i, source, signs ? signs + i : NULL, 1, count);
        i += count;
    }
}

// A unit is one block of one row.
static void hadamard_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    (void)thread;
    const prism_hadamard_args *args = job;
    const int64_t blocks = args->input.width / args->block;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t first = unit % blocks * args->block;
        float *out = row_at(&args->output, unit / blocks);
        gather_parts(args, row_at(&args->input, unit / blocks), out, first, first + args->block);
        transform_block(out + first, args->block);
        const float *signs = args->inverse && args->signs ? args->signs + first : NULL;
        apply_signs(out + first, out + first, signs, 1 / sqrtf((float)args->block), args->block);
    }
}

static void op_hadamard(const op_context *context, void *arguments) {
    const prism_hadamard_args *args = arguments;
    const int64_t blocks = args->input.count * (args->input.width / args->block);
    parallel_units(context, blocks, args->block, hadamard_task, args);
}
