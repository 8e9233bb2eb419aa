/* From a caller's row to scaled reals or to bytes. Compilers vectorise these loops. */

/* Inputs beyond this could overflow a sum. */
#define LARGEST_INPUT BY_PRECISION(1e18, 1e150)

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

/* Every dtype goes through double, so that equal values give equal results. */
static void widen(const srelm_rows *rows, const char *x, ptrdiff_t n, double *restrict z) {
    const ptrdiff_t size = rows->item_size;
    if (rows->column_stride != size) widen_strided(x, size, rows->column_stride, n, z);
    else if (size == 1) widen_strided(x, 1, 1, n, z);
    else if (size == 4) widen_strided(x, 4, 4, n, z);
    else memcpy(z, x, (size_t)n * sizeof *z);
}

static void apply_scaling(const srelm_plan *plan, double *restrict z) {
    const double *offset = plan->offset, *scale = plan->scale;
    for (ptrdiff_t i = 0; i < plan->n_features; i++) z[i] = (z[i] - offset[i]) * scale[i];
    for (ptrdiff_t i = 0; i < plan->n_squashed; i++)
        z[plan->squashed[i]] = asinh(z[plan->squashed[i]]);
}

static int narrow_to_reals(const double *restrict z, ptrdiff_t n, real *restrict u) {
    int64_t n_good = 0;
    for (ptrdiff_t i = 0; i < n; i++) n_good += fabs(z[i]) <= LARGEST_INPUT;
    if (n_good < n) return 0;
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

/* Write one row to `u`, or return 0 and leave `u` alone. `z` is scratch for n_features doubles. */
static int read_row(const srelm_plan *plan, const srelm_rows *rows, ptrdiff_t row, int as_bytes,
                    double *z, void *u) {
    const char *x = rows->data + row * rows->row_stride;
    const ptrdiff_t n = plan->n_features;
    if (as_bytes && rows->item_size == 1 && rows->column_stride == 1) {
        memcpy(u, x, (size_t)n);
        return 1;
    }
    widen(rows, x, n, z);
    if (plan->offset) apply_scaling(plan, z);
    return as_bytes ? narrow_to_bytes(z, n, u) : narrow_to_reals(z, n, u);
}

/* metric @ u^2, the term that turns an affine map into a squared distance. */
INLINE double weighted_norm(const int on_bytes, const double *metric, const void *u, ptrdiff_t n) {
    enum { N_SUMS = 16 };
    double sums[N_SUMS] = {0}, total = 0;
    for (ptrdiff_t first = 0; first < n; first += N_SUMS)
        for (ptrdiff_t k = 0; k < smaller(N_SUMS, n - first); k++) {
            const ptrdiff_t i = first + k;
            const double value = on_bytes ? ((const uint8_t *)u)[i] : ((const real *)u)[i];
            sums[k] += metric[i] * value * value;
        }
    for (int k = 0; k < N_SUMS; k++) total += sums[k];
    return total;
}
