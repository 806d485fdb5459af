#include "target_x86.h"

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi")
#include "simd_avx512.h"
#include "vector_math.h"
#include "blocks.h"
#include "product_table.h"

const weight_layout prism_table_layouts[LAYOUT_COUNT] = {TABLE_FORMATS(TABLE_LAYOUT)};
END_TARGET
