// The table-lookup products of the NEON and i8mm kernel sets.
#include "target_arm.h"

#include "simd_neon.h"
#include "vector_math.h"
#include "blocks.h"
#include "outliers.h"
#include "product_table_neon.h"

const weight_layout prism_neon_tables[LAYOUT_COUNT] = {
    NIBBLE_LAYOUT(BINARY_TABLES, 1),
    NIBBLE_LAYOUT(TERNARY_TABLES, 2),
};
END_TARGET
