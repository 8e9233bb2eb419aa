/* C for any CPU, and the reference for what an instruction set's file must define. */
#include "generic/prelude.h"

/* GCC and Clang map their generic vectors to whatever SIMD the baseline CPU has. For any other
 * compiler a vector is a single number, on which the same expressions work. */
#if defined(__GNUC__) && !defined(SRELM_SCALAR)
#define VECTOR __attribute__((vector_size(16)))
#define LANE(a, i) a[i]
#else
#define SRELM_SCALAR 1
#define VECTOR
#define LANE(a, i) a
#endif

typedef real vec VECTOR;
typedef BY_PRECISION(uint32_t, uint64_t) vec_bits VECTOR;

enum {
    LANES = sizeof(vec) / sizeof(real),
    PANEL_VECS = LANES > 1 ? 2 : 4, /* A tile is this many vectors of nodes wide, */
    TILE_ROWS = LANES > 1 ? 4 : 2,  /* and up to this many rows high. */
    READOUT_ROWS = 2,               /* The readout takes this many rows at once, */
    TILE_POSITIONS = 4,             /* and a convolution this many positions. */
    CACHE_BYTES = 512 << 10         /* The L2 cache of a typical core that runs this kernel. */
};

#define RETURN_LANES(type, value)                            \
    type result = {0};                                       \
    for (int i = 0; i < LANES; i++) LANE(result, i) = value; \
    return result

#define RETURN_BYTES_AT(type, pointer)       \
    type result;                             \
    memcpy(&result, pointer, sizeof result); \
    return result

/* Loads and stores may be unaligned. */
INLINE vec vec_load(const real *p) { RETURN_BYTES_AT(vec, p); }
INLINE void vec_store(real *p, vec a) { memcpy(p, &a, sizeof a); }
INLINE vec vec_splat(real x) { return x - (vec){0}; }
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_sub(vec a, vec b) { return a - b; }
INLINE vec vec_mul(vec a, vec b) { return a * b; }
INLINE vec vec_div(vec a, vec b) { return a / b; }
INLINE vec vec_sqrt(vec a) { RETURN_LANES(vec, BY_PRECISION(sqrtf, sqrt)(LANE(a, i))); }
INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; } /* fused or not */

/* A NaN in b must come through. */
INLINE real real_min(real a, real b) { return a < b ? a : b; }
INLINE real real_max(real a, real b) { return a > b ? a : b; }
INLINE vec vec_min(vec a, vec b) { RETURN_LANES(vec, real_min(LANE(a, i), LANE(b, i))); }
INLINE vec vec_max(vec a, vec b) { RETURN_LANES(vec, real_max(LANE(a, i), LANE(b, i))); }

/* The lanes whose bits are set, from the lowest, and zeros in the others. Higher bits may be set. */
INLINE vec vec_where(uint32_t bits, vec a) { RETURN_LANES(vec, LANE(a, i) * (real)(bits >> i & 1)); }

INLINE real vec_sum(vec a) {
    real sum = LANE(a, 0);
    for (int i = 1; i < LANES; i++) sum += LANE(a, i);
    return sum;
}

INLINE vec_bits load_bits(const void *p) { RETURN_BYTES_AT(vec_bits, p); }

/* Shift each lane's bits left by the width of the mantissa. */
INLINE vec vec_shift_to_exponent(vec a) {
    const vec_bits bits = load_bits(&a) << BY_PRECISION(23, 52);
    RETURN_BYTES_AT(vec, &bits);
}

/* Bit i says whether lane i of the vector at p has any bit set. */
INLINE unsigned nonzero_lanes(const void *p) {
    const vec_bits bits = load_bits(p);
    unsigned lanes = 0;
    for (int i = 0; i < LANES; i++) lanes |= (unsigned)(LANE(bits, i) != 0) << i;
    return lanes;
}

/* For signals: a vector of int16, which never overflow, and one of int32 to sum them in. */
typedef int16_t svec VECTOR;
typedef int32_t wvec VECTOR;

INLINE svec svec_load(const int16_t *p) { RETURN_BYTES_AT(svec, p); }
INLINE void svec_store(int16_t *p, svec a) { memcpy(p, &a, sizeof a); }
INLINE svec svec_splat(int16_t x) { return (svec)(x - (svec){0}); }
INLINE svec svec_add(svec a, svec b) { return (svec)(a + b); }
INLINE svec svec_sub(svec a, svec b) { return (svec)(a - b); }
INLINE svec svec_and(svec a, svec b) { return (svec)(a & b); }
INLINE svec svec_abs(svec a) { return (svec)((a ^ a >> 15) - (a >> 15)); }
INLINE svec svec_count_above(svec counts, svec a, svec b) { return (svec)(counts + ((a > b) & 1)); }
INLINE wvec wvec_zero(void) { return (wvec){0}; }

/* Add each lane of a to some lane of the sums. */
INLINE wvec wvec_add_shorts(wvec sums, svec a) {
    if (sizeof a == sizeof(int16_t)) return sums + (wvec)a; /* There are no vectors. */
    return sums + ((((wvec)a & 0xffff) ^ 0x8000) - 0x8000) + ((wvec)a >> 16);
}

INLINE int32_t wvec_sum(wvec a) {
    int32_t sum = 0;
    for (size_t i = 0; i < sizeof a / sizeof sum; i++) sum += LANE(a, i);
    return sum;
}

#if SRELM_BITS == 32
typedef int32_t ivec VECTOR; /* Each lane is a sum, or a quad of bytes. */
typedef ivec quad;           /* Four bytes of a row, which every lane multiplies. */

/* Whether a quad holds each byte less 128, as it must with only signed products at hand. */
enum { CENTRES_BYTES = 0 };

INLINE ivec ivec_load(const void *p) { RETURN_BYTES_AT(ivec, p); }
INLINE ivec ivec_splat(int32_t x) { return x - (ivec){0}; }
INLINE ivec ivec_add(ivec a, ivec b) { return a + b; }
INLINE ivec ivec_sub(ivec a, ivec b) { return a - b; }
INLINE ivec ivec_max(ivec a, ivec b) {
    RETURN_LANES(ivec, LANE(a, i) > LANE(b, i) ? LANE(a, i) : LANE(b, i));
}
INLINE vec ivec_to_vec(ivec a) { RETURN_LANES(vec, (real)LANE(a, i)); }
INLINE vec vec_from_bytes(const uint8_t *p) { RETURN_LANES(vec, (real)p[i]); }
/* Store the nearest bytes, with ties to even, of values from 0 to 255. Adding 2^23 rounds a float. */
INLINE void vec_to_bytes(uint8_t *p, vec a) {
    const vec shifted = a + 0x1p23f;
    const vec_bits bits = load_bits(&shifted);
    for (int i = 0; i < LANES; i++) p[i] = (uint8_t)LANE(bits, i);
}
INLINE quad quad_load(const void *p) { return ivec_splat(read_quad(p)); }

#if defined(SRELM_SCALAR)
/* In each lane, sum + x . w for a quad of uint8 x and a quad of int8 w within +-63. */
INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
    UNROLL (i, 4) sum += (uint8_t)(x >> 8 * i) * (int8_t)(w >> 8 * i);
    return sum;
}
#else
/* Optional, for a CPU that multiplies in 16 bits. Each half of a lane has a short sum of its own,
 * of two products a step, which may wrap. `widen_sums` adds the two halves as int16. */
#define HAS_SHORT_SUMS

INLINE ivec dot_short(ivec sums, quad x, ivec w) {
    typedef int16_t halves VECTOR;
    typedef uint16_t unsigned_halves VECTOR;
    const halves low = ((halves)x & 255) * ((halves)((unsigned_halves)w << 8) >> 8);
    const halves high = (halves)((unsigned_halves)x >> 8) * ((halves)w >> 8);
    return (ivec)((unsigned_halves)sums + (unsigned_halves)(low + high));
}

INLINE ivec widen_sums(ivec a) { return ((ivec)((vec_bits)a << 16) >> 16) + (a >> 16); }

INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
    return sum + widen_sums(dot_short(ivec_splat(0), x, w));
}
#endif
#endif

#include "generic/routines.h"
