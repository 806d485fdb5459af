// Compiles the code between BEGIN_TARGET and END_TARGET for more features than the rest of the program may
// assume.
#include <immintrin.h>

#include "layouts.h"

#define PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define BEGIN_TARGET(features)                                                                               \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

// Stops the compiler from moving or regrouping the work on a vector, which it does until it runs out of
// registers.
#define KEEP_IN_ORDER(vector) __asm__("" : "+v"(vector))

// gcc for Windows keeps the stack aligned to only 16 bytes, yet spills wider vectors with aligned moves.
#if defined(_WIN32) && !defined(__clang__)
#define REPLACE_MOVE(from, to) __asm__(".macro " #from " operands:vararg\n" #to " \\operands\n.endm");
REPLACE_MOVE(vmovaps, vmovups)
REPLACE_MOVE(vmovapd, vmovupd)
REPLACE_MOVE(vmovdqa, vmovdqu)
REPLACE_MOVE(vmovdqa32, vmovdqu32)
REPLACE_MOVE(vmovdqa64, vmovdqu64)
#endif
