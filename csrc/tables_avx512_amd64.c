#include "target_x86.h"

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi")
#include "simd_avx512.h"
#include "vector_math.h"
#include "blocks.h"
#include "table_format.h"
#include "table_avx512.h"
#include "product_table.h"

const weight_layout prism_avx512_tables[LAYOUT_COUNT] = {TABLE_FORMATS(TABLE_LAYOUT)};
END_TARGET
