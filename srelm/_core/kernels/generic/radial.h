/* Radial nodes: exp(min(0, affine(u) - metric @ u^2)). */

INLINE double weighted_norm(const int on_bytes, const double *metric, const void *u, ptrdiff_t n) {
    enum { N_SUMS = 16 };
    double sums[N_SUMS] = {0}, total = 0;
    for (ptrdiff_t first = 0; first < n; first += N_SUMS)
        for (ptrdiff_t k = 0; k < smaller(N_SUMS, n - first); k++) {
            const ptrdiff_t i = first + k;
            const double value = on_bytes ? uncentred_byte(u, i) : ((const real *)u)[i];
            sums[k] += metric[i] * value * value;
        }
    for (int k = 0; k < N_SUMS; k++) total += sums[k];
    return total;
}

/* metric @ u^2, which all nodes share. */
static real radial_norm(const srelm_radial *nodes, const void *u) {
    return (real)(nodes->affine->on_bytes ? weighted_norm(1, nodes->metric, u, nodes->n_inputs)
                                          : weighted_norm(0, nodes->metric, u, nodes->n_inputs));
}

static void apply_radial(const srelm_radial *nodes, const tile *rows, ptrdiff_t first,
                         ptrdiff_t last) {
    apply_affine(nodes->affine, rows, first, last);
    for (int r = 0; r < rows->height; r++) {
        const vec norm = vec_splat(rows->norms[r]);
        for (real *h = rows->h + r * rows->h_stride, *end = h + (last - first); h < end; h += LANES)
            vec_store(h, bounded_exp(vec_sub(vec_load(h), norm), 0));
    }
}
