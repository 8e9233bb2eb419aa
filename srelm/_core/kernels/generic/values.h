/* One row on its way through the stages, and its changes of type. Compilers vectorise the loops. */

/* Inputs beyond this could overflow a sum. */
#define LARGEST_INPUT BY_PRECISION(1e18f, 1e150)

typedef struct {
    const char *data; /* at any alignment */
    ptrdiff_t n;
    ptrdiff_t item_size; /* 1, 4 or 8: uint8, float or double */
    ptrdiff_t stride;    /* in bytes */
} values;

INLINE values contiguous(const void *data, ptrdiff_t n, size_t item_size) {
    return (values){data, n, (ptrdiff_t)item_size, (ptrdiff_t)item_size};
}

INLINE void widen_strided(const char *x, ptrdiff_t item_size, ptrdiff_t stride, ptrdiff_t n,
                          double *restrict z) {
    for (ptrdiff_t i = 0; i < n; i++) {
        if (item_size == 1) {
            z[i] = (uint8_t)x[i * stride];
        } else if (item_size == 4) {
            float single;
            memcpy(&single, x + i * stride, sizeof single);
            z[i] = single;
        } else {
            memcpy(z + i, x + i * stride, sizeof *z);
        }
    }
}

/* A double holds every type exactly, so equal values give equal results. */
static void widen(const values *x, double *restrict z) {
    if (x->stride != x->item_size) widen_strided(x->data, x->item_size, x->stride, x->n, z);
    else if (x->item_size == 1) widen_strided(x->data, 1, 1, x->n, z);
    else if (x->item_size == 4) widen_strided(x->data, 4, 4, x->n, z);
    else memcpy(z, x->data, (size_t)x->n * sizeof *z);
}

static int are_within(const double *z, ptrdiff_t n, double largest) {
    int64_t n_good = 0;
    for (ptrdiff_t i = 0; i < n; i++) n_good += fabs(z[i]) <= largest;
    return n_good == n;
}

static int are_inputs(const real *u, ptrdiff_t n) {
    BY_PRECISION(uint32_t, uint64_t) any_bad = 0;
    for (ptrdiff_t i = 0; i < n; i++)
        any_bad |= !(BY_PRECISION(fabsf, fabs)(u[i]) <= LARGEST_INPUT);
    return !any_bad;
}

static int narrow_to_reals(const double *restrict z, ptrdiff_t n, real *restrict u) {
    if (!are_within(z, n, LARGEST_INPUT)) return 0;
    for (ptrdiff_t i = 0; i < n; i++) u[i] = (real)z[i];
    return 1;
}

/* Adding 2^52 rounds a double to a whole number. */
static int narrow_to_bytes(const double *restrict z, ptrdiff_t n, uint8_t *restrict u) {
    int64_t n_good = 0;
    for (ptrdiff_t i = 0; i < n; i++)
        n_good += (z[i] >= 0) & (z[i] <= 255) & ((double)(z[i] + 0x1p52) - 0x1p52 == z[i]);
    if (n_good < n) return 0;
    for (ptrdiff_t i = 0; i < n; i++) u[i] = (uint8_t)(int32_t)z[i];
    return 1;
}

/* Write x to `u` as bytes or reals, and return whether it fits. `z` is scratch for its doubles. */
static int convert(const values *x, ptrdiff_t to_bytes, double *z, void *u) {
    const ptrdiff_t item_size = to_bytes ? 1 : (ptrdiff_t)sizeof(real);
    if (x->item_size == item_size && x->stride == item_size) {
        memcpy(u, x->data, (size_t)(x->n * item_size));
        return to_bytes || are_inputs(u, x->n);
    }
    const double *wide = z;
    if (x->item_size == sizeof *z && x->stride == sizeof *z && (uintptr_t)x->data % sizeof *z == 0)
        wide = (const double *)x->data;
    else widen(x, z);
    return to_bytes ? narrow_to_bytes(wide, x->n, u) : narrow_to_reals(wide, x->n, u);
}

/* The byte nearest to x, with ties to even; 0 for NaN. Adding 2^23 rounds a float. */
INLINE uint8_t nearest_byte(float x) {
    x = x > 0 ? x : 0;
    x = x < 255 ? x : 255;
    return (uint8_t)(int32_t)((float)(x + 0x1p23f) - 0x1p23f);
}
