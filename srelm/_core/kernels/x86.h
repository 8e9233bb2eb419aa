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

/* GCC would load a vector again for each of its products, and loads are scarcer than those. */
#if defined(__GNUC__)
#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
#endif
