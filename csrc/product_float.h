// Products in float: of F32, F16 and BF16 matrices, whose panels are slabs, and of any other type exactly.

enum { FLOAT_DEPTH = 128 }; // columns whose slab stays in the L1 cache while every token passes

INLINE enum prism_status pack_floats(enum element type, const source_rows *source, uint8_t *panel) {
    int bytes = element_bytes(type);
    vint top = {0}; // the largest magnitude, to find what is not finite
    if (source->rows < SLAB) memset(panel, 0, source->columns * SLAB * bytes);
    for (int64_t first = 0; first < source->columns; first += FLOAT_DEPTH) {
        int64_t end = MIN(first + FLOAT_DEPTH, source->columns);
        for (int64_t r = 0; r < source->rows; r++)
            for (int64_t c = first; c < end; c++)
                memcpy(panel + (c * SLAB + r) * bytes, source->data + r * source->row_bytes + c * bytes,
                       bytes);
        for (int64_t i = first * SLAB; i < end * SLAB; i += LANES)
            top = larger(top, magnitude(load_element(type, panel, i)));
    }
    return largest_lane(top)[0] < INFINITY_BITS ? PRISM_OK : PRISM_NON_FINITE;
}

static mix_args panel_mix(const strip *work, int64_t panel, int64_t column, int64_t max_depth) {
    return (mix_args){.out = work->totals + panel * work->input.count * SLAB,
                      .weights = work->input.data + column,
                      .weight_stride = work->input.stride,
                      .rows = work->input.count,
                      .depth = MIN(max_depth, work->columns - column)};
}

static void multiply_floats(enum element type, const strip *work) {
    for (int64_t p = 0; p < work->panels; p++)
        for (int64_t column = 0; column < work->columns; column += FLOAT_DEPTH) {
            mix_args m = panel_mix(work, p, column, FLOAT_DEPTH);
            const uint8_t *slab = work->weights + p * work->panel_bytes + column * SLAB * element_bytes(type);
            m.slab = slab;
            m.next = slab + m.depth * SLAB * element_bytes(type);
            mix(type, &m);
        }
}

#define FLOAT_KERNELS(name)                                                                                  \
    static enum prism_status pack_##name(const source_rows *source, uint8_t *panel) {                        \
        return pack_floats(ELEMENT_##name, source, panel);                                                   \
    }                                                                                                        \
    static void multiply_##name(const strip *work) { multiply_floats(ELEMENT_##name, work); }
FLOAT_KERNELS(F32)
FLOAT_KERNELS(F16)
FLOAT_KERNELS(BF16)

#define FLOAT_LAYOUT(name, bytes)                                                                            \
    [LAYOUT_##name] = {.panel_rows = SLAB,                                                                   \
                       .block_columns = 1,                                                                   \
                       .block_bytes = SLAB * (bytes),                                                        \
                       .pack = pack_##name,                                                                  \
                       .multiply = multiply_##name}

// Exact panels keep the file's bytes, so that the yardstick shares no packing with the fast products.
static enum prism_status pack_exact(const source_rows *source, uint8_t *panel) {
    lane_span span;
    for (int64_t row = 0; row < source->rows; row += LANES)
        for (int64_t column = 0; column < source->columns; column += SPAN) {
            enum prism_status status = read_lane_span(
                source, row, column, block_columns(level_formats[source->type->native]), &span);
            if (status != PRISM_OK) return status;
        }
    memcpy(panel, source->data, source->rows * source->row_bytes);
    memset(panel + source->rows * source->row_bytes, 0, (SLAB - source->rows) * source->row_bytes);
    return PRISM_OK;
}

static vfloat exact_factor(level_format f, const lane_span *span, bool offset, int group) {
    vfloat half = load_half((offset ? span->offset : span->scale)[group * f.group / block_columns(f)]);
    for (int r = 0; f.nested && r < LANES; r++)
        half[r] *= (offset ? span->rows[r].sub_offset : span->rows[r].sub_scale)[group];
    return half;
}

// Writes a span's weights into LANES columns of a slab.
static void span_to_slab(level_format f, const lane_span *span, float *slab) {
    for (int g = 0; g < SPAN / f.group; g++) {
        vfloat scale = exact_factor(f, span, false, g);
        vfloat offset = exact_factor(f, span, true, g);
        for (int step = g * f.group / 4; step < (g + 1) * f.group / 4; step++) {
            vint levels = f.codebook ? look_up(iq4_codebook, span->levels[step]) : span->levels[step];
            UNROLLED_FOR (int i = 0; i < 4; i++)
                store(slab + (4 * step + i) * SLAB,
                      scale * to_float((levels >> 8 * i & 0xff) - f.zero) + offset);
        }
    }
}

static void multiply_exact(const strip *work) {
    level_format format = level_formats[work->type->native];
    float *slab = work->scratch;
    lane_span span;
    for (int64_t p = 0; p < work->panels; p++) {
        const source_rows source = {.type = work->type,
                                    .data = work->weights + p * work->panel_bytes,
                                    .rows = SLAB,
                                    .columns = work->columns,
                                    .row_bytes = work->panel_bytes / SLAB};
        for (int64_t column = 0; column < work->columns; column += SPAN) {
            for (int row = 0; row < SLAB; row += LANES) {
                read_lane_span(&source, row, column, block_columns(format), &span);
                span_to_slab(format, &span, slab + row);
            }
            for (int64_t part = 0; part < SPAN && column + part < work->columns; part += FLOAT_DEPTH) {
                mix_args m = panel_mix(work, p, column + part, FLOAT_DEPTH);
                m.slab = slab + part * SLAB;
                mix(ELEMENT_F32, &m);
            }
        }
    }
}

#define EXACT_LAYOUT                                                                                         \
    [LAYOUT_EXACT] = {.panel_rows = SLAB,                                                                    \
                      .scratch_bytes = SPAN * SLAB * sizeof(float),                                          \
                      .pack = pack_exact,                                                                    \
                      .multiply = multiply_exact}
