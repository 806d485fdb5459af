// The gated delta rule, a token at a time. Each token decays the state, corrects what the state recalls for
// the token's key toward its value, and reads the state with its query.

enum { STATE_VECTORS = 4 }; // the columns in registers at once

// Some columns of a slab of the state. `after` may be `before`.
typedef struct {
    const float *before;
    float *after;
    int column;
} state_columns;

// What the state recalls for the chunk's first key, summed in the order that delta_token uses for later ones.
INLINE void recall_first(const delta_chunk *chunk, const state_columns *state, int vectors,
                         vfloat *recalled) {
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        recalled[v] = splat(0);
    for (int64_t d = 0; d < chunk->size; d++) {
        const float *row = state->before + d * SLAB + state->column;
        // The next slab is most likely the next to be wanted.
        prefetch_lines(row, chunk->size * SLAB * sizeof *row, vectors * VECTOR_BYTES);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            recalled[v] = fused(splat(chunk->keys[d]), load(row + v * LANES), recalled[v]);
    }
}

// `recalled` holds S·k on entry, and on return the same for the next key, which saves a pass over the state.
INLINE void delta_token(delta_chunk *chunk, int64_t t, const state_columns *state, int vectors,
                        vfloat *recalled) {
    const int64_t size = chunk->size;
    const float *key = chunk->keys + t * size;
    const float *query = chunk->queries + t * size;
    const float *next_key = t + 1 < chunk->tokens ? key + size : key;
    const float *before = (t == 0 ? state->before : state->after) + state->column;
    float *after = state->after + state->column;
    const vfloat decay = splat(chunk->decay[t]);

    vfloat update[STATE_VECTORS], out[STATE_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vfloat value = load(&chunk->values[t][state->column + v * LANES]);
        update[v] = (value - decay * recalled[v]) * chunk->rate[t];
        out[v] = splat(0);
        recalled[v] = splat(0);
    }
    for (int64_t d = 0; d < size; d++) {
        const vfloat key_part = splat(key[d]);
        const vfloat query_part = splat(query[d]);
        const vfloat next_part = splat(next_key[d]);
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vfloat row = fused(key_part, update[v], decay * load(before + d * SLAB + v * LANES));
            store(after + d * SLAB + v * LANES, row);
            out[v] = fused(query_part, row, out[v]);
            recalled[v] = fused(next_part, row, recalled[v]);
        }
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        store(&chunk->outputs[t][state->column + v * LANES], out[v]);
}

INLINE void delta_vectors(delta_chunk *chunk, const state_columns *state, int vectors) {
    vfloat recalled[STATE_VECTORS];
    recall_first(chunk, state, vectors, recalled);
    for (int64_t t = 0; t < chunk->tokens; t++)
        delta_token(chunk, t, state, vectors, recalled);
}

// Runs a slab's columns from state.column up to `end`: all of them, or one half.
static void delta_recurrent(delta_chunk *chunk, state_columns state, int end) {
    for (; state.column + STATE_VECTORS * LANES <= end; state.column += STATE_VECTORS * LANES)
        delta_vectors(chunk, &state, STATE_VECTORS);
    const bool half_fills_registers = STATE_VECTORS * LANES <= SLAB / 2;
    if (!half_fills_registers && state.column < end) delta_vectors(chunk, &state, STATE_VECTORS / 2);
}
