/* For training: hidden outputs rounded to bytes, and their products with a few columns of reals. */

static void to_bytes(const float *restrict h, const float *restrict low, const float *restrict step,
                     uint8_t *restrict out, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        const vec level = vec_div(vec_sub(vec_load(h + i), vec_load(low + i)), vec_load(step + i));
        vec_to_bytes(out + i, vec_min(vec_splat(255), vec_max(level, vec_splat(0))));
    }
    for (; i < n; i++) out[i] = nearest_byte((h[i] - low[i]) / step[i]);
}

INLINE const uint8_t *row_of(const srelm_bytes *q, ptrdiff_t i) {
    return q->data + q->rows[i] * q->n_nodes;
}

/* Add nodes [first, last) to some outputs of some rows, from row i on. The first two arguments are
 * constants. */
INLINE void bytes_times_tile(const int n_rows, const int n_outputs, const srelm_bytes *q,
                             ptrdiff_t i, ptrdiff_t first, ptrdiff_t last, const float *coef,
                             double *out, ptrdiff_t out_stride) {
    const ptrdiff_t n_nodes = q->n_nodes, n_whole = last - last % LANES;
    const uint8_t *rows[READOUT_ROWS];
    vec sums[READOUT_ROWS][READOUT_OUTPUTS];
    UNROLL (r, n_rows) {
        rows[r] = row_of(q, i + r);
        UNROLL (o, n_outputs) sums[r][o] = vec_splat(0);
    }
    for (ptrdiff_t node = first; node < n_whole; node += LANES) {
        vec levels[READOUT_ROWS];
        UNROLL (r, n_rows) levels[r] = vec_from_bytes(rows[r] + node);
        UNROLL (o, n_outputs) {
            const vec weights = vec_load_once(coef + o * n_nodes + node);
            UNROLL (r, n_rows) sums[r][o] = vec_fma(levels[r], weights, sums[r][o]);
        }
    }
    UNROLL (r, n_rows)
        UNROLL (o, n_outputs) out[(i + r) * out_stride + o] += vec_sum(sums[r][o]);
    for (int r = 0; r < n_rows; r++)
        for (ptrdiff_t node = n_whole; node < last; node++)
            for (int o = 0; o < n_outputs; o++)
                out[(i + r) * out_stride + o] += (float)rows[r][node] * coef[o * n_nodes + node];
}

enum {
    TIMES_NODES = 1024, /* A tile's coef for these fits the L1 cache, */
    TIMES_ROWS = 32     /* and is used for this many rows. */
};

/* Some outputs of rows [i, end). `n_outputs` is constant. */
INLINE void bytes_times_strip(const int n_outputs, const srelm_bytes *q, ptrdiff_t i, ptrdiff_t end,
                              const float *coef, double *out, ptrdiff_t out_stride) {
    for (ptrdiff_t first = 0; first < q->n_nodes; first += TIMES_NODES) {
        const ptrdiff_t last = smaller(q->n_nodes, first + TIMES_NODES);
        ptrdiff_t row = i;
        for (; row + READOUT_ROWS <= end; row += READOUT_ROWS)
            bytes_times_tile(READOUT_ROWS, n_outputs, q, row, first, last, coef, out, out_stride);
        for (; row < end; row++)
            bytes_times_tile(1, n_outputs, q, row, first, last, coef, out, out_stride);
    }
}

static void bytes_times(const srelm_bytes *q, const float *coef, ptrdiff_t n_outputs, double *out) {
    for (ptrdiff_t i = 0; i < q->n_rows * n_outputs; i++) out[i] = 0;
    for (ptrdiff_t i = 0; i < q->n_rows; i += TIMES_ROWS) {
        const ptrdiff_t end = smaller(q->n_rows, i + TIMES_ROWS);
        ptrdiff_t o = 0;
        for (; o + READOUT_OUTPUTS <= n_outputs; o += READOUT_OUTPUTS)
            bytes_times_strip(READOUT_OUTPUTS, q, i, end, coef + o * q->n_nodes, out + o, n_outputs);
        for (; o < n_outputs; o++)
            bytes_times_strip(1, q, i, end, coef + o * q->n_nodes, out + o, n_outputs);
    }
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
        prefetch(row_of(q, i) + smaller(node + 2 * CACHE_LINE, q->n_nodes));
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
