/* What an instruction set's file needs before it defines its vectors. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../kernels.h"

#if SRELM_BITS == 64
typedef double real;
#define BY_PRECISION(for_float, for_double) for_double
#else
typedef float real;
#define BY_PRECISION(for_float, for_double) for_float
#endif

/* Tiles are loops over small arrays, which become registers once inlined and unrolled. */
#if defined(_MSC_VER) && !defined(__clang__)
#define INLINE static __forceinline
#define OUTLINE static __declspec(noinline)
#define UNROLLED
#define OPAQUE(pointer)
#else
#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline))
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)") /* A plain unroll acts before inlining. */
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif
#endif
#define UNROLL(i, count) UNROLLED for (int i = 0; i < (count); i++)

enum { CACHE_LINE = 64 };

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
INLINE ptrdiff_t divide_up(ptrdiff_t n, ptrdiff_t unit) { return (n + unit - 1) / unit; }
INLINE ptrdiff_t round_up(ptrdiff_t n, ptrdiff_t unit) { return divide_up(n, unit) * unit; }

INLINE int32_t read_quad(const void *bytes) {
    int32_t quad;
    memcpy(&quad, bytes, sizeof quad);
    return quad;
}

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
INLINE ptrdiff_t lowest_bit(uint64_t bits) {
    unsigned long index;
    _BitScanForward64(&index, bits);
    return index;
}
INLINE void prefetch(const void *address) { (void)address; }
#else
INLINE ptrdiff_t lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
INLINE void prefetch(const void *address) { __builtin_prefetch(address, 0, 2); }
#endif
