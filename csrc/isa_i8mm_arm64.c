// The layouts in which the i8mm kernel set differs from NEON's.
#define WITH_I8MM
#include "target_arm.h"

#include "simd_neon.h"
#include "vector_math.h"
#include "blocks.h"
#include "outliers.h"
#include "integer_format.h"
#include "product_i8mm.h"

const weight_layout prism_i8mm_layouts[LAYOUT_COUNT] = {ROW_PAIR_LAYOUT};
END_TARGET
