// The AVX-512 kernel set, with VNNI. With VBMI too, a CPU also gets the table-lookup products.
#include "target_x86.h"

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#define KERNEL_SET prism_avx512_kernels
#include "simd_avx512.h"
#include "kernels.h"
END_TARGET
