// Chooses a matrix's layout and repacks it, panel by panel.
#include "layouts.h"

// Each row has the type, the weights and the bytes of a block in a file, its native layout and better ones.
static const weight_type weight_types[] = {
    {TYPE_Q1_0, 128, 18, LAYOUT_ONE_BIT, {LAYOUT_BINARY_TABLES}},
    {TYPE_PQ2_0, 128, 34, LAYOUT_TWO_BIT, {LAYOUT_TERNARY_TABLES, LAYOUT_PAIR_TABLES}},
    {TYPE_PTQ1_0, 128, 28, LAYOUT_TWO_BIT, {LAYOUT_TERNARY_TABLES}},
    {TYPE_TQ1_0, 256, 54, LAYOUT_TWO_BIT, {LAYOUT_TERNARY_TABLES}},
    {TYPE_TQ2_0, 256, 66, LAYOUT_TWO_BIT, {LAYOUT_TERNARY_TABLES, LAYOUT_PAIR_TABLES}},
    {TYPE_Q2_0,
     64,
     18,
     LAYOUT_TWO_BIT_64,
     {LAYOUT_TERNARY_TABLES, LAYOUT_TERNARY_TABLES_64, LAYOUT_PAIR_TABLES, LAYOUT_TWO_BIT}},
    {TYPE_Q4_0, 32, 18, LAYOUT_Q4_0, {0}},
    {TYPE_Q4_1, 32, 20, LAYOUT_Q4_1, {0}},
    {TYPE_Q5_0, 32, 22, LAYOUT_Q5_0, {0}},
    {TYPE_Q5_1, 32, 24, LAYOUT_Q5_1, {0}},
    {TYPE_Q8_0, 32, 34, LAYOUT_Q8_0, {0}},
    {TYPE_IQ4_NL, 32, 18, LAYOUT_IQ4_NL, {0}},
    {TYPE_IQ4_XS, 256, 136, LAYOUT_IQ4_XS, {0}},
    {TYPE_Q2_K, 256, 84, LAYOUT_Q2_K, {0}},
    {TYPE_Q3_K, 256, 110, LAYOUT_Q3_K, {0}},
    {TYPE_Q4_K, 256, 144, LAYOUT_Q4_K, {0}},
    {TYPE_Q5_K, 256, 176, LAYOUT_Q5_K, {0}},
    {TYPE_Q6_K, 256, 210, LAYOUT_Q6_K, {0}},
    {TYPE_F32, 1, 4, LAYOUT_F32, {0}},
    {TYPE_F16, 1, 2, LAYOUT_F16, {0}},
    {TYPE_BF16, 1, 2, LAYOUT_BF16, {0}},
};

static const weight_type *find_type(int64_t id) {
    for (size_t i = 0; i < sizeof weight_types / sizeof *weight_types; i++)
        if (weight_types[i].id == id) return &weight_types[i];
    return NULL;
}

static const weight_layout *find_layout(int64_t isa, enum layout_id id) {
    const weight_layout *layout = &prism_kernels(isa)->layouts[id];
#ifdef __x86_64__
    if (!layout->pack && isa == PRISM_AVX512) layout = &prism_avx512_tables[id];
    if (!layout->pack && (isa == PRISM_AVX2 || isa == PRISM_AVXVNNI)) layout = &prism_avx2_tables[id];
#elif defined(__aarch64__)
    if (isa == PRISM_I8MM && prism_i8mm_layouts[id].pack) layout = &prism_i8mm_layouts[id];
    // With i8mm, multiplying ternary weights is faster than looking them up.
    bool looks_up = isa == PRISM_NEON || (isa == PRISM_I8MM && id == LAYOUT_BINARY_TABLES);
    if (!layout->pack && looks_up) layout = &prism_neon_tables[id];
#endif
    return layout->pack ? layout : NULL;
}

// Variants number a type's better layouts that suit the instruction set and the columns, then its native one.
static const weight_layout *find_variant(int64_t isa, const weight_type *type, int64_t columns,
                                         int64_t variant) {
    // Float types are exact as they are.
    if (variant == PRISM_EXACT)
        return find_layout(isa, type->block_weights == 1 ? type->native : LAYOUT_EXACT);
    if (variant == PRISM_WORDS) {
        const weight_layout *words = find_layout(isa, LAYOUT_WORDS);
        return words && type->block_weights == 1 && columns % words->block_columns == 0 ? words : NULL;
    }
    for (int i = 0; i < MAX_VARIANTS - 1; i++) {
        const weight_layout *layout = find_layout(isa, type->better[i]);
        if (!layout || columns % layout->block_columns != 0) continue;
        if (variant == 0) return layout;
        variant--;
    }
    return variant == 0 ? find_layout(isa, type->native) : NULL;
}

static int64_t row_bytes(const weight_type *type, int64_t columns) {
    return columns / type->block_weights * type->block_bytes;
}

bool prism_plan_matrix(int64_t isa, const prism_matrix *matrix, matrix_plan *plan) {
    const weight_type *type = find_type(matrix->type);
    if (!type || matrix->columns % type->block_weights != 0) return false;
    const weight_layout *layout = find_variant(isa, type, matrix->columns, matrix->variant);
    if (!layout) return false;
    int64_t panel_bytes = layout->block_columns
                              ? matrix->columns / layout->block_columns * layout->block_bytes
                              : layout->panel_rows * row_bytes(type, matrix->columns);
    *plan = (matrix_plan){.type = type,
                          .layout = layout,
                          .panels = CEIL_DIV(matrix->rows, layout->panel_rows),
                          .panel_bytes = layout->header_bytes + panel_bytes};
    return true;
}

int64_t prism_matrix_bytes(int64_t isa, const prism_matrix *matrix) {
    matrix_plan plan;
    return prism_plan_matrix(isa, matrix, &plan) ? plan.panels * plan.panel_bytes : -1;
}

int64_t prism_pack(int64_t isa, const prism_matrix *matrix, int64_t first_row, int64_t row_count,
                   const void *source) {
    matrix_plan plan;
    if (!prism_plan_matrix(isa, matrix, &plan) || first_row % PRISM_PACK_ROWS != 0) return PRISM_INVALID;
    int64_t panel_rows = plan.layout->panel_rows;
    int64_t stride = row_bytes(plan.type, matrix->columns);
    for (int64_t row = 0; row < row_count; row += panel_rows) {
        const source_rows rows = {.type = plan.type,
                                  .data = (const uint8_t *)source + row * stride,
                                  .rows = MIN(panel_rows, row_count - row),
                                  .columns = matrix->columns,
                                  .row_bytes = stride};
        uint8_t *panel = (uint8_t *)matrix->data + (first_row + row) / panel_rows * plan.panel_bytes;
        enum prism_status status = plan.layout->pack(&rows, panel);
        if (status != PRISM_OK) return status;
    }
    return PRISM_OK;
}
