// Which instruction sets this CPU and its operating system can run.
#include "common.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static bool supports_vectors(int64_t isa) {
    const unsigned avx = bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE;
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    const unsigned ymm_saved = 0x06, zmm_saved = 0xe6, avx_vnni = 1u << 4;
    unsigned eax, ebx, ecx, edx, saved, more = 0, unused;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, avx)) return false;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (!has_all(saved, ymm_saved) || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_AVX2))
        return false;
    if (eax >= 1) __get_cpuid_count(7, 1, &more, &unused, &unused, &unused);
    bool wide_vnni = has_all(saved, zmm_saved) && has_all(ebx, avx512) && (ecx & bit_AVX512VNNI);
    switch (isa) {
    case PRISM_AVX2: return true;
    case PRISM_AVXVNNI: return more & avx_vnni;
    case PRISM_AVX512VNNI: return wide_vnni;
    case PRISM_AVX512: return wide_vnni && (ecx & bit_AVX512VBMI);
    default: return false;
    }
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static bool supports_vectors(int64_t isa) {
    const unsigned long dot_product = 1ul << 20; // HWCAP_ASIMDDP
    return isa == PRISM_NEON && (getauxval(AT_HWCAP) & dot_product);
}

#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>

static bool supports_vectors(int64_t isa) {
    const DWORD dot_product = 43; // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
    return isa == PRISM_NEON && IsProcessorFeaturePresent(dot_product);
}

#elif defined(__aarch64__) && defined(__APPLE__)

// Every Mac with Apple silicon has the dot-product extension.
static bool supports_vectors(int64_t isa) { return isa == PRISM_NEON; }

#else

static bool supports_vectors(int64_t isa) {
    (void)isa;
    return false;
}

#endif

// The answers are kept, because a virtual machine takes tens of microseconds over each cpuid.
int64_t prism_supports(int64_t isa) {
    static unsigned known;
    unsigned supported = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!supported) {
        for (int i = PRISM_SCALAR; i <= PRISM_NEON; i++)
            supported |= (i == PRISM_SCALAR || supports_vectors(i)) << i;
        __atomic_store_n(&known, supported, __ATOMIC_RELAXED);
    }
    return isa >= PRISM_SCALAR && isa <= PRISM_NEON && (supported >> isa & 1);
}
