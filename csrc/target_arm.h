// Compiles the code from here to END_TARGET for more features than the rest of the program may assume: the
// dot-product extension, and i8mm too if WITH_I8MM is defined.
#ifdef __clang__
#include <arm_neon.h>

#include "common.h"

#ifdef WITH_I8MM
#pragma clang attribute push(__attribute__((target("dotprod,i8mm"))), apply_to = function)
#else
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#endif
#define END_TARGET _Pragma("clang attribute pop")

#else
// A build for a later CPU keeps its own architecture.
#if defined(WITH_I8MM) && !defined(__ARM_FEATURE_MATMUL_INT8)
#pragma GCC target("arch=armv8.2-a+dotprod+i8mm")
#elif !defined(__ARM_FEATURE_DOTPROD)
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif
// gcc schedules before it allocates registers, which hoists every load of a tile and then spills them.
#pragma GCC optimize("no-schedule-insns", "fp-contract=off")

#include <arm_neon.h>
#define END_TARGET
#endif
