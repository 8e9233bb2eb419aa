/* 64-bit Arm, compiled plain, with the dot product extension, and with i8mm too. See portable.c for
 * what each definition means. */
#include <arm_neon.h>

#include "generic/prelude.h"

enum { LANES = 16 / sizeof(real), PANEL_VECS = 4, READOUT_ROWS = 2, TILE_POSITIONS = 4 };
#if defined(__ARM_FEATURE_DOTPROD)
enum { TILE_ROWS = 6, CACHE_BYTES = 1 << 20 };
#else
enum { TILE_ROWS = 4, CACHE_BYTES = 512 << 10 }; /* Its products need spare registers. */
#endif

typedef BY_PRECISION(float32x4_t, float64x2_t) vec;
#define OP(name, ...) BY_PRECISION(name##_f32(__VA_ARGS__), name##_f64(__VA_ARGS__))

INLINE vec vec_load(const real *p) { return OP(vld1q, p); }
INLINE void vec_store(real *p, vec a) { OP(vst1q, p, a); }
INLINE vec vec_splat(real x) { return OP(vdupq_n, x); }
INLINE vec vec_add(vec a, vec b) { return OP(vaddq, a, b); }
INLINE vec vec_sub(vec a, vec b) { return OP(vsubq, a, b); }
INLINE vec vec_mul(vec a, vec b) { return OP(vmulq, a, b); }
INLINE vec vec_div(vec a, vec b) { return OP(vdivq, a, b); }
INLINE vec vec_sqrt(vec a) { return OP(vsqrtq, a); }
INLINE vec vec_fma(vec a, vec b, vec c) { return OP(vfmaq, c, a, b); }
INLINE vec vec_min(vec a, vec b) { return OP(vminq, a, b); }
INLINE vec vec_max(vec a, vec b) { return OP(vmaxq, a, b); }
INLINE real vec_sum(vec a) { return OP(vaddvq, a); }

typedef int16x8_t svec;
typedef int32x4_t wvec;

INLINE svec svec_load(const int16_t *p) { return vld1q_s16(p); }
INLINE void svec_store(int16_t *p, svec a) { vst1q_s16(p, a); }
INLINE svec svec_splat(int16_t x) { return vdupq_n_s16(x); }
INLINE svec svec_add(svec a, svec b) { return vaddq_s16(a, b); }
INLINE svec svec_sub(svec a, svec b) { return vsubq_s16(a, b); }
INLINE svec svec_and(svec a, svec b) { return vandq_s16(a, b); }
INLINE svec svec_abs(svec a) { return vabsq_s16(a); }
INLINE svec svec_count_above(svec counts, svec a, svec b) {
    return vsubq_s16(counts, vreinterpretq_s16_u16(vcgtq_s16(a, b)));
}
INLINE wvec wvec_zero(void) { return vdupq_n_s32(0); }
INLINE wvec wvec_add_shorts(wvec sums, svec a) { return vpadalq_s16(sums, a); }
INLINE int32_t wvec_sum(wvec a) { return vaddvq_s32(a); }

INLINE vec vec_where(uint32_t bits, vec a) {
    static const uint32_t own[] = {1, BY_PRECISION(2, 1), BY_PRECISION(4, 2), BY_PRECISION(8, 2)};
    const uint32x4_t set = vtstq_u32(vdupq_n_u32(bits), vld1q_u32(own));
    return OP(vbslq, BY_PRECISION(set, vreinterpretq_u64_u32(set)), a, vec_splat(0));
}

#if SRELM_BITS == 64
INLINE vec vec_shift_to_exponent(vec a) {
    return vreinterpretq_f64_u64(vshlq_n_u64(vreinterpretq_u64_f64(a), 52));
}

INLINE unsigned nonzero_lanes(const void *p) {
    static const uint64_t values[] = {1, 2};
    const uint64x2_t bits = vreinterpretq_u64_u8(vld1q_u8(p));
    return (unsigned)vaddvq_u64(vandq_u64(vtstq_u64(bits, bits), vld1q_u64(values)));
}
#else
INLINE vec vec_shift_to_exponent(vec a) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a), 23));
}

INLINE unsigned nonzero_lanes(const void *p) {
    static const uint32_t values[] = {1, 2, 4, 8};
    const uint32x4_t bits = vreinterpretq_u32_u8(vld1q_u8(p));
    return vaddvq_u32(vandq_u32(vtstq_u32(bits, bits), vld1q_u32(values)));
}

typedef int32x4_t ivec;

INLINE ivec ivec_load(const void *p) { return vreinterpretq_s32_u8(vld1q_u8(p)); }
INLINE ivec ivec_splat(int32_t x) { return vdupq_n_s32(x); }
INLINE ivec ivec_add(ivec a, ivec b) { return vaddq_s32(a, b); }
INLINE ivec ivec_sub(ivec a, ivec b) { return vsubq_s32(a, b); }
INLINE ivec ivec_max(ivec a, ivec b) { return vmaxq_s32(a, b); }
INLINE vec ivec_to_vec(ivec a) { return vcvtq_f32_s32(a); }
INLINE vec vec_from_bytes(const uint8_t *p) {
    const uint16x8_t halves = vmovl_u8(vreinterpret_u8_s32(vdup_n_s32(read_quad(p))));
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(halves)));
}
INLINE void vec_to_bytes(uint8_t *p, vec a) {
    const uint16x4_t halves = vmovn_u32(vcvtnq_u32_f32(a));
    const uint8x8_t bytes = vmovn_u16(vcombine_u16(halves, halves));
    memcpy(p, &bytes, LANES);
}

#if defined(__ARM_FEATURE_MATMUL_INT8)
enum { CENTRES_BYTES = 0 };
#define DOT "sudot"
#else
enum { CENTRES_BYTES = 1 };
#define DOT "sdot"
#endif

#if !defined(__ARM_FEATURE_DOTPROD)
typedef int8x16_t quad;

INLINE quad quad_load(const void *p) { return vreinterpretq_s8_s32(vdupq_n_s32(read_quad(p))); }

/* Two products fit int16, so neighbours are added before they are widened. */
INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
    const int8x16_t weights = vreinterpretq_s8_s32(w);
    const int16x8_t low = vmull_s8(vget_low_s8(x), vget_low_s8(weights));
    return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8(x, weights)));
}
#else
/* A product by element reads the quad from lane 0. Loading it as a float puts it there, and takes
 * no slot in the vector pipes, as a broadcast would. No intrinsic accepts a float for that. */
typedef float quad;

INLINE quad quad_load(const void *p) {
    quad x;
    memcpy(&x, p, sizeof x);
    return x;
}

INLINE ivec dot_quads(ivec sum, quad x, ivec w) {
    __asm__(DOT " %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(w), "w"(x));
    return sum;
}

#define HAS_GRAM
enum { GRAM_DEPTH = 4, GRAM_ROWS = 4, GRAM_VECS = 6, GRAM_SHIFT = 0 };

INLINE void ivec_store(int32_t *p, ivec a) { vst1q_s32(p, a); }
INLINE ivec gram_shift(ivec w) { return w; }

INLINE ivec gram_dot(ivec sum, ivec x, ivec w) {
    return vreinterpretq_s32_u32(
        vdotq_u32(vreinterpretq_u32_s32(sum), vreinterpretq_u8_s32(x), vreinterpretq_u8_s32(w)));
}
#endif
#endif

#include "generic/routines.h"
