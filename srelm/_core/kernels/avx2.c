/* AVX2 with FMA, compiled with and without AVX-VNNI. See portable.c for what each definition
 * means. */
#include <immintrin.h>

#include "generic/prelude.h"

enum { LANES = 32 / sizeof(real), PANEL_VECS = 2, TILE_ROWS = 6, READOUT_ROWS = 2 };
enum { TILE_POSITIONS = 4 };
#if defined(SRELM_VNNI)
enum { CACHE_BYTES = 1 << 20 };
#else
enum { CACHE_BYTES = 512 << 10 };
#endif

typedef BY_PRECISION(__m256, __m256d) vec;
#define OP(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
typedef __m256i svec, wvec;
#define INTEGERS(name) _mm256_##name
#define BITS(name) _mm256_##name##_si256
#include "x86.h"

INLINE svec svec_count_above(svec counts, svec a, svec b) {
    return svec_sub(counts, _mm256_cmpgt_epi16(a, b));
}
INLINE int32_t wvec_sum(wvec a) {
    const __m128i four = _mm_add_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
    const __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32(two, 1)));
}

INLINE vec vec_where(uint32_t bits, vec a) {
    const __m256i own = BY_PRECISION(_mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128),
                                     _mm256_setr_epi32(1, 1, 2, 2, 4, 4, 8, 8));
    const __m256i set = _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32((int)bits), own), own);
    return OP(and)(BY_PRECISION(_mm256_castsi256_ps, _mm256_castsi256_pd)(set), a);
}

#if SRELM_BITS == 64
INLINE real vec_sum(vec a) {
    const __m128d two = _mm_add_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
    return _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)));
}

INLINE vec vec_shift_to_exponent(vec a) {
    return _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a), 52));
}

INLINE unsigned nonzero_lanes(const void *p) {
    const __m256i zero = _mm256_cmpeq_epi64(_mm256_loadu_si256(p), _mm256_setzero_si256());
    return 0xfu ^ (unsigned)_mm256_movemask_pd(_mm256_castsi256_pd(zero));
}
#else
INLINE real vec_sum(vec a) {
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

INLINE vec vec_shift_to_exponent(vec a) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23));
}

INLINE unsigned nonzero_lanes(const void *p) {
    const __m256i zero = _mm256_cmpeq_epi32(_mm256_loadu_si256(p), _mm256_setzero_si256());
    return 0xffu ^ (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(zero));
}

typedef __m256i ivec, quad;
enum { CENTRES_BYTES = 0 };

INLINE ivec ivec_load(const void *p) { return _mm256_loadu_si256(p); }
INLINE ivec ivec_splat(int32_t x) { return _mm256_set1_epi32(x); }
INLINE ivec ivec_add(ivec a, ivec b) { return _mm256_add_epi32(a, b); }
INLINE ivec ivec_sub(ivec a, ivec b) { return _mm256_sub_epi32(a, b); }
INLINE ivec ivec_max(ivec a, ivec b) { return _mm256_max_epi32(a, b); }
INLINE vec ivec_to_vec(ivec a) { return _mm256_cvtepi32_ps(a); }
INLINE vec vec_from_bytes(const uint8_t *p) {
    return ivec_to_vec(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p)));
}
INLINE void vec_to_bytes(uint8_t *p, vec a) {
    const ivec whole = _mm256_cvtps_epi32(a);
    const __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storel_epi64((void *)p, _mm_packus_epi16(halves, halves));
}
INLINE quad quad_load(const void *p) { return ivec_splat(read_quad(p)); }

#define HAS_GRAM
enum { GRAM_ROWS = 4, GRAM_VECS = 3 };

INLINE void ivec_store(int32_t *p, ivec a) { _mm256_storeu_si256((ivec *)p, a); }

#if defined(SRELM_VNNI)
/* SRELM_EVEX asks for AVX-512's encoding of the same instruction, so that more CPUs can test it. */
INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
#if defined(SRELM_EVEX)
    __asm__("vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
    return sum;
#elif defined(__GNUC__) && !defined(__clang__)
    /* Given the intrinsic, GCC copies or spills every sum on every step. */
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
    return sum;
#else
    return _mm256_dpbusd_avx_epi32(sum, x, w);
#endif
}

enum { GRAM_DEPTH = 4, GRAM_SHIFT = 128 };

INLINE ivec gram_shift(ivec w) { return _mm256_xor_si256(w, _mm256_set1_epi8(-128)); }
INLINE ivec gram_dot(ivec sum, ivec x, ivec w) { return dot_quads(sum, x, w); }
#else
/* vpmaddubsw saturates at int16. Weights within +-63 never reach that. */
INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
    ivec pairs = _mm256_maddubs_epi16(x, w);
#if defined(__GNUC__) && !defined(__clang__)
    /* The tile has no register left for the ones, and GCC would spill a sum to make room. */
    static const int16_t ones[16]
        __attribute__((aligned(32))) = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    __asm__("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0" : "+x"(sum), "+x"(pairs) : "m"(ones));
    return sum;
#else
    return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#endif
}

#define HAS_SHORT_SUMS

INLINE ivec dot_short(ivec sums, quad x, ivec w) {
    const ivec pairs = _mm256_maddubs_epi16(x, w);
#if defined(__GNUC__) && !defined(__clang__)
    __asm__("vpaddw %1, %0, %0" : "+x"(sums) : "x"(pairs)); /* This keeps GCC's sums in place. */
    return sums;
#else
    return _mm256_add_epi16(sums, pairs);
#endif
}

INLINE ivec widen_sums(ivec a) { return _mm256_madd_epi16(a, _mm256_set1_epi16(1)); }

/* The full bytes of a Gram product would saturate, so they are widened to pairs of int16. */
enum { GRAM_DEPTH = 2, GRAM_SHIFT = 0 };

INLINE ivec gram_shift(ivec w) { return w; }

INLINE ivec gram_dot(ivec sum, ivec x, ivec w) {
    const ivec products = _mm256_madd_epi16(x, w);
#if defined(__GNUC__) && !defined(__clang__)
    __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
    return sum;
#else
    return _mm256_add_epi32(sum, products);
#endif
}
#endif
#endif

#include "generic/routines.h"
