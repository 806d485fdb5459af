// The gated delta rule for a whole chunk at once, as matrix products and one triangular solve. It agrees with
// the recurrent form only to rounding.

// Writes to out the mixtures of a slab's rows that `rows` rows of weights give.
static void mix_new(float *out, const float *weights, int64_t rows, int64_t depth, const float *slab) {
    const mix_args args = {.out = out,
                           .weights = weights,
                           .weight_stride = depth,
                           .rows = rows,
                           .depth = depth,
                           .slab = slab,
                           .overwrite = true};
    mix(ELEMENT_F32, &args);
}

// Weighs each pair of tokens by the decay between them. Decays are built as products, which neither overflow
// nor cancel as sums of logarithms would.
static void apply_decays(delta_chunk *chunk) {
    // The decay from each token to token t, and 0 for tokens after t. At the end, t is the last.
    float *between = chunk->to_end;
    memset(between, 0, sizeof chunk->to_end);
    float from_start = 1;
    for (int64_t t = 0; t < chunk->tokens; t++) {
        from_start *= chunk->decay[t];
        chunk->from_start[t] = from_start;
        for (int s = 0; s < CHUNK; s += LANES) {
            vint is_own = lane_numbers() + s == (int32_t)t;
            vfloat decay = choose(is_own, splat(1), load(between + s) * chunk->decay[t]);
            store(between + s, decay);
            store(&chunk->solve[t][s], load(&chunk->solve[t][s]) * decay * -chunk->rate[t]);
            store(&chunk->attend[t][s], load(&chunk->attend[t][s]) * decay);
        }
    }
}

// The part that all slabs share.
static void prepare_chunkwise(delta_chunk *chunk) {
    for (int64_t d = 0; d < chunk->size; d++)
        for (int64_t t = 0; t < CHUNK; t++)
            chunk->keys_across[d * CHUNK + t] = t < chunk->tokens ? chunk->keys[t * chunk->size + d] : 0;
    mix_new(chunk->solve[0], chunk->keys, chunk->tokens, chunk->size, chunk->keys_across);
    mix_new(chunk->attend[0], chunk->queries, chunk->tokens, chunk->size, chunk->keys_across);
    apply_decays(chunk);
    // From here on, keys_across weighs each token's update of the final state.
    for (int64_t d = 0; d < chunk->size; d++)
        for (int s = 0; s < CHUNK; s += LANES) {
            float *keys = chunk->keys_across + d * CHUNK + s;
            store(keys, load(keys) * load(chunk->to_end + s));
        }
}

// Adds to `rows` rows of out their weights on the updates from `from` up to `to`. If keep is not null, each
// row is first multiplied by its entry.
static void mix_updates(delta_chunk *chunk, float *out, const float *weights, int64_t rows, int64_t from,
                        int64_t to, const float *keep) {
    const mix_args args = {.out = out,
                           .weights = weights + from,
                           .weight_stride = CHUNK,
                           .rows = rows,
                           .depth = to - from,
                           .slab = chunk->values[from],
                           .keep = keep};
    mix(ELEMENT_F32, &args);
}

// Runs one slab.
static void delta_chunkwise(delta_chunk *chunk, const float *before, float *after) {
    // Each token's update and output as if it were the only one.
    mix_new(chunk->recalled[0], chunk->keys, chunk->tokens, chunk->size, before);
    mix_new(chunk->outputs[0], chunk->queries, chunk->tokens, chunk->size, before);
    for (int64_t t = 0; t < chunk->tokens; t++)
        for (int i = 0; i < SLAB; i += LANES) {
            vfloat recalled = load(&chunk->recalled[t][i]) * chunk->from_start[t];
            store(&chunk->values[t][i], (load(&chunk->values[t][i]) - recalled) * chunk->rate[t]);
        }
    // Forward substitution adds what earlier tokens changed, a register tile of rows at a time.
    for (int64_t first = 0; first < chunk->tokens; first += MIX_ROWS) {
        const int64_t rows = MIN(MIX_ROWS, chunk->tokens - first);
        mix_updates(chunk, chunk->values[first], chunk->solve[first], rows, 0, first, NULL);
        for (int64_t t = first + 1; t < first + rows; t++)
            mix_updates(chunk, chunk->values[t], chunk->solve[t], 1, first, t, NULL);
        mix_updates(chunk, chunk->outputs[first], chunk->attend[first], rows, 0, first + rows,
                    chunk->from_start + first);
    }
    scale_values(after, before, chunk->from_start[chunk->tokens - 1], chunk->size * SLAB);
    mix_updates(chunk, after, chunk->keys_across, chunk->size, 0, chunk->tokens, NULL);
}
