// The AVX2 kernel set, with the 256-bit dot product of AVX-VNNI.
#include "target_x86.h"

BEGIN_TARGET("avx2,fma,f16c,avxvnni")
#define WITH_VNNI
#define KERNEL_SET prism_avxvnni_kernels
#include "simd_avx2.h"
#include "kernels.h"
END_TARGET
