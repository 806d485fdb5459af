// What both forms of the gated delta rule work on: a chunk of one head's tokens, made ready to use.
//
// The state S is stored transposed, as slabs [key dimension][value dimension]. Its columns are then
// independent, and S·k is a sum of rows that needs no reduction across lanes.

enum { CHUNK = SLAB }; // the most tokens in a chunk

typedef struct {
    int64_t tokens;
    int64_t size;          // of a key
    float *queries, *keys; // normalised, [token][dimension]
    float decay[CHUNK];    // what the state keeps at each token
    float rate[CHUNK];     // how much of its error a token corrects

    // For one slab. The chunkwise form replaces each value with the token's update of the state.
    _Alignas(CACHE_LINE) float values[CHUNK][SLAB];
    float outputs[CHUNK][SLAB];

    // For the chunkwise form only.
    float solve[CHUNK][CHUNK];  // token t's weights on the updates before it
    float attend[CHUNK][CHUNK]; // and, for its output, on those up to it
    float recalled[CHUNK][SLAB];
    float from_start[CHUNK], to_end[CHUNK]; // the decay up to each token, and after it
    float *keys_across;                     // [dimension][token]

    float rest[]; // the room that the pointers share
} delta_chunk;

static int64_t delta_chunk_bytes(int64_t size) {
    return sizeof(delta_chunk) + 3 * CHUNK * size * sizeof(float);
}

static delta_chunk *place_chunk(void *memory, int64_t size) {
    delta_chunk *chunk = memory;
    chunk->size = size;
    chunk->queries = chunk->rest;
    chunk->keys = chunk->queries + CHUNK * size;
    chunk->keys_across = chunk->keys + CHUNK * size;
    return chunk;
}

static void scale_to_length(float *out, const float *in, int64_t size, float epsilon, float length) {
    float squares = dot_product(in, in, size);
    // Squares that overflow would otherwise give plausible zeros.
    scale_values(out, in, isinf(squares) ? NAN : length / sqrtf(squares + epsilon), size);
}

// Above 20 the logarithm is x to the last bit, and further up the exponential overflows.
static float softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }

INLINE void prefetch_token(const prism_delta_args *args, int64_t head, int64_t row) {
    const int64_t key_head = head % args->keys.heads;
    const int64_t key_bytes = args->keys.width * sizeof(float);
    prefetch_range(head_at(&args->keys, row, key_head), 0, key_bytes);
    prefetch_range(head_at(&args->queries, row, key_head), 0, key_bytes);
    prefetch_range(row_at(&args->alpha, row) + head, 0, sizeof(float));
    prefetch_range(row_at(&args->beta, row) + head, 0, sizeof(float));
}

static void load_chunk(const prism_delta_args *args, int64_t head, int64_t first_row, delta_chunk *chunk) {
    const int64_t key_head = head % args->keys.heads;
    const int64_t size = chunk->size;
    const float epsilon = (float)args->epsilon;
    for (int64_t t = 0; t < chunk->tokens; t++) {
        const int64_t row = first_row + t;
        if (t + ROWS_AHEAD < chunk->tokens) prefetch_token(args, head, row + ROWS_AHEAD);
        const float *key = head_at(&args->keys, row, key_head);
        const float *query = head_at(&args->queries, row, key_head);
        scale_to_length(chunk->keys + t * size, key, size, epsilon, 1);
        scale_to_length(chunk->queries + t * size, query, size, epsilon, 1 / sqrtf((float)size));

        const float alpha = row_at(&args->alpha, row)[head] + args->decay_bias[head];
        const float beta = row_at(&args->beta, row)[head];
        chunk->decay[t] = expf(args->decay_rate[head] * softplus(alpha));
        // Both functions would turn an infinity into an ordinary number.
        chunk->rate[t] = isfinite(alpha) && isfinite(beta) ? 1 / (1 + expf(-beta)) : NAN;
    }
}
