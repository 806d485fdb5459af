// The float product behind float matrices, attention and the chunkwise delta rule: mixing the rows of a slab.
// Each output is one chain of multiply-adds in order of depth, however many rows share the call.

enum element { ELEMENT_F32, ELEMENT_F16, ELEMENT_BF16 };

// out[r][0..SLAB) = keep[r] · out[r] + Σ weights[r][d] · slab[d][0..SLAB), over d < depth.
typedef struct {
    float *out; // rows are SLAB apart
    const float *weights;
    int64_t weight_stride, rows, depth;
    const void *slab;
    const float *keep; // null for 1
    bool overwrite;    // out holds junk: start from zero
    const void *next;  // a slab as large to fetch meanwhile, or null
} mix_args;

INLINE int element_bytes(enum element type) { return type == ELEMENT_F32 ? 4 : 2; }

INLINE vfloat load_element(enum element type, const void *slab, int64_t index) {
    const uint8_t *p = (const uint8_t *)slab + index * element_bytes(type);
    switch (type) {
    case ELEMENT_F16: return load_half(p);
    case ELEMENT_BF16: return load_bfloat(p);
    default: return (vfloat)load_int(p);
    }
}

// Computes `rows` rows and MIX_VECTORS vectors of the output, in registers.
INLINE void mix_tile(enum element type, const mix_args *m, int64_t row, int rows, int column) {
    const float *weights = m->weights + row * m->weight_stride;
    float *out = m->out + row * SLAB + column;
    vfloat sum[MIX_ROWS][MIX_VECTORS];
    UNROLLED_FOR (int r = 0; r < rows; r++)
        UNROLLED_FOR (int v = 0; v < MIX_VECTORS; v++) {
            sum[r][v] = m->overwrite ? splat(0) : load(out + r * SLAB + v * LANES);
            if (m->keep) sum[r][v] *= m->keep[row + r];
        }
    // Later tiles fetch lines that are already here, which is cheaper than a branch.
    const void *ahead = m->next && row == 0 ? m->next : m->slab;
    for (int64_t d = 0; d < m->depth; d++) {
        prefetch_lines(ahead, (d * SLAB + column) * element_bytes(type),
                       MIX_VECTORS * LANES * element_bytes(type));
        vfloat values[MIX_VECTORS];
        UNROLLED_FOR (int v = 0; v < MIX_VECTORS; v++)
            values[v] = load_element(type, m->slab, d * SLAB + column + v * LANES);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vfloat weight = splat(weights[r * m->weight_stride + d]);
            UNROLLED_FOR (int v = 0; v < MIX_VECTORS; v++)
                sum[r][v] = fused(weight, values[v], sum[r][v]);
        }
    }
    UNROLLED_FOR (int r = 0; r < rows; r++)
        UNROLLED_FOR (int v = 0; v < MIX_VECTORS; v++)
            store(out + r * SLAB + v * LANES, sum[r][v]);
}

// The innermost loop turns the count of rows into a constant, with a tile compiled for each.
INLINE void mix_as(enum element type, const mix_args *m) {
    for (int64_t row = 0; row < m->rows; row += MIX_ROWS)
        for (int column = 0; column < SLAB; column += MIX_VECTORS * LANES)
            UNROLLED_FOR (int rows = 1; rows <= MIX_ROWS; rows++)
                if (rows == MIN(m->rows - row, MIX_ROWS)) mix_tile(type, m, row, rows, column);
}

// One copy of the tiles serves every caller.
static __attribute__((noinline)) void mix(enum element type, const mix_args *args) {
    mix_args m = *args; // a copy, which no store of outputs can change
    switch (type) {
    case ELEMENT_F32: mix_as(ELEMENT_F32, &m); break;
    case ELEMENT_F16: mix_as(ELEMENT_F16, &m); break;
    case ELEMENT_BF16: mix_as(ELEMENT_BF16, &m); break;
    }
}
