/* The scaling stage: z = (clip(x[columns]) - offset) * scale, then asinh of the squashed ones. */

static double *reserve_scaling(const srelm_scaling *scaling, arena *from) {
    return take(from, scaling->n_inputs, sizeof(double));
}

/* asinh, to an absolute error of a few eps. That is all that a scaled input needs, and libm's own
 * takes three times as long. */
INLINE double squash(double z) {
    return fabs(z) < 1e150 ? copysign(log(fabs(z) + sqrt(z * z + 1)), z) : asinh(z);
}

static int apply_scaling(const srelm_scaling *scaling, double *restrict z, values *x) {
    const ptrdiff_t n = scaling->n_outputs;
    widen(x, z);
    /* No later check would see a NaN or an infinity that is dropped or clipped. */
    if ((scaling->columns || scaling->bounds) && !are_within(z, x->n, DBL_MAX)) return 0;
    if (scaling->columns)
        for (ptrdiff_t i = 0; i < n; i++) z[i] = z[scaling->columns[i]];
    if (scaling->bounds) {
        const double *lower = scaling->bounds, *upper = lower + n;
        for (ptrdiff_t i = 0; i < n; i++) {
            const double raised = z[i] > lower[i] ? z[i] : lower[i];
            z[i] = raised < upper[i] ? raised : upper[i];
        }
    }
    const double *offset = scaling->offset, *scale = scaling->scale;
    for (ptrdiff_t i = 0; i < n; i++) z[i] = (z[i] - offset[i]) * scale[i];
    for (ptrdiff_t i = 0; i < scaling->n_squashed; i++)
        z[scaling->squashed[i]] = squash(z[scaling->squashed[i]]);
    *x = contiguous(z, n, sizeof *z);
    return 1;
}
