// Attention in an encoder, where each row sees every row of its own text and nothing is cached.
//
// A vector's lanes are queries, so the softmax needs no sums across lanes, heads of any size fill the
// vectors, and keys and values are read as they lie. Each lane's arithmetic is its own, so no text affects
// another.

enum {
    QUERY_VECTORS = 2,                   // the most that are at work together
    QUERY_BLOCK = QUERY_VECTORS * LANES, // queries
    WITHIN_TILE = LANES == 8 ? 6 : 8,    // the keys, or columns of values, whose sums stay in registers
    WITHIN_COLUMNS = LANES == 8 ? 4 : 8, // likewise, but a divisor of the usual head sizes
};

typedef struct {
    const prism_attend_within_args *args;
    scratch_space space;
} within_job;

// One head of one text.
typedef struct {
    float *queries;
    const float *keys, *values;
    int64_t query_stride, key_stride, value_stride;
    int64_t length, size;
    // Both have QUERY_BLOCK floats for each entry.
    float *columns; // of the queries, and later of their results
    float *scores;  // for each key
} text_head;

// out[i] = Σ factors[i · across + j · along] · in[j] over j < depth, for each i < count.
INLINE void within_tile(float *out, int count, const float *factors, int64_t across, int64_t along,
                        const float *in, int64_t depth, int vectors) {
    vfloat sums[MAX(WITHIN_TILE, WITHIN_COLUMNS)][QUERY_VECTORS] = {0};
    for (int64_t j = 0; j < depth; j++)
        UNROLLED_FOR (int i = 0; i < count; i++) {
            vfloat factor = splat(factors[i * across + j * along]);
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[i][v] = fused(factor, load(in + j * QUERY_BLOCK + v * LANES), sums[i][v]);
        }
    UNROLLED_FOR (int i = 0; i < count; i++)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            store(out + i * QUERY_BLOCK + v * LANES, sums[i][v]);
}

// Like within_tile, for any count.
INLINE void within_product(float *out, int64_t count, int tile, const float *factors, int64_t across,
                           int64_t along, const float *in, int64_t depth, int vectors) {
    if (count < tile) {
        for (int64_t i = 0; i < count; i++)
            within_tile(out + i * QUERY_BLOCK, 1, factors + i * across, across, along, in, depth, vectors);
        return;
    }
    for (int64_t next = 0; next < count; next += tile) {
        const int64_t i = MIN(next, count - tile); // the last tile overlaps the one before
        within_tile(out + i * QUERY_BLOCK, tile, factors + i * across, across, along, in, depth, vectors);
    }
}

// Moves up to LANES queries into the lanes of the columns.
static void queries_to_lanes(const text_head *h, const float *queries, int64_t count, float *columns) {
    const float scale = 1 / sqrtf((float)h->size);
    for (int64_t first = 0; first < h->size; first += LANES) {
        vint square[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++) {
            const float *query = queries + MIN(i, count - 1) * h->query_stride;
            square[i] = (vint)(load_some(query + first, h->size - first) * scale);
        }
        transpose(square);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            store_int(columns + (first + i) * QUERY_BLOCK, square[i]);
    }
}

// Moves results out of the lanes of the columns, to where their queries were.
static void lanes_to_results(const text_head *h, float *results, int64_t count, const float *columns,
                             const vfloat *totals) {
    const vfloat scale = 1.0f / *totals;
    for (int64_t first = 0; first < h->size; first += LANES) {
        vint square[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            square[i] = (vint)(load(columns + (first + i) * QUERY_BLOCK) * scale);
        transpose(square);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            if (i < count)
                store_some(results + i * h->query_stride + first, (vfloat)square[i], h->size - first);
    }
}

// Turns one vector of each key's scores into weights, and returns their totals.
INLINE vfloat weigh_scores(float *scores, int64_t keys) {
    vfloat largest = load(scores);
    for (int64_t key = 1; key < keys; key++)
        largest = greater(largest, load(scores + key * QUERY_BLOCK));
    vfloat totals = splat(0);
    for (int64_t key = 0; key < keys; key++) {
        vfloat weights = exponential(load(scores + key * QUERY_BLOCK) - largest);
        store(scores + key * QUERY_BLOCK, weights);
        totals += weights;
    }
    return totals;
}

INLINE void attend_queries(const text_head *h, int64_t first, int vectors) {
    vfloat totals[QUERY_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const int64_t row = first + v * LANES;
        queries_to_lanes(h, h->queries + row * h->query_stride, h->length - row, h->columns + v * LANES);
    }
    within_product(h->scores, h->length, WITHIN_TILE, h->keys, h->key_stride, 1, h->columns, h->size,
                   vectors);
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        totals[v] = weigh_scores(h->scores + v * LANES, h->length);
    within_product(h->columns, h->size, WITHIN_COLUMNS, h->values, 1, h->value_stride, h->scores, h->length,
                   vectors);
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const int64_t row = first + v * LANES;
        lanes_to_results(h, h->queries + row * h->query_stride, h->length - row, h->columns + v * LANES,
                         &totals[v]);
    }
}

// Units are the heads of all texts, end to end.
static void within_task(const void *job, int64_t begin, int64_t end, int64_t thread) {
    const within_job *w = job;
    const prism_attend_within_args *a = w->args;
    const int64_t heads = a->queries.heads;
    int64_t text = 0;
    int64_t first_row = 0;
    for (int64_t unit = begin; unit < end; unit++) {
        for (; text < unit / heads; text++)
            first_row += a->lengths[text];
        text_head h = {
            .queries = head_at(&a->queries, first_row, unit % heads),
            .keys = head_at(&a->keys, first_row, unit % heads),
            .values = head_at(&a->values, first_row, unit % heads),
            .query_stride = a->queries.stride,
            .key_stride = a->keys.stride,
            .value_stride = a->values.stride,
            .length = a->lengths[text],
            .size = a->queries.width,
            .columns = thread_scratch(&w->space, thread),
        };
        h.scores = h.columns + ROUND_UP(h.size, LANES) * QUERY_BLOCK;
        for (int64_t first = 0; first < h.length; first += QUERY_BLOCK) {
            if (h.length - first > LANES) {
                attend_queries(&h, first, QUERY_VECTORS);
            } else {
                attend_queries(&h, first, 1);
            }
        }
    }
}

static void op_attend_within(const op_context *context, void *args) {
    within_job job = {.args = args};
    const prism_attend_within_args *a = args;
    int64_t longest = 1;
    for (int64_t text = 0; text < a->text_count; text++)
        longest = MAX(longest, a->lengths[text]);
    const int64_t entries = ROUND_UP(a->queries.width, LANES) + longest;
    if (!prism_reserve_scratch(context, 0, entries * QUERY_BLOCK * (int64_t)sizeof(float), &job.space))
        return;
    parallel_units(context, a->text_count * a->queries.heads, longest * longest, within_task, &job);
}
