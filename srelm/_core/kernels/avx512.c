/* AVX-512, compiled with and without VNNI. See portable.c for what each definition means. */
#include <immintrin.h>

#include "generic/prelude.h"

/* 12 x 2 sums fill the registers as 6 x 4 would, but a narrow panel has more zeros to skip. */
enum { LANES = 64 / sizeof(real), PANEL_VECS = 2, TILE_ROWS = 12, READOUT_ROWS = 4 };
enum { TILE_POSITIONS = 8, CACHE_BYTES = 1 << 20 };

typedef BY_PRECISION(__m512, __m512d) vec;
#define OP(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
typedef __m512i svec, wvec;
#define INTEGERS(name) _mm512_##name
#define BITS(name) _mm512_##name##_si512
#include "x86.h"

INLINE svec svec_count_above(svec counts, svec a, svec b) {
    return _mm512_mask_add_epi16(counts, _mm512_cmpgt_epi16_mask(a, b), counts, svec_splat(1));
}
INLINE int32_t wvec_sum(wvec a) { return _mm512_reduce_add_epi32(a); }

INLINE real vec_sum(vec a) { return OP(reduce_add)(a); }
INLINE vec vec_where(uint32_t bits, vec a) {
    return OP(maskz_mov)((BY_PRECISION(__mmask16, __mmask8))bits, a);
}

INLINE vec vec_shift_to_exponent(vec a) {
    return BY_PRECISION(_mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23)),
                        _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a), 52)));
}

INLINE unsigned nonzero_lanes(const void *p) {
    const __m512i bits = _mm512_loadu_si512(p);
    return BY_PRECISION(_mm512_test_epi32_mask, _mm512_test_epi64_mask)(bits, bits);
}

#if SRELM_BITS == 32
typedef __m512i ivec, quad;
enum { CENTRES_BYTES = 0 };

INLINE ivec ivec_load(const void *p) { return _mm512_loadu_si512(p); }
INLINE ivec ivec_splat(int32_t x) { return _mm512_set1_epi32(x); }
INLINE ivec ivec_add(ivec a, ivec b) { return _mm512_add_epi32(a, b); }
INLINE ivec ivec_sub(ivec a, ivec b) { return _mm512_sub_epi32(a, b); }
INLINE ivec ivec_max(ivec a, ivec b) { return _mm512_max_epi32(a, b); }
INLINE vec ivec_to_vec(ivec a) { return _mm512_cvtepi32_ps(a); }
INLINE vec vec_from_bytes(const uint8_t *p) {
    return ivec_to_vec(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p)));
}
INLINE void vec_to_bytes(uint8_t *p, vec a) {
    _mm_storeu_si128((void *)p, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(a)));
}
INLINE quad quad_load(const void *p) { return ivec_splat(read_quad(p)); }

#define HAS_GRAM
enum { GRAM_ROWS = 8, GRAM_VECS = 3 };

INLINE void ivec_store(int32_t *p, ivec a) { _mm512_storeu_si512(p, a); }

#if defined(SRELM_VNNI)
INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
#if defined(__GNUC__) && !defined(__clang__)
    /* Given the intrinsic, GCC copies or spills every sum on every step. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
#else
    return _mm512_dpbusd_epi32(sum, x, w);
#endif
}

enum { GRAM_DEPTH = 4, GRAM_SHIFT = 128 };

INLINE ivec gram_shift(ivec w) { return _mm512_xor_si512(w, _mm512_set1_epi8(-128)); }
INLINE ivec gram_dot(ivec sum, ivec x, ivec w) { return dot_quads(sum, x, w); }
#else
/* As in avx2.c: products of bytes meet in int16, and those of a Gram product start from there. */
enum { GRAM_DEPTH = 2, GRAM_SHIFT = 0 };

INLINE ivec gram_shift(ivec w) { return w; }

INLINE ivec gram_dot(ivec sum, ivec x, ivec w) {
    const ivec products = _mm512_madd_epi16(x, w);
#if defined(__GNUC__) && !defined(__clang__)
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(products)); /* This keeps GCC's sums in place. */
    return sum;
#else
    return _mm512_add_epi32(sum, products);
#endif
}

INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
    return gram_dot(sum, _mm512_maddubs_epi16(x, w), _mm512_set1_epi16(1));
}

#define HAS_SHORT_SUMS

INLINE ivec dot_short(ivec sums, quad x, ivec w) {
    const ivec pairs = _mm512_maddubs_epi16(x, w);
#if defined(__GNUC__) && !defined(__clang__)
    __asm__("vpaddw %1, %0, %0" : "+v"(sums) : "v"(pairs));
    return sums;
#else
    return _mm512_add_epi16(sums, pairs);
#endif
}

INLINE ivec widen_sums(ivec a) { return _mm512_madd_epi16(a, _mm512_set1_epi16(1)); }
#endif
#endif

#include "generic/routines.h"
