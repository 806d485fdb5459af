// The gated delta rule, a head at a time so that its state stays in the cache.
//
// The state is stored transposed, as slabs [key dimension][value dimension]. Its columns are then
// independent, and S·k is a sum of rows that needs no reduction across lanes.

enum { CHUNK = SLAB };

// Up to CHUNK tokens of one head.
typedef struct {
    int64_t tokens, size;
    float *queries, *keys; // normalised, [token][dimension]
    float *keys_across;    // for the chunkwise form, [dimension][token]
    float decay[CHUNK], rate[CHUNK];
    _Alignas(CACHE_LINE) float values[CHUNK][SLAB]; // one slab's; the updates u replace them
    float outputs[CHUNK][SLAB];
    // For the chunkwise form: token t's weights on the updates before it, and on those up to it.
    float solve[CHUNK][CHUNK], attend[CHUNK][CHUNK], read[CHUNK][SLAB];
    float from_start[CHUNK], to_end[CHUNK];
    float rest[];
} delta_chunk;

enum { STATE_VECTORS = 4 };

// One token for some columns of a slab. `read` holds S·k on entry, and on return the same for the next key.
INLINE void delta_step(delta_chunk *c, int64_t t, const float *before, float *after, int column,
                       vfloat *read) {
    const float *key = c->keys + t * c->size, *query = c->queries + t * c->size;
    const float *next_key = t + 1 < c->tokens ? key + c->size : key;
    vfloat decay = splat(c->decay[t]), update[STATE_VECTORS], out[STATE_VECTORS];
    UNROLLED_FOR (int v = 0; v < STATE_VECTORS; v++) {
        update[v] = (load(&c->values[t][column + v * LANES]) - decay * read[v]) * c->rate[t];
        out[v] = read[v] = splat(0);
    }
    for (int64_t d = 0, size = c->size; d < size; d++) {
        vfloat k = splat(key[d]), q = splat(query[d]), next = splat(next_key[d]);
        UNROLLED_FOR (int v = 0; v < STATE_VECTORS; v++) {
            vfloat state = fused(k, update[v], decay * load(before + d * SLAB + column + v * LANES));
            store(after + d * SLAB + column + v * LANES, state);
            out[v] = fused(q, state, out[v]), read[v] = fused(next, state, read[v]);
        }
    }
    UNROLLED_FOR (int v = 0; v < STATE_VECTORS; v++)
        store(&c->outputs[t][column + v * LANES], out[v]);
}

// Mixes the rows of a slab by `rows` rows of weights, into out.
static void mix_new(float *out, const float *weights, int64_t rows, int64_t depth, const float *slab,
                    const float *next) {
    mix(ELEMENT_F32, &(mix_args){out, weights, depth, rows, depth, slab, .overwrite = true, .next = next});
}

static void delta_recurrent(delta_chunk *c, const float *before, float *after) {
    mix_new(c->read[0], c->keys, 1, c->size, before, before + c->size * SLAB);
    for (int column = 0; column < SLAB; column += STATE_VECTORS * LANES) {
        vfloat read[STATE_VECTORS];
        UNROLLED_FOR (int v = 0; v < STATE_VECTORS; v++)
            read[v] = load(&c->read[0][column + v * LANES]);
        for (int64_t t = 0; t < c->tokens; t++)
            delta_step(c, t, t == 0 ? before : after, after, column, read);
    }
}

// The part of the chunkwise form that all slabs share. Decays between tokens are built as products, which
// neither overflow nor cancel as sums of logarithms would.
static void prepare_chunk(delta_chunk *c) {
    for (int64_t d = 0; d < c->size; d++)
        for (int64_t t = 0; t < CHUNK; t++)
            c->keys_across[d * CHUNK + t] = t < c->tokens ? c->keys[t * c->size + d] : 0;
    mix_new(c->solve[0], c->keys, c->tokens, c->size, c->keys_across, NULL);
    mix_new(c->attend[0], c->queries, c->tokens, c->size, c->keys_across, NULL);
    float *between = memset(c->to_end, 0, sizeof c->to_end), from_start = 1;
    for (int64_t t = 0; t < c->tokens; t++) {
        c->from_start[t] = from_start *= c->decay[t];
        for (int s = 0; s < CHUNK; s += LANES) {
            vfloat decay =
                choose(lane_numbers() + s == (int32_t)t, splat(1), load(between + s) * c->decay[t]);
            store(between + s, decay);
            store(&c->solve[t][s], load(&c->solve[t][s]) * decay * -c->rate[t]);
            store(&c->attend[t][s], load(&c->attend[t][s]) * decay);
        }
    }
    for (int64_t d = 0; d < c->size; d++)
        for (int s = 0; s < CHUNK; s += LANES)
            store(c->keys_across + d * CHUNK + s, load(c->keys_across + d * CHUNK + s) * load(c->to_end + s));
}

// Adds, to `rows` rows of out from `first` on, their weights on the updates from `from` up to `to`.
static void mix_updates(delta_chunk *c, float out[][SLAB], float weights[][CHUNK], int64_t first,
                        int64_t rows, int64_t from, int64_t to, const float *keep) {
    mix(ELEMENT_F32, &(mix_args){out[first], &weights[first][from], CHUNK, rows, to - from, c->values[from],
                                 .keep = keep});
}

static void delta_chunkwise(delta_chunk *c, const float *before, float *after) {
    mix_new(c->read[0], c->keys, c->tokens, c->size, before, NULL);
    mix_new(c->outputs[0], c->queries, c->tokens, c->size, before, NULL);
    for (int64_t t = 0; t < c->tokens; t++)
        for (int i = 0; i < SLAB; i += LANES)
            store(&c->values[t][i],
                  (load(&c->values[t][i]) - load(&c->read[t][i]) * c->from_start[t]) * c->rate[t]);
    // Forward substitution, a register tile of rows at a time.
    for (int64_t first = 0; first < c->tokens; first += MIX_ROWS) {
        int64_t rows = MIN(MIX_ROWS, c->tokens - first);
        mix_updates(c, c->values, c->solve, first, rows, 0, first, NULL);
        for (int64_t t = first + 1; t < first + rows; t++)
            mix_updates(c, c->values, c->solve, t, 1, first, t, NULL);
        mix_updates(c, c->outputs, c->attend, first, rows, 0, first + rows, c->from_start + first);
    }
    scale_values(after, before, c->from_start[c->tokens - 1], c->size * SLAB);
    mix_updates(c, (void *)after, (void *)c->keys_across, 0, c->size, 0, c->tokens, NULL);
}

static void normalise(float *out, const float *in, int64_t size, float epsilon, float length) {
    float squares = dot_product(in, in, size);
    scale_values(out, in, isinf(squares) ? NAN : length / sqrtf(squares + epsilon), size);
}

static void load_chunk(const prism_delta_args *a, int64_t head, int64_t first_row, delta_chunk *c) {
    int64_t key_head = head % a->keys.heads;
    for (int64_t t = 0; t < c->tokens; t++) {
        int64_t row = first_row + t;
        normalise(c->keys + t * c->size, head_at(&a->keys, row, key_head), c->size, (float)a->epsilon, 1);
        normalise(c->queries + t * c->size, head_at(&a->queries, row, key_head), c->size, (float)a->epsilon,
                  1 / sqrtf((float)c->size));
        float alpha = row_at(&a->alpha, row)[head] + a->decay_bias[head], beta = row_at(&a->beta, row)[head];
        c->decay[t] = expf(a->decay_rate[head] * (alpha > 20 ? alpha : log1pf(expf(alpha))));
        c->rate[t] = isfinite(alpha) && isfinite(beta) ? 1 / (1 + expf(-beta)) : NAN;
    }
}

static void delta_head(const prism_delta_args *a, const prism_recurrence *s, int64_t head, delta_chunk *c) {
    int64_t size = a->keys.width, width = a->values.width, state_floats = size * ROUND_UP(width, SLAB);
    float *after = s->after + head * state_floats;
    const float *before =
        s->before ? s->before + head * state_floats : memset(after, 0, state_floats * sizeof *after);
    if (s->row_count == 0) memmove(after, before, state_floats * sizeof *after);
    c->size = size, c->queries = c->rest, c->keys = c->queries + CHUNK * size,
    c->keys_across = c->keys + CHUNK * size;
    for (int64_t row = s->first_row, end = row + s->row_count; row < end; row += CHUNK, before = after) {
        c->tokens = MIN(CHUNK, end - row);
        // A lone token has nothing to solve.
        bool chunkwise = a->chunkwise && c->tokens > 1;
        load_chunk(a, head, row, c);
        if (chunkwise) prepare_chunk(c);
        for (int64_t first = 0; first < width; first += SLAB) {
            int64_t count = MIN(SLAB, width - first);
            if (count < SLAB) memset(c->values, 0, sizeof c->values);
            for (int64_t t = 0; t < c->tokens; t++)
                scale_values(c->values[t], head_at(&a->values, row + t, head) + first, 1, count);
            (chunkwise ? delta_chunkwise : delta_recurrent)(c, before + first * size, after + first * size);
            for (int64_t t = 0; t < c->tokens; t++)
                scale_values(head_at(&a->output, row + t, head) + first, c->outputs[t], 1, count);
        }
    }
}

typedef struct {
    const prism_delta_args *args;
    scratch_space space;
} delta_job;

static void delta_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const delta_job *j = job;
    int64_t heads = j->args->values.heads;
    for (int64_t unit = begin; unit < end; unit++)
        delta_head(j->args, &j->args->sequences[unit / heads], unit % heads,
                   thread_scratch(&j->space, thread));
}

static void op_delta(const op_context *context, void *args) {
    delta_job job = {.args = args};
    int64_t bytes = sizeof(delta_chunk) + 3 * CHUNK * job.args->keys.width * sizeof(float);
    if (!prism_reserve_scratch(context, 0, bytes, &job.space)) return;
    prism_parallel(context, job.args->sequence_count * job.args->values.heads, 1, 8, delta_task, &job);
}
