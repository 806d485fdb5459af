// How weights are described: the GGUF types that kernels read, and the layouts they are repacked into.
#ifndef PRISM_LAYOUTS_H
#define PRISM_LAYOUTS_H

#include "common.h"

enum type_id {
    TYPE_F32 = 0,
    TYPE_F16 = 1,
    TYPE_Q4_0 = 2,
    TYPE_Q4_1 = 3,
    TYPE_Q5_0 = 6,
    TYPE_Q5_1 = 7,
    TYPE_Q8_0 = 8,
    TYPE_Q2_K = 10,
    TYPE_Q3_K = 11,
    TYPE_Q4_K = 12,
    TYPE_Q5_K = 13,
    TYPE_Q6_K = 14,
    TYPE_IQ4_NL = 20,
    TYPE_IQ4_XS = 23,
    TYPE_BF16 = 30,
    TYPE_TQ1_0 = 34,
    TYPE_TQ2_0 = 35,
    TYPE_Q1_0 = 41,
    TYPE_Q2_0 = 42,
    TYPE_PQ2_0 = 142,
    TYPE_PTQ1_0 = 143,
};

// Every quantised type is scale · (level - zero) + offset, with a scale and offset for each group of levels.
typedef struct {
    int bits, group, zero;
    bool offset;   // else the offset is 0
    bool nested;   // scales are small integers times a half for each 256 weights, else they are halves
    bool codebook; // a level is an index into the IQ4 table
} level_format;

// The weights that share a half-precision scale.
#define BLOCK_COLUMNS(group, nested) ((nested) ? 256 : MAX(group, 32))
INLINE int block_columns(level_format f) { return BLOCK_COLUMNS(f.group, f.nested); }

// Name, then the fields of its level_format. One-bit levels are 0 and 2, so that they mean what ternary ones
// do. Inputs are rounded a group at a time, and Q8_0 splits its blocks in two because that rounding is most
// of its error.
#define LEVEL_FORMATS(X)                                                                                     \
    X(ONE_BIT, 1, 128, 1, false, false, false)                                                               \
    X(TWO_BIT, 2, 128, 1, false, false, false)                                                               \
    X(TWO_BIT_64, 2, 64, 1, false, false, false)                                                             \
    X(Q4_0, 4, 32, 8, false, false, false)                                                                   \
    X(Q4_1, 4, 32, 0, true, false, false)                                                                    \
    X(Q5_0, 5, 32, 16, false, false, false)                                                                  \
    X(Q5_1, 5, 32, 0, true, false, false)                                                                    \
    X(Q8_0, 8, 16, 128, false, false, false)                                                                 \
    X(IQ4_NL, 4, 32, 128, false, false, true)                                                                \
    X(IQ4_XS, 4, 32, 128, false, true, true)                                                                 \
    X(Q2_K, 2, 16, 0, true, true, false)                                                                     \
    X(Q3_K, 3, 16, 4, false, true, false)                                                                    \
    X(Q4_K, 4, 32, 0, true, true, false)                                                                     \
    X(Q5_K, 5, 32, 0, true, true, false)                                                                     \
    X(Q6_K, 6, 16, 32, false, true, false)

// clang-format off
enum layout_id {
    LAYOUT_NONE,
#define X(name, ...) LAYOUT_##name,
    LEVEL_FORMATS(X)
#undef X
    LAYOUT_F32, LAYOUT_F16, LAYOUT_BF16, LAYOUT_EXACT, LAYOUT_WORDS,
    LAYOUT_TERNARY_TABLES, LAYOUT_TERNARY_TABLES_64, LAYOUT_BINARY_TABLES, LAYOUT_PAIR_TABLES,
    LAYOUT_COUNT,
};

static const level_format level_formats[] = {
#define X(name, ...) [LAYOUT_##name] = {__VA_ARGS__},
    LEVEL_FORMATS(X)
#undef X
};
// clang-format on

enum { MAX_VARIANTS = 5 };

typedef struct {
    enum type_id id;
    int block_weights, block_bytes;
    enum layout_id native;                   // the layout that keeps any weights of the type as they are
    enum layout_id better[MAX_VARIANTS - 1]; // faster or smaller ones to try first
} weight_type;

// Rows of a GGUF tensor.
typedef struct {
    const weight_type *type;
    const uint8_t *data;
    int64_t rows, columns, row_bytes;
} source_rows;

// What goes with a group of rounded inputs.
typedef struct {
    float scale;
    union {
        int32_t start; // takes the weights' zero out of the integer sum
        float sum;     // of the group, for weights that have an offset
    };
} group_scale;

// Rounded inputs. Group g of token t is number g * tokens + t in both arrays.
typedef struct {
    uint8_t *groups;
    group_scale *scales;
    float *row_scales; // one for each token, in a layout that scales_rows
    int64_t tokens, columns;
} rounded_input;

// One thread's part of a product: consecutive panels times a block of tokens.
typedef struct {
    const weight_type *type;
    const uint8_t *weights;
    int64_t panels, panel_bytes, columns;
    prism_rows input;
    rounded_input rounded;
    float *totals; // [panel][token][row of the panel], zero at first
    void *scratch;
} strip;

// A strip's totals, and where in a target's output they belong.
typedef struct {
    const prism_target *target;
    const float *totals;
    const float *row_scales; // what each token's totals are still to be multiplied by, or null
    int64_t first_token, tokens;
    int64_t first_row, panels, panel_rows;
} finished_strip;

// A matrix is a list of panels: a few rows, interleaved so that each vector lane computes one of them. A
// row's sum is never split, and is added up in one order, which is why results don't depend on threads or
// batches.
typedef struct {
    int panel_rows;
    int header_bytes;               // of a panel, before its blocks
    int block_columns, block_bytes; // of a panel; 0 if it keeps its rows as the file has them
    int group, group_bytes;         // of the rounded input; 0 if the product reads floats
    int scratch_bytes;
    bool scales_rows; // round sets row_scales, and multiply leaves them out of the totals
    bool resumes;     // a block is one group, and multiply can add any range of them to a panel's totals
    enum prism_status (*pack)(const source_rows *source, uint8_t *panel);
    void (*round)(const float *row, const rounded_input *out, int64_t token, int64_t first_group,
                  int64_t end_group);
    void (*multiply)(const strip *work);
} weight_layout;

// Specialises pack_<family>, round_<family> and multiply_<family> for one format.
#define LAYOUT_FUNCTIONS(name, family, format)                                                               \
    static enum prism_status pack_##name(const source_rows *source, uint8_t *panel) {                        \
        return pack_##family(format, source, panel);                                                         \
    }                                                                                                        \
    static void round_##name(const float *row, const rounded_input *out, int64_t token, int64_t first,       \
                             int64_t end) {                                                                  \
        round_##family(format, row, out, token, first, end);                                                 \
    }                                                                                                        \
    static void multiply_##name(const strip *work) { multiply_##family(format, work); }

// The kernels of one instruction set. A layout that it lacks has no pack function.
typedef struct {
    op_function *ops[OP_COUNT];
    void (*write_strip)(const finished_strip *done);
    weight_layout layouts[LAYOUT_COUNT];
} kernel_set;

extern const kernel_set prism_scalar_kernels, prism_avx2_kernels, prism_avxvnni_kernels, prism_avx512_kernels,
    prism_neon_kernels;

// The table-lookup products, which several kernel sets share.
extern const weight_layout prism_avx2_tables[LAYOUT_COUNT], prism_avx512_tables[LAYOUT_COUNT];
extern const weight_layout prism_neon_tables[LAYOUT_COUNT];

// What the i8mm kernel set has in place of NEON's layouts.
extern const weight_layout prism_i8mm_layouts[LAYOUT_COUNT];

const kernel_set *prism_kernels(int64_t isa);

// A matrix with its type and variant looked up.
typedef struct {
    const weight_type *type;
    const weight_layout *layout;
    int64_t panels, panel_bytes;
} matrix_plan;

bool prism_plan_matrix(int64_t isa, const prism_matrix *matrix, matrix_plan *plan);

op_function prism_multiply, prism_multiply_experts;

#endif
