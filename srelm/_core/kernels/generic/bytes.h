/* For training: hidden outputs rounded to bytes, and their products with a few columns of reals. */

static void to_bytes(const float *restrict h, const float *restrict low, const float *restrict step,
                     uint8_t *restrict out, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = nearest_byte((h[i] - low[i]) / step[i]);
}

INLINE const uint8_t *row_of(const srelm_bytes *q, ptrdiff_t i) {
    return q->data + q->rows[i] * q->n_nodes;
}

/* Some outputs of some rows, from row i on. The first two arguments are constants. */
INLINE void bytes_times_tile(const int n_rows, const int n_outputs, const srelm_bytes *q,
                             ptrdiff_t i, const float *coef, double *out, ptrdiff_t out_stride) {
    const ptrdiff_t n_nodes = q->n_nodes, n_whole = n_nodes - n_nodes % LANES;
    const uint8_t *rows[READOUT_ROWS];
    vec sums[READOUT_ROWS][READOUT_OUTPUTS];
    UNROLL (r, n_rows) {
        rows[r] = row_of(q, i + r);
        UNROLL (o, n_outputs) sums[r][o] = vec_splat(0);
    }
    for (ptrdiff_t node = 0; node < n_whole; node += LANES) {
        vec levels[READOUT_ROWS];
        UNROLL (r, n_rows) levels[r] = vec_from_bytes(rows[r] + node);
        UNROLL (o, n_outputs) {
            const vec weights = vec_load(coef + o * n_nodes + node);
            UNROLL (r, n_rows) sums[r][o] = vec_fma(levels[r], weights, sums[r][o]);
        }
    }
    UNROLL (r, n_rows)
        UNROLL (o, n_outputs) out[(i + r) * out_stride + o] = vec_sum(sums[r][o]);
    for (int r = 0; r < n_rows; r++)
        for (ptrdiff_t node = n_whole; node < n_nodes; node++)
            for (int o = 0; o < n_outputs; o++)
                out[(i + r) * out_stride + o] += (float)rows[r][node] * coef[o * n_nodes + node];
}

INLINE void bytes_times_strip(const int n_rows, const srelm_bytes *q, ptrdiff_t i,
                              const float *coef, ptrdiff_t n_outputs, double *out) {
    ptrdiff_t o = 0;
    for (; o + READOUT_OUTPUTS <= n_outputs; o += READOUT_OUTPUTS)
        bytes_times_tile(n_rows, READOUT_OUTPUTS, q, i, coef + o * q->n_nodes, out + o, n_outputs);
    for (; o < n_outputs; o++)
        bytes_times_tile(n_rows, 1, q, i, coef + o * q->n_nodes, out + o, n_outputs);
}

static void bytes_times(const srelm_bytes *q, const float *coef, ptrdiff_t n_outputs, double *out) {
    ptrdiff_t i = 0;
    for (; i + READOUT_ROWS <= q->n_rows; i += READOUT_ROWS)
        bytes_times_strip(READOUT_ROWS, q, i, coef, n_outputs, out);
    for (; i < q->n_rows; i++) bytes_times_strip(1, q, i, coef, n_outputs, out);
}

enum {
    CROSS_VECS = READOUT_ROWS, /* The registers hold as many sums as in a tile of the readout. */
    CROSS_ROWS = 64            /* Rows summed in float at a time. They fit the L2 cache. */
};

/* Some outputs by CROSS_VECS vectors of nodes, over rows [first, last). `n_outputs` is constant. */
INLINE void times_bytes_tile(const int n_outputs, const srelm_bytes *q, ptrdiff_t first,
                             ptrdiff_t last, ptrdiff_t node, const float *r, ptrdiff_t r_stride,
                             double *out) {
    vec sums[READOUT_OUTPUTS][CROSS_VECS];
    UNROLL (o, n_outputs)
        UNROLL (v, CROSS_VECS) sums[o][v] = vec_splat(0);
    for (ptrdiff_t i = first; i < last; i++) {
        vec levels[CROSS_VECS];
        UNROLL (v, CROSS_VECS) levels[v] = vec_from_bytes(row_of(q, i) + node + v * LANES);
        UNROLL (o, n_outputs) {
            const vec factor = vec_splat(r[i * r_stride + o]);
            UNROLL (v, CROSS_VECS) sums[o][v] = vec_fma(factor, levels[v], sums[o][v]);
        }
    }
    UNROLL (o, n_outputs) {
        float part[CROSS_VECS * LANES];
        UNROLL (v, CROSS_VECS) vec_store(part + v * LANES, sums[o][v]);
        for (int k = 0; k < CROSS_VECS * LANES; k++) out[o * q->n_nodes + node + k] += part[k];
    }
}

static void times_bytes(const srelm_bytes *q, const float *r, ptrdiff_t n_outputs, double *out) {
    const ptrdiff_t n_nodes = q->n_nodes, n_whole = n_nodes - n_nodes % (CROSS_VECS * LANES);
    for (ptrdiff_t first = 0; first < q->n_rows; first += CROSS_ROWS) {
        const ptrdiff_t last = smaller(q->n_rows, first + CROSS_ROWS);
        for (ptrdiff_t node = 0; node < n_whole; node += CROSS_VECS * LANES) {
            ptrdiff_t o = 0;
            for (; o + READOUT_OUTPUTS <= n_outputs; o += READOUT_OUTPUTS)
                times_bytes_tile(READOUT_OUTPUTS, q, first, last, node, r + o, n_outputs,
                                 out + o * n_nodes);
            for (; o < n_outputs; o++)
                times_bytes_tile(1, q, first, last, node, r + o, n_outputs, out + o * n_nodes);
        }
        for (ptrdiff_t i = first; i < last; i++)
            for (ptrdiff_t o = 0; o < n_outputs; o++) {
                const uint8_t *restrict levels = row_of(q, i);
                const double factor = r[i * n_outputs + o];
                for (ptrdiff_t node = n_whole; node < n_nodes; node++)
                    out[o * n_nodes + node] += factor * levels[node];
            }
    }
}
