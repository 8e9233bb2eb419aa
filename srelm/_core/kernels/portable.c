/* Plain C for any CPU, and the reference for what an instruction set's file must define.
 * The short loops are ones that compilers turn into baseline SIMD.
 */
#include "generic/prelude.h"

enum {
    LANES = 16 / sizeof(real), /* reals in a vector */
    PANEL_VECS = 2,            /* A tile is this many vectors of nodes wide, */
    TILE_ROWS = 4,             /* and this many rows high, */
    SHORT_ROWS = 2             /* or this many, a divisor, at the end of a batch. */
};

typedef struct {
    real lane[LANES];
} vec;

#define EACH_LANE(type, value)                            \
    type result;                                          \
    for (int i = 0; i < LANES; i++) result.lane[i] = value; \
    return result

/* Loads and stores may be unaligned. */
INLINE vec vec_load(const real *p) { EACH_LANE(vec, p[i]); }
INLINE void vec_store(real *p, vec a) { memcpy(p, &a, sizeof a); }
INLINE vec vec_splat(real x) { EACH_LANE(vec, x); }
INLINE vec vec_add(vec a, vec b) { EACH_LANE(vec, a.lane[i] + b.lane[i]); }
INLINE vec vec_sub(vec a, vec b) { EACH_LANE(vec, a.lane[i] - b.lane[i]); }
INLINE vec vec_mul(vec a, vec b) { EACH_LANE(vec, a.lane[i] * b.lane[i]); }
INLINE vec vec_div(vec a, vec b) { EACH_LANE(vec, a.lane[i] / b.lane[i]); }
INLINE vec vec_sqrt(vec a) { EACH_LANE(vec, BY_PRECISION(sqrtf, sqrt)(a.lane[i])); }
/* a * b + c, fused or not. */
INLINE vec vec_fma(vec a, vec b, vec c) { return vec_add(vec_mul(a, b), c); }
/* A NaN in b must come through. */
INLINE vec vec_min(vec a, vec b) { EACH_LANE(vec, a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]); }
INLINE vec vec_max(vec a, vec b) { EACH_LANE(vec, a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]); }

INLINE real vec_sum(vec a) {
    real sum = a.lane[0];
    for (int i = 1; i < LANES; i++) sum += a.lane[i];
    return sum;
}

/* Shift each lane's bits left by the width of the mantissa. */
INLINE vec vec_shift_to_exponent(vec a) {
    BY_PRECISION(uint32_t, uint64_t) bits[LANES];
    memcpy(bits, &a, sizeof a);
    for (int i = 0; i < LANES; i++) bits[i] <<= BY_PRECISION(23, 52);
    memcpy(&a, bits, sizeof a);
    return a;
}

/* Bit i says whether lane i of the vector at p has any bit set. */
INLINE unsigned nonzero_lanes(const void *p) {
    BY_PRECISION(uint32_t, uint64_t) bits[LANES];
    unsigned lanes = 0;
    memcpy(bits, p, sizeof bits);
    for (int i = 0; i < LANES; i++) lanes |= (unsigned)(bits[i] != 0) << i;
    return lanes;
}

#if SRELM_BITS == 32
/* Each lane is an int32 or a quad of bytes. */
typedef struct {
    int32_t lane[LANES];
} ivec;

/* Whether `dot_quads` takes 128 off each input, as it must with only signed products at hand. */
enum { CENTRES_BYTES = 0 };

INLINE ivec ivec_load(const void *p) { EACH_LANE(ivec, read_quad((const char *)p + 4 * i)); }
INLINE ivec ivec_splat(int32_t x) { EACH_LANE(ivec, x); }
INLINE ivec ivec_sub(ivec a, ivec b) { EACH_LANE(ivec, a.lane[i] - b.lane[i]); }
INLINE vec ivec_to_vec(ivec a) { EACH_LANE(vec, (real)a.lane[i]); }

/* In each lane, sum + x . w for a quad of uint8 x and a quad of int8 w within +-63. */
INLINE ivec dot_quads(ivec sum, ivec x, ivec w) {
    /* Pairs of products fit 16 bits, the width that baseline SIMD multiplies. */
    uint16_t inputs[2 * LANES];
    int16_t weights[2 * LANES], pairs[2 * LANES];
    ivec both;
    memcpy(inputs, &x, sizeof x);
    memcpy(weights, &w, sizeof w);
    for (int i = 0; i < 2 * LANES; i++)
        pairs[i] = (int16_t)((inputs[i] & 255) * (int8_t)weights[i] +
                             (inputs[i] >> 8) * (weights[i] >> 8));
    memcpy(&both, pairs, sizeof both);
    EACH_LANE(ivec, sum.lane[i] + (int16_t)both.lane[i] + (both.lane[i] >> 16));
}
#endif

#include "generic/routines.h"
