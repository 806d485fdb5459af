// The operands of products by a four-byte dot product: how weights are packed and inputs are rounded.
//
// A panel is a list of blocks, each with one half-precision scale for a row. A block has a part for each
// vector of rows: the halves, any small integer scales, then the levels in chunks of 32. A chunk is `bits`
// vectors: a low plane of 1, 2, 4 or 8 bits and a high plane of the rest, in which step s, four levels of
// each row, is a shift and a mask.

enum { PANEL_ROWS = PANEL_VECTORS * LANES, CHUNK_STEPS = 8, MAX_STEPS = 32 };

// Macros, because the tables of layouts need constant expressions.
#define HEADER_BYTES(group, offset, nested) (LANES * (1 + (offset)) * (2 + (nested)*SPAN / (group)))
#define PART_BYTES(bits, group, offset, nested)                                                              \
    (HEADER_BYTES(group, offset, nested) + BLOCK_COLUMNS(group, nested) / 32 * (bits)*VECTOR_BYTES)

INLINE int header_bytes(level_format f) { return HEADER_BYTES(f.group, f.offset, f.nested); }
INLINE int part_bytes(level_format f) { return PART_BYTES(f.bits, f.group, f.offset, f.nested); }
INLINE bool fills_byte(level_format f) { return f.bits == 8 || f.codebook; }

// The width of the low plane.
INLINE int low_bits(level_format f) {
    if (f.bits == 3) return 2;
    if (f.bits == 5 || f.bits == 6) return 4;
    return f.bits;
}

// The bit of a level at which the low plane starts: one-bit levels are 0 and 2.
INLINE int low_position(level_format f) { return f.bits == 1 ? 1 : 0; }

// A header has the scales and then, if the format has them, the offsets.
enum factor_kind { SCALES, OFFSETS };

INLINE int halves_at(level_format f, enum factor_kind kind) {
    return kind == OFFSETS ? header_bytes(f) / 2 : 0;
}

INLINE int integers_at(level_format f, enum factor_kind kind, int group) {
    return halves_at(f, kind) + (2 + group) * LANES;
}

// Moves a field of each byte from one bit position to another, and clears the rest.
INLINE vint move_field(vint v, int from, int to, int width) {
    vuint moved = from >= to ? (vuint)v >> (from - to) : (vuint)v << (to - from);
    return (vint)(moved & 0x01010101u * (((1u << width) - 1) << to));
}

// Turns levels that fill their byte into what dot4_full takes.
INLINE vint full_levels(vint levels) { return SIGNED_LEVELS ? levels ^ (int32_t)0x80808080 : levels; }

INLINE void pack_plane(const vint levels[CHUNK_STEPS], int position, int width, uint8_t *plane) {
    UNROLLED_FOR (int i = 0; i < width; i++) {
        vint packed = {0};
        UNROLLED_FOR (int field = 0; field < 8 / width; field++)
            packed |= move_field(levels[i * 8 / width + field], position, field * width, width);
        store_int(plane + i * VECTOR_BYTES, width == 8 ? full_levels(packed) : packed);
    }
}

INLINE void pack_part(level_format f, const lane_span *span, int block, uint8_t *part) {
    memcpy(part + halves_at(f, SCALES), span->scale[block], sizeof span->scale[0]);
    if (f.offset) memcpy(part + halves_at(f, OFFSETS), span->offset[block], sizeof span->offset[0]);
    int nested_groups = f.nested ? SPAN / f.group : 0;
    for (int g = 0; g < nested_groups; g++)
        for (int r = 0; r < LANES; r++) {
            part[integers_at(f, SCALES, g) + r] = span->rows[r].sub_scale[g];
            if (f.offset) part[integers_at(f, OFFSETS, g) + r] = span->rows[r].sub_offset[g];
        }
    int low = low_bits(f);
    int chunks = block_columns(f) / 32;
    for (int c = 0; c < chunks; c++) {
        const vint *levels = &span->levels[(block * chunks + c) * CHUNK_STEPS];
        uint8_t *chunk = part + header_bytes(f) + c * f.bits * VECTOR_BYTES;
        pack_plane(levels, low_position(f), low, chunk);
        if (f.bits > low) pack_plane(levels, low, f.bits - low, chunk + low * VECTOR_BYTES);
    }
}

INLINE enum prism_status pack_integers(level_format f, const source_rows *source, uint8_t *panel) {
    lane_span span;
    for (int64_t column = 0; column < source->columns; column += SPAN)
        for (int v = 0; v < PANEL_VECTORS; v++) {
            enum prism_status status = read_lane_span(source, v * LANES, column, block_columns(f), &span);
            if (status != PRISM_OK) return status;
            int64_t first = column / block_columns(f);
            int64_t blocks = MIN(SPAN, source->columns - column) / block_columns(f);
            for (int b = 0; b < blocks; b++)
                pack_part(f, &span, b, panel + ((first + b) * PANEL_VECTORS + v) * part_bytes(f));
        }
    return PRISM_OK;
}

INLINE vint unpack_plane(const uint8_t *plane, int step, int position, int width) {
    return move_field(load_int(plane + step * width / 8 * VECTOR_BYTES), step * width % 8, position, width);
}

// Unpacks one step, counted from a chunk. The step's number must be a constant.
INLINE vint unpack_step(level_format f, const uint8_t *first_chunk, int step) {
    const uint8_t *chunk = first_chunk + step / CHUNK_STEPS * f.bits * VECTOR_BYTES;
    int place = step % CHUNK_STEPS;
    int low = low_bits(f);
    vint levels = unpack_plane(chunk, place, low_position(f), low);
    if (f.bits > low) levels |= unpack_plane(chunk + low * VECTOR_BYTES, place, low, f.bits - low);
    return f.codebook ? full_levels(look_up(iq4_codebook, levels)) : levels;
}

// The same for any step, but only of one- and two-bit formats, whose chunks are one long plane.
INLINE vint unpack_any_step(level_format f, const uint8_t *first_chunk, unsigned step) {
    vuint packed = (vuint)load_int(first_chunk + step * f.bits / 8 * VECTOR_BYTES);
    return move_field((vint)(packed >> step * f.bits % 8), 0, low_position(f), f.bits);
}

// The scales or offsets of one group, for a vector of rows.
INLINE vfloat group_factors(level_format f, const uint8_t *part, enum factor_kind kind, int group) {
    vfloat halves = load_half(part + halves_at(f, kind));
    return f.nested ? halves * to_float(load_bytes(part + integers_at(f, kind, group))) : halves;
}

// With one, the KL divergence that rounding brings to a low-bit model is twice as large or more.
enum { COARSE_STEPS = 2 };

// A rounded group is a byte for each input. Groups of more than 32 are split as outliers.h says, and their
// bytes, the fine parts, are followed by this.
typedef struct {
    int8_t inputs[COARSE_STEPS][4];
    uint32_t steps[COARSE_STEPS];
} coarse_bytes;

#define SPLITS_OUTLIERS(group) ((group) > 32)
#define ROUNDED_BYTES(group) ((group) + (SPLITS_OUTLIERS(group) ? (int)sizeof(coarse_bytes) : 0))

// Rounds LANES values to bytes. The shifts only keep the sum of junk, next to a NaN, from overflowing.
INLINE vint nearest_bytes(vfloat values) { return (vint)((vuint)nearest_int(values) << 24) >> 24; }

// Rounds a group to fine and coarse bytes. Returns their scale, and in `sum` what they add up to.
INLINE float round_to_split_bytes(const float *x, int count, uint8_t *fine, coarse_bytes *coarse,
                                  int32_t *sum) {
    split_format format = {.group = count, .step = 4, .run = 1, .limit = 127, .coarse_steps = COARSE_STEPS};
    split_group split;
    split_outliers(format, x, &split);
    vint fine_sums = {0};
    UNROLLED_FOR (int i = 0; i < count; i += LANES) {
        vint bytes = nearest_bytes(load(split.fine + i));
        store_bytes(fine + i, bytes);
        fine_sums += bytes;
    }
    int32_t coarse_sum = 0;
    UNROLLED_FOR (int n = 0; n < COARSE_STEPS; n++) {
        coarse->steps[n] = split.steps[n];
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            coarse->inputs[n][i] = (int8_t)split.coarse[n][i];
            coarse_sum += coarse->inputs[n][i];
        }
    }
    *sum = sum_int_lanes(fine_sums) + coarse_sum * (1 << COARSE_SHIFT);
    return split.scale;
}

INLINE void round_integers(level_format f, const float *row, const rounded_input *out, int64_t token,
                           int64_t first_group, int64_t end_group) {
    for (int64_t g = first_group; g < end_group; g++) {
        int64_t index = g * out->tokens + token;
        const float *x = row + g * f.group;
        uint8_t *bytes = out->groups + index * ROUNDED_BYTES(f.group);
        group_scale *scale = &out->scales[index];
        int32_t sum;
        if (SPLITS_OUTLIERS(f.group)) {
            scale->scale = round_to_split_bytes(x, f.group, bytes, (coarse_bytes *)(bytes + f.group), &sum);
        } else {
            scale->scale = round_to_bytes(x, f.group, bytes, &sum);
        }
        if (f.offset) {
            scale->sum = scale->scale * (float)sum;
        } else {
            // Signed levels have lost their zero already.
            scale->start = fills_byte(f) && SIGNED_LEVELS ? 0 : -f.zero * sum;
        }
    }
}
