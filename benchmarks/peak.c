/* Prints one core's peak rates, in multiply-adds a second: of float32, then of bytes.
 * KERNEL_SOURCE names the instruction set's file. The sums are independent and touch no memory.
 */
#include <stdio.h>
#include <time.h>

#include KERNEL_SOURCE

enum { N_SUMS = TILE_ROWS * PANEL_VECS, N_STEPS = 100000, N_TRIALS = 200 };

#if defined(__x86_64__)
#define IN_REGISTER(value) __asm__ volatile("" : "+v"(value))
#else
#define IN_REGISTER(value) __asm__ volatile("" : "+w"(value))
#endif

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#define BEST_SECONDS(best, type, one, multiply_add)  \
    for (int trial = 0; trial < N_TRIALS; trial++) { \
        type x = one, w = one, sums[N_SUMS];         \
        UNROLL (i, N_SUMS) sums[i] = one;            \
        const double start = now();                  \
        for (int step = 0; step < N_STEPS; step++)   \
            UNROLL (i, N_SUMS) {                     \
                IN_REGISTER(x);                      \
                IN_REGISTER(w);                      \
                sums[i] = multiply_add;              \
                IN_REGISTER(sums[i]);                \
            }                                        \
        best = fmin(best, now() - start);            \
    }

int main(void) {
    const double n_products = (double)N_STEPS * N_SUMS * LANES;
    double reals = INFINITY, bytes = INFINITY;
    BEST_SECONDS(reals, vec, vec_splat(1), vec_fma(x, w, sums[i]))
    BEST_SECONDS(bytes, ivec, ivec_splat(1), dot_quads(sums[i], x, w))
    printf("%g %g\n", n_products / reals, 4 * n_products / bytes);
    return 0;
}
