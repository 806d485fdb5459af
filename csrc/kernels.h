// Every kernel, compiled over the vector layer included before this file into the kernel_set named
// KERNEL_SET.
#include "vector_math.h"
#include "blocks.h"
#include "mix.h"

#include "product_float.h"
#include "outliers.h"
#include "integer_format.h"
#include "product_integer.h"
#include "product_output.h"
#ifdef HAS_DOT2
#include "product_words.h"
#endif

#include "elementwise.h"
#include "blend.h"
#include "encoder.h"
#include "hadamard.h"
#include "low_rank.h"
#include "read_rate.h"

#include "cache_store.h"
#include "attention.h"
#include "attention_within.h"
#include "convolve.h"
#include "delta.h"

const kernel_set KERNEL_SET = {
    .ops =
        {
            [PRISM_MULTIPLY] = prism_multiply,
            [PRISM_LOW_RANK] = op_low_rank,
            [PRISM_HADAMARD] = op_hadamard,
            [PRISM_NORM] = op_norm,
            [PRISM_ROPE] = op_rope,
            [PRISM_GATE] = op_gate,
            [PRISM_FINITE] = op_finite,
            [PRISM_STORE] = op_store,
            [PRISM_ATTEND] = op_attend,
            [PRISM_CONVOLVE] = op_convolve,
            [PRISM_DELTA] = op_delta,
            [PRISM_LAYER_NORM] = op_layer_norm,
            [PRISM_GELU] = op_gelu,
            [PRISM_ATTEND_WITHIN] = op_attend_within,
            [PRISM_EXPERTS] = prism_multiply_experts,
            [PRISM_BLEND] = op_blend,
            [PRISM_READ] = op_read,
        },
    .write_strip = write_strip,
    .layouts = {FLOAT_LAYOUT(F32, 4), FLOAT_LAYOUT(F16, 2), FLOAT_LAYOUT(BF16, 2), EXACT_LAYOUT,
#ifdef HAS_DOT2
                WORD_LAYOUT,
#endif
                LEVEL_FORMATS(INTEGER_LAYOUT)},
};
