/* The kinds of arithmetic in which a tile multiplies its inputs by weights. */

enum {
    ON_REALS,
    ON_BYTES,
    /* Bytes under weights so small that 64 steps add up within int16. Where the CPU has no dot
     * product of bytes, that halves the multiplications. */
    ON_SHORT_SUMS
};

#if defined(HAS_SHORT_SUMS)
enum { SHORT_SUMS_PAY = 1 };
#else
enum { SHORT_SUMS_PAY = 0 };
#endif

#if SRELM_BITS == 32
#if !defined(HAS_SHORT_SUMS)
INLINE ivec dot_short(ivec sums, quad x, ivec w) { return dot_quads(sums, x, w); }
INLINE ivec widen_sums(ivec a) { return a; }
#endif

INLINE ivec add_products(const int arithmetic, ivec sums, quad x, ivec w) {
    return arithmetic == ON_SHORT_SUMS ? dot_short(sums, x, w) : dot_quads(sums, x, w);
}

/* What a sum starts from. Centring takes 128 times the weights off it, so those are put back. */
INLINE ivec first_sum(const int32_t *centring) {
    return CENTRES_BYTES ? ivec_load(centring) : ivec_splat(0);
}
#else
enum { CENTRES_BYTES = 0 };
#endif

/* Make n bytes ready for `quad_load`. */
INLINE void centre_bytes(void *bytes, ptrdiff_t n) {
    for (ptrdiff_t i = 0; CENTRES_BYTES && i < n; i++) ((uint8_t *)bytes)[i] ^= 128;
}

INLINE int uncentred_byte(const void *bytes, ptrdiff_t i) {
    return ((const uint8_t *)bytes)[i] ^ (CENTRES_BYTES ? 128 : 0);
}
