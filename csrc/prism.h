// The C interface of prism's kernels.
//
// Every field and argument is a pointer or eight bytes wide, so a binding can mirror it without a C compiler.
// The kernels trust the sizes they are given and allocate nothing: the caller owns all memory but the pool.
#ifndef PRISM_H
#define PRISM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Changes whenever this file does, or the layout of a cache page or a recurrent state.
#define PRISM_ABI_VERSION 2

enum {
    PRISM_PAGE_TOKENS = 64, // tokens in a page of the attention cache
    PRISM_PACK_ROWS = 192,  // prism_pack starts at a multiple of this many rows
    PRISM_SHARE_ROWS = 64,  // the most rows in a prism_share
};

enum prism_isa {
    PRISM_SCALAR = 1,
    PRISM_AVX2,
    PRISM_AVXVNNI,
    PRISM_AVX512VNNI,
    PRISM_AVX512,
    PRISM_NEON,
    PRISM_I8MM,
};

enum prism_status {
    PRISM_OK,
    PRISM_ABORTED,
    PRISM_NEEDS_SCRATCH, // nothing was done: call again with prism_call.scratch_needed bytes
    PRISM_NON_FINITE,    // a weight or scale is NaN or infinite
    PRISM_NEXT_VARIANT,  // these weights need the matrix's next variant
    PRISM_INVALID,
};

// Float rows, each split into heads: value i of head h of row r is data[r * stride + h * head_stride + i].
typedef struct {
    float *data;
    int64_t count, stride, heads, head_stride, width;
} prism_rows;

// Weights in the layout that one instruction set wants. type is a GGUF tensor type. Variants are that type's
// layouts, from 0, the fastest, to the most general; PRISM_EXACT multiplies in float without rounding the
// input, and PRISM_WORDS, which only some instruction sets have, multiplies a float type in 16-bit integers.
typedef struct {
    void *data; // prism_matrix_bytes long
    int64_t type, variant, rows, columns;
} prism_matrix;
enum { PRISM_EXACT = -1, PRISM_WORDS = -2 };

// output = matrix · input + bias, added to what output holds if accumulate is set. bias may be null.
typedef struct {
    prism_matrix matrix;
    prism_rows output;
    const float *bias;
    int64_t accumulate;
} prism_target;

typedef struct {
    prism_rows input;
    const prism_target *targets;
    int64_t target_count;
} prism_multiply_args;

// Rows of the outputs that one expert makes.
typedef struct {
    int64_t expert, first_row, row_count;
} prism_share;

// A product in which each target's matrix is that of expert 0, and those of the others follow it in memory.
// Output row r is made from input row sources[r], or from row r if sources is null.
typedef struct {
    prism_multiply_args product;
    const int32_t *sources;
    const prism_share *shares;
    int64_t share_count;
} prism_experts_args;

// Adds to each output row a row of input for each of its weights, in order. sources has their numbers.
typedef struct {
    prism_rows output, input, weights;
    const int32_t *sources;
} prism_blend_args;

// output += scale · upᵀ · (down · input). down and up have one row for each rank.
typedef struct {
    prism_rows output, input, down, up;
    double scale;
} prism_low_rank;

typedef struct {
    const prism_low_rank *terms;
    int64_t term_count;
} prism_low_rank_args;

// The normalised Walsh-Hadamard transform of each run of block values. signs (null for none) multiply the
// input, or the output if inverse is set. If order is not null, part i of order_count equal parts is read
// from part order[i].
typedef struct {
    prism_rows output, input;
    const float *signs;
    const int32_t *order;
    int64_t order_count, block, inverse;
} prism_hadamard_args;

// Normalises each head.
typedef struct {
    prism_rows output, input;
    const float *weight;
    double epsilon;
} prism_norm_args;

// Centres each head and scales it to a variance of 1, then applies weight and bias.
typedef struct {
    prism_rows output, input;
    const float *weight, *bias;
    double epsilon;
} prism_layer_norm_args;

// output = input ⊙ Φ(input), where Φ is the normal distribution, or its usual approximation if by_tanh is
// set.
typedef struct {
    prism_rows output, input;
    int64_t by_tanh;
} prism_gelu_args;

// Turns pairs in each head in place. A row of angles holds the pairs' cosines, then their sines.
// Pair i is values 2i and 2i + 1 if adjacent is set, else i and i + pairs.
typedef struct {
    prism_rows values, angles;
    int64_t adjacent;
} prism_rope_args;

enum prism_activation { PRISM_SIGMOID, PRISM_SILU, PRISM_SQUARED_RELU };

// output = input ⊙ activation(gate).
typedef struct {
    prism_rows output, input, gate;
    int64_t activation;
} prism_gate_args;

// Sets found to 1 if input holds a NaN or an infinity, and leaves it alone otherwise.
typedef struct {
    prism_rows input;
    int64_t found;
} prism_finite_args;

// Attention multiplies INT8 and Q4 pages as integers. Those are only for the instruction set that wrote them.
enum prism_cache_type { PRISM_CACHE_F16, PRISM_CACHE_F32, PRISM_CACHE_Q8, PRISM_CACHE_INT8, PRISM_CACHE_Q4 };

// Rows first_row onward of a step are positions position onward of one sequence. If visible is not 0, each of
// them attends to the first `visible` positions, and not just to those up to its own.
typedef struct {
    void *const *pages;
    int64_t position, first_row, row_count, visible;
} prism_sequence;

// One layer of the cache. A page holds prism_cache_head_bytes for each head of each layer.
typedef struct {
    const prism_sequence *sequences;
    int64_t sequence_count, type, heads, head_size, layer;
} prism_cache;

typedef struct {
    prism_cache cache;
    prism_rows keys, values;
} prism_store_args;

// Attention over the cache, which already holds all the positions that the queries see.
typedef struct {
    prism_cache cache;
    prism_rows output, queries;
} prism_attend_args;

// Attention without a cache or a mask, within each of some texts whose rows lie end to end. The results
// replace the queries.
typedef struct {
    prism_rows queries, keys, values;
    const int64_t *lengths;
    int64_t text_count;
} prism_attend_within_args;

// Rows that carry a sequence from state `before` (null for zeros) to state `after`, which may be the same
// memory.
typedef struct {
    const float *before;
    float *after;
    int64_t first_row, row_count;
} prism_recurrence;

// Causal convolution of each column, then SiLU. taps has a row for each tap, oldest first; a state is the
// last taps.count - 1 input rows.
typedef struct {
    prism_rows output, input, taps;
    const prism_recurrence *sequences;
    int64_t sequence_count;
} prism_convolve_args;

// The gated delta rule. alpha and beta are the raw projections, a value for each value head. A state has
// keys.width times values.width rounded up to 64 floats for each value head.
typedef struct {
    prism_rows output, queries, keys, values, alpha, beta;
    const float *decay_rate, *decay_bias;
    const prism_recurrence *sequences;
    int64_t sequence_count, chunkwise;
    double epsilon;
} prism_delta_args;

// Reads memory as fast as the threads can, to measure it.
typedef struct {
    const void *data;
    int64_t bytes;
} prism_read_args;

enum prism_op {
    PRISM_MULTIPLY,      // prism_multiply_args
    PRISM_LOW_RANK,      // prism_low_rank_args
    PRISM_HADAMARD,      // prism_hadamard_args
    PRISM_NORM,          // prism_norm_args
    PRISM_ROPE,          // prism_rope_args
    PRISM_GATE,          // prism_gate_args
    PRISM_FINITE,        // prism_finite_args
    PRISM_STORE,         // prism_store_args
    PRISM_ATTEND,        // prism_attend_args
    PRISM_CONVOLVE,      // prism_convolve_args
    PRISM_DELTA,         // prism_delta_args
    PRISM_LAYER_NORM,    // prism_layer_norm_args
    PRISM_GELU,          // prism_gelu_args
    PRISM_ATTEND_WITHIN, // prism_attend_within_args
    PRISM_EXPERTS,       // prism_experts_args
    PRISM_BLEND,         // prism_blend_args
    PRISM_READ,          // prism_read_args
};

typedef struct {
    void *scratch; // aligned to 64 bytes; its contents don't matter
    int64_t scratch_bytes, scratch_needed;
    int64_t abort; // another thread may store 1 here, atomically, to end the call early
    // Set above 100 to measure, else 0. Falls to the share of the threads' time that the call's least even
    // parallel section keeps them busy, by counting its units of work.
    int64_t busy_percent;
} prism_call;

typedef struct prism_pool prism_pool;

// The PRISM_ABI_VERSION that the library was built with.
int64_t prism_abi_version(void);

// Whether this CPU and build can run an instruction set. No other function may be given one that they can't.
int64_t prism_supports(int64_t isa);

// Starts threads - 1 workers; the caller of prism_run is the last. Returns null on failure.
prism_pool *prism_pool_new(int64_t isa, int64_t threads);
void prism_pool_free(prism_pool *pool);

// Runs one operation and returns a prism_status once every worker has left it. One call at a time for each
// pool.
int64_t prism_run(prism_pool *pool, int64_t op, void *args, prism_call *call);

// The size of matrix->data, or -1 if there is no such type or variant, or the columns don't suit the type.
int64_t prism_matrix_bytes(int64_t isa, const prism_matrix *matrix);

// Repacks row_count rows of GGUF data, from first_row on, and returns a prism_status. row_count is a multiple
// of PRISM_PACK_ROWS unless it ends the matrix. Threads may pack different rows at once.
int64_t prism_pack(int64_t isa, const prism_matrix *matrix, int64_t first_row, int64_t row_count,
                   const void *source);

// The bytes that the keys and values of one head take in a page.
int64_t prism_cache_head_bytes(int64_t type, int64_t head_size);

#ifdef __cplusplus
}
#endif

#endif
