// The NEON kernel set.
#include "target_arm.h"

#define KERNEL_SET prism_neon_kernels
#include "simd_neon.h"
#include "kernels.h"
END_TARGET
