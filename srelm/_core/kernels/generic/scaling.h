/* The scaling stage: z = (x[columns] - offset) * scale, then asinh of the squashed ones. */

static double *reserve_scaling(const srelm_scaling *scaling, arena *from) {
    return take(from, scaling->n_inputs, sizeof(double));
}

static int apply_scaling(const srelm_scaling *scaling, double *restrict z, values *x) {
    const ptrdiff_t n = scaling->n_outputs;
    widen(x, z);
    if (scaling->columns) {
        if (!are_within(z, x->n, DBL_MAX)) return 0; /* No later check sees the other columns. */
        for (ptrdiff_t i = 0; i < n; i++) z[i] = z[scaling->columns[i]];
    }
    const double *offset = scaling->offset, *scale = scaling->scale;
    for (ptrdiff_t i = 0; i < n; i++) z[i] = (z[i] - offset[i]) * scale[i];
    for (ptrdiff_t i = 0; i < scaling->n_squashed; i++)
        z[scaling->squashed[i]] = asinh(z[scaling->squashed[i]]);
    *x = contiguous(z, n, sizeof *z);
    return 1;
}
