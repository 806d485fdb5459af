#define KERNEL_SET prism_scalar_kernels
#include "simd_portable.h"
#include "kernels.h"
