// Which instruction sets this CPU and its operating system can run.
#include "common.h"

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_result;

// A leaf that the CPU does not have reads as zeros.
static cpuid_result read_cpuid(unsigned leaf, unsigned subleaf) {
    cpuid_result result = {0};
    __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
    return result;
}

// The kinds of register that the operating system saves when it switches threads. Needs OSXSAVE.
static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static bool supports_vectors(int64_t isa) {
    enum { YMM_SAVED = 0x06, ZMM_SAVED = 0xe6, AVX_VNNI = 1 << 4 };
    if (!has_all(read_cpuid(1, 0).ecx, bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE)) return false;
    unsigned saved = saved_registers();
    cpuid_result features = read_cpuid(7, 0);
    if (!has_all(saved, YMM_SAVED) || !has_all(features.ebx, bit_AVX2)) return false;

    unsigned last_subleaf = features.eax;
    bool narrow_vnni = last_subleaf >= 1 && has_all(read_cpuid(7, 1).eax, AVX_VNNI);
    bool wide_vnni = has_all(saved, ZMM_SAVED) && has_all(features.ecx, bit_AVX512VNNI) &&
                     has_all(features.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    switch (isa) {
    case PRISM_AVX2: return true;
    case PRISM_AVXVNNI: return narrow_vnni;
    case PRISM_AVX512VNNI: return wide_vnni;
    case PRISM_AVX512: return wide_vnni && has_all(features.ecx, bit_AVX512VBMI);
    default: return false;
    }
}

#elif defined(__aarch64__)

// The numbers below are spelled out because older system headers lack their names.
#if defined(__linux__)
#include <sys/auxv.h>

static bool has_dot_product(void) { return getauxval(AT_HWCAP) & 1ul << 20; } // HWCAP_ASIMDDP
static bool has_i8mm(void) { return getauxval(AT_HWCAP2) & 1ul << 13; }       // HWCAP2_I8MM

#elif defined(_WIN32)
#include <windows.h>

static bool has_dot_product(void) {
    return IsProcessorFeaturePresent(43); // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
}

// A release of Windows that is older than this flag says no, and runs the NEON kernels.
static bool has_i8mm(void) {
    return IsProcessorFeaturePresent(66); // PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE
}

#elif defined(__APPLE__)
#include <sys/sysctl.h>

// Every Mac with Apple silicon has it.
static bool has_dot_product(void) { return true; }

static bool has_i8mm(void) {
    int present = 0;
    size_t size = sizeof present;
    return sysctlbyname("hw.optional.arm.FEAT_I8MM", &present, &size, NULL, 0) == 0 && present;
}

#else

static bool has_dot_product(void) { return false; }
static bool has_i8mm(void) { return false; }

#endif

static bool supports_vectors(int64_t isa) {
    switch (isa) {
    case PRISM_NEON: return has_dot_product();
    case PRISM_I8MM: return has_dot_product() && has_i8mm();
    default: return false;
    }
}

#else

static bool supports_vectors(int64_t isa) {
    (void)isa;
    return false;
}

#endif

// A bit for each instruction set, at its number.
static unsigned find_supported(void) {
    unsigned supported = 1u << PRISM_SCALAR;
    for (int isa = PRISM_SCALAR + 1; isa <= PRISM_I8MM; isa++)
        if (supports_vectors(isa)) supported |= 1u << isa;
    return supported;
}

// The answers are kept, because a virtual machine takes tens of microseconds over each cpuid.
int64_t prism_supports(int64_t isa) {
    static unsigned known;
    if (isa < PRISM_SCALAR || isa > PRISM_I8MM) return false;
    unsigned supported = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!supported) {
        supported = find_supported();
        __atomic_store_n(&known, supported, __ATOMIC_RELAXED);
    }
    return supported >> isa & 1;
}
