/* The operations that x86 names alike at every width. OP(name) is the width's intrinsic. */
INLINE vec vec_load(const real *p) { return OP(loadu)(p); }
INLINE void vec_store(real *p, vec a) { OP(storeu)(p, a); }
INLINE vec vec_splat(real x) { return OP(set1)(x); }
INLINE vec vec_add(vec a, vec b) { return OP(add)(a, b); }
INLINE vec vec_sub(vec a, vec b) { return OP(sub)(a, b); }
INLINE vec vec_mul(vec a, vec b) { return OP(mul)(a, b); }
INLINE vec vec_div(vec a, vec b) { return OP(div)(a, b); }
INLINE vec vec_sqrt(vec a) { return OP(sqrt)(a); }
INLINE vec vec_fma(vec a, vec b, vec c) { return OP(fmadd)(a, b, c); }
INLINE vec vec_min(vec a, vec b) { return OP(min)(a, b); }
INLINE vec vec_max(vec a, vec b) { return OP(max)(a, b); }

/* INTEGERS(name) is the width's intrinsic for whole numbers, and BITS(name) that for a whole vector. */
INLINE svec svec_load(const int16_t *p) { return BITS(loadu)((const void *)p); }
INLINE void svec_store(int16_t *p, svec a) { BITS(storeu)((void *)p, a); }
INLINE svec svec_splat(int16_t x) { return INTEGERS(set1_epi16)(x); }
INLINE svec svec_add(svec a, svec b) { return INTEGERS(add_epi16)(a, b); }
INLINE svec svec_sub(svec a, svec b) { return INTEGERS(sub_epi16)(a, b); }
INLINE svec svec_and(svec a, svec b) { return BITS(and)(a, b); }
INLINE svec svec_abs(svec a) { return INTEGERS(abs_epi16)(a); }
INLINE wvec wvec_zero(void) { return BITS(setzero)(); }
INLINE wvec wvec_add_shorts(wvec sums, svec a) {
    return INTEGERS(add_epi32)(sums, INTEGERS(madd_epi16)(a, svec_splat(1)));
}

/* GCC would load a vector again for each of its products, and loads are scarcer than those. */
#if defined(__GNUC__)
#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
#endif
