// The kernel set that runs on any CPU.
#define KERNEL_SET prism_scalar_kernels
#include "simd_portable.h"
#include "kernels.h"
