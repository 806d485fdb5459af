// The end of every product: moves a strip's totals to the target's rows.

// Finishes `count` outputs of one token.
INLINE void write_panel(const prism_target *target, const float *totals, float scale, int64_t first_row,
                        int64_t count, float *out) {
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        vfloat value = load_some(totals + i, left) * scale;
        if (target->bias) value += load_some(target->bias + first_row + i, left);
        if (target->accumulate) value += load_some(out + i, left);
        store_some(out + i, value, left);
    }
}

static void write_strip(const finished_strip *done) {
    const prism_target *target = done->target;
    for (int64_t token = 0; token < done->tokens; token++) {
        const float scale = done->row_scales ? done->row_scales[token] : 1;
        float *row = row_at(&target->output, done->first_token + token);
        for (int64_t panel = 0; panel < done->panels; panel++) {
            const int64_t first_row = done->first_row + panel * done->panel_rows;
            const int64_t count = MIN(done->panel_rows, target->matrix.rows - first_row);
            const float *totals = done->totals + (panel * done->tokens + token) * done->panel_rows;
            float *out = row + first_row;
            if (token + ROWS_AHEAD < done->tokens)
                prefetch_to_write(out + ROWS_AHEAD * target->output.stride, count * sizeof *out);
            write_panel(target, totals, scale, first_row, count, out);
        }
    }
}
