// The AVX2 kernel set.
#include "target_x86.h"

BEGIN_TARGET("avx2,fma,f16c")
#define KERNEL_SET prism_avx2_kernels
#include "simd_avx2.h"
#include "kernels.h"
END_TARGET
