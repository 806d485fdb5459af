#include "target_x86.h"

BEGIN_TARGET("avx2,fma,f16c")
#include "simd_avx2.h"
#include "vector_math.h"
#include "blocks.h"
#include "table_format.h"
#include "table_avx2.h"
#include "product_table.h"

const weight_layout prism_avx2_tables[LAYOUT_COUNT] = {TABLE_FORMATS(TABLE_LAYOUT)};
END_TARGET
