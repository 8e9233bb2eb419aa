/* y += coef @ h, for the few rows and nodes of h that are in the cache. */

enum { READOUT_OUTPUTS = 5 };

INLINE vec vec_load_once(const real *p) {
    vec loaded = vec_load(p);
#if defined(IN_REGISTER)
    IN_REGISTER(loaded);
#endif
    return loaded;
}

typedef struct {
    const real *h; /* [row][node] */
    ptrdiff_t h_stride;
    const real *coef; /* [output][node] */
    ptrdiff_t coef_stride;
    ptrdiff_t n_nodes; /* whole vectors */
    ptrdiff_t n_outputs;
    double *y; /* [row][output] */
    ptrdiff_t y_stride;
} readout;

/* The first two arguments are constants. Each sum's order is the same whatever they are. */
INLINE void readout_tile(const int n_rows, const int n_outputs, const readout *job, ptrdiff_t row,
                         ptrdiff_t output) {
    const real *h = job->h + row * job->h_stride, *coef = job->coef + output * job->coef_stride;
    vec sums[TILE_ROWS][READOUT_OUTPUTS];
    UNROLL (r, n_rows)
        UNROLL (o, n_outputs) sums[r][o] = vec_splat(0);
    for (ptrdiff_t node = 0; node < job->n_nodes; node += LANES) {
        vec values[TILE_ROWS];
        UNROLL (r, n_rows) values[r] = vec_load_once(h + r * job->h_stride + node);
        UNROLL (o, n_outputs) {
            const vec weights = vec_load_once(coef + o * job->coef_stride + node);
            UNROLL (r, n_rows) sums[r][o] = vec_fma(values[r], weights, sums[r][o]);
        }
    }
    UNROLL (r, n_rows)
        UNROLL (o, n_outputs) job->y[(row + r) * job->y_stride + output + o] += vec_sum(sums[r][o]);
}

INLINE void readout_strip(const int n_rows, const readout *job, ptrdiff_t row) {
    ptrdiff_t output = 0;
    for (; output + READOUT_OUTPUTS <= job->n_outputs; output += READOUT_OUTPUTS)
        readout_tile(n_rows, READOUT_OUTPUTS, job, row, output);
    for (; output < job->n_outputs; output++) readout_tile(n_rows, 1, job, row, output);
}

OUTLINE void add_readout(const readout *job, int height) {
    if (job->n_outputs == 1 && height == TILE_ROWS) { /* Fewer sums would wait on each other. */
        readout_tile(TILE_ROWS, 1, job, 0, 0);
        return;
    }
    int row = 0;
    for (; row + READOUT_ROWS <= height; row += READOUT_ROWS) readout_strip(READOUT_ROWS, job, row);
    for (; row < height; row++) readout_strip(1, job, row);
}
