/* The activations. Each is within 4 eps of the true value, absolutely, where eps is 2^-23 for float
 * and 2^-52 for double; the cosine of a is within (4 + |a|) eps. A NaN stays a NaN.
 */

static const double INVERSE_FACTORIALS[] = {
    1.,
    1.,
    1. / 2,
    1. / 6,
    1. / 24,
    1. / 120,
    1. / 720,
    1. / 5040,
    1. / 40320,
    1. / 362880,
    1. / 3628800,
    1. / 39916800,
    1. / 479001600,
    1. / 6227020800,
    1. / 87178291200,
    1. / 1307674368000,
    1. / 20922789888000,
    1. / 355687428096000,
    1. / 6402373705728000,
    1. / 121645100408832000.,
};

/* Adding this leaves a small number's nearest integer in the low bits of the sum. */
#define ROUNDER BY_PRECISION(0x1.8p23, 0x1.8p52)

INLINE vec constant(double x) { return vec_splat((real)x); }
INLINE vec negate(vec a) { return vec_sub(constant(0), a); }

/* The sum over i of x^i / (first + i * step)!, up to the term with last!. */
INLINE vec taylor(vec x, const int first, const int step, const int last) {
    vec sum = constant(INVERSE_FACTORIALS[last]);
    const int degree = (last - first) / step;
    UNROLL (i, degree) sum = vec_fma(sum, x, constant(INVERSE_FACTORIALS[last - (i + 1) * step]));
    return sum;
}

/* a - n * period. The period's head has so few bits that its product is exact. */
INLINE vec reduce(vec a, vec n, double head, double tail) {
    return vec_fma(n, constant(-tail), vec_fma(n, constant(-head), a));
}

/* exp(min(a, highest)) */
INLINE vec bounded_exp(vec a, double highest) {
    /* Results and their squares stay normal: subnormals slow some CPUs a hundredfold. */
    const double lowest = BY_PRECISION(-40, -300);
    const vec biased_rounder = constant(ROUNDER + BY_PRECISION(127, 1023));
    a = vec_min(constant(highest), vec_max(constant(lowest), a));
    const vec exponent = vec_fma(a, constant(1.4426950408889634), biased_rounder);
    const vec rest =
        reduce(a, vec_sub(exponent, biased_rounder), 0.693359375, -2.1219444005469058e-4);
    return vec_mul(taylor(rest, 0, 1, BY_PRECISION(6, 12)), vec_shift_to_exponent(exponent));
}

INLINE vec sigmoid(vec a) {
    return vec_div(constant(1), vec_add(constant(1), bounded_exp(negate(a), 40)));
}

INLINE vec hyperbolic_tangent(vec a) {
    const vec e = bounded_exp(vec_add(a, a), 40);
    return vec_div(vec_sub(e, constant(1)), vec_add(e, constant(1)));
}

INLINE vec cosine(vec a) {
    const double pi = 3.141592653589793;
    const vec turns = vec_sub(vec_fma(a, constant(0.5 / pi), constant(ROUNDER)), constant(ROUNDER));
    const vec angle = reduce(a, turns, 6.28125, 1.9353071795864769e-3);
    /* cos(angle) = sin(x). The bound keeps the result within +-1 when a is too large to reduce. */
    const vec x =
        vec_max(constant(-pi / 2), vec_add(constant(pi / 2), vec_min(negate(angle), angle)));
    return vec_mul(x, taylor(negate(vec_mul(x, x)), 1, 2, BY_PRECISION(11, 19)));
}

/* Affine nodes clamp their sums to this as they store them, so ReLU needs no second pass. */
INLINE real activation_floor(ptrdiff_t activation) {
    return activation == SRELM_RELU ? 0 : -INFINITY;
}

#define REPLACE_EACH(value)                        \
    for (real *end = h + n; h < end; h += LANES) { \
        const vec a = vec_load(h);                 \
        vec_store(h, value);                       \
    }                                              \
    break

/* Activate n values of one row in place, which are whole vectors and no less than the floor. */
static void activate(ptrdiff_t activation, real *h, ptrdiff_t n) {
    switch (activation) {
    case SRELM_SIGMOID: REPLACE_EACH(sigmoid(a));
    case SRELM_TANH: REPLACE_EACH(hyperbolic_tangent(a));
    case SRELM_COSINE: REPLACE_EACH(cosine(a));
    default: break;
    }
}
