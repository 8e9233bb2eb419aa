/* Which kernels this CPU and its operating system can run. Compiled for the baseline CPU. */
#include "kernels.h"

#if defined(SRELM_HAS_AVX2)
#if defined(_MSC_VER)
#include <intrin.h>
#else
#include <cpuid.h>
#endif

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf read_cpuid(int leaf, int subleaf) {
#if defined(_MSC_VER)
    int r[4];
    __cpuidex(r, leaf, subleaf);
#else
    unsigned r[4];
    __cpuid_count(leaf, subleaf, r[0], r[1], r[2], r[3]);
#endif
    return (cpuid_leaf){(uint32_t)r[0], (uint32_t)r[1], (uint32_t)r[2], (uint32_t)r[3]};
}

/* The registers that the operating system saves, which CPUID alone does not show. */
static uint32_t saved_registers(void) {
#if defined(_MSC_VER) && !defined(__clang__)
    return (uint32_t)_xgetbv(0);
#else
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

static int has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

static int has_avx2(void) {
    const uint32_t fma = 1u << 12, xgetbv = 1u << 27, avx = 1u << 28;
    const uint32_t bmi1 = 1u << 3, avx2 = 1u << 5, bmi2 = 1u << 8;
    const uint32_t xmm_and_ymm = 0x06;
    return read_cpuid(0, 0).eax >= 7 && has_all(read_cpuid(1, 0).ecx, fma | xgetbv | avx) &&
           has_all(read_cpuid(7, 0).ebx, bmi1 | avx2 | bmi2) &&
           has_all(saved_registers(), xmm_and_ymm);
}
#endif

#if defined(SRELM_HAS_AVX512)
static int has_avx512(void) {
    const uint32_t f = 1u << 16, dq = 1u << 17, cd = 1u << 28, bw = 1u << 30, vl = 1u << 31;
    const uint32_t masks_and_zmm = 0xe0;
    return has_avx2() && has_all(read_cpuid(7, 0).ebx, f | dq | cd | bw | vl) &&
           has_all(saved_registers(), masks_and_zmm);
}

static int has_avx512_vnni(void) {
    const uint32_t vnni = 1u << 11;
    return has_avx512() && has_all(read_cpuid(7, 0).ecx, vnni);
}
#endif

#if defined(SRELM_HAS_AVX_VNNI)
static int has_avx_vnni(void) {
#if defined(SRELM_EVEX)
    return has_avx512_vnni();
#else
    const uint32_t vnni = 1u << 4;
    return has_avx2() && read_cpuid(7, 0).eax >= 1 && has_all(read_cpuid(7, 1).eax, vnni);
#endif
}
#endif

#if defined(SRELM_HAS_NEON_DOT)
#if defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

static int has_neon_dot(void) {
#if defined(__linux__)
    const unsigned long asimddp = 1ul << 20;
    return (getauxval(AT_HWCAP) & asimddp) != 0;
#elif defined(__APPLE__)
    return 1; /* Every Arm Mac has it. */
#else
    return 0;
#endif
}
#endif

#if defined(SRELM_HAS_NEON_I8MM)
static int has_neon_i8mm(void) {
#if defined(__linux__)
    const unsigned long i8mm = 1ul << 13;
    return has_neon_dot() && (getauxval(AT_HWCAP2) & i8mm) != 0;
#elif defined(__APPLE__)
    int has = 0;
    size_t size = sizeof has;
    return sysctlbyname("hw.optional.arm.FEAT_I8MM", &has, &size, NULL, 0) == 0 && has;
#else
    return 0;
#endif
}
#endif

static int always(void) { return 1; }

extern const srelm_routines srelm_avx512_vnni_float32, srelm_avx512_vnni_float64;
extern const srelm_routines srelm_avx_vnni_float32, srelm_avx_vnni_float64;
extern const srelm_routines srelm_avx512_float32, srelm_avx512_float64;
extern const srelm_routines srelm_avx2_float32, srelm_avx2_float64;
extern const srelm_routines srelm_neon_i8mm_float32, srelm_neon_i8mm_float64;
extern const srelm_routines srelm_neon_dot_float32, srelm_neon_dot_float64;
extern const srelm_routines srelm_neon_float32, srelm_neon_float64;
extern const srelm_routines srelm_portable_float32, srelm_portable_float64;

static const srelm_kernel KERNELS[] = {
#if defined(SRELM_HAS_AVX512_VNNI)
    {"avx512_vnni", has_avx512_vnni, &srelm_avx512_vnni_float32, &srelm_avx512_vnni_float64},
#endif
#if defined(SRELM_HAS_AVX_VNNI)
    {"avx_vnni", has_avx_vnni, &srelm_avx_vnni_float32, &srelm_avx_vnni_float64},
#endif
#if defined(SRELM_HAS_AVX512)
    {"avx512", has_avx512, &srelm_avx512_float32, &srelm_avx512_float64},
#endif
#if defined(SRELM_HAS_AVX2)
    {"avx2", has_avx2, &srelm_avx2_float32, &srelm_avx2_float64},
#endif
#if defined(SRELM_HAS_NEON_I8MM)
    {"neon_i8mm", has_neon_i8mm, &srelm_neon_i8mm_float32, &srelm_neon_i8mm_float64},
#endif
#if defined(SRELM_HAS_NEON_DOT)
    {"neon_dot", has_neon_dot, &srelm_neon_dot_float32, &srelm_neon_dot_float64},
#endif
#if defined(SRELM_HAS_NEON)
    {"neon", always, &srelm_neon_float32, &srelm_neon_float64},
#endif
    {"portable", always, &srelm_portable_float32, &srelm_portable_float64},
};

const srelm_kernel *srelm_supported_kernel(int index) {
    for (size_t i = 0; i < sizeof KERNELS / sizeof *KERNELS; i++)
        if (KERNELS[i].is_supported() && index-- == 0) return &KERNELS[i];
    return NULL;
}
