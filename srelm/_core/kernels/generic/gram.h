/* For training: the exact Gram product of hidden outputs that were rounded to bytes. */

/* The instruction set provides tiles of GRAM_ROWS by GRAM_VECS, and
 *     gram_dot(sum, x, gram_shift(w)) = sum + x . (w - GRAM_SHIFT)
 * where a lane of x or w holds GRAM_DEPTH values of 0..255, in equal shares of its 32 bits.
 * Q is packed as [strip][step][node of the strip] lanes: a strip is LANES nodes, and a step is
 * GRAM_DEPTH rows.
 */
enum { BAND_STRIPS = SRELM_GRAM_BAND / LANES, VEC_BYTES = 4 * LANES };
enum { PACK_AHEAD = 16 }; /* rows. Each lies on its own page, which no CPU prefetches. */

INLINE void interleave(const uint8_t *restrict q, ptrdiff_t stride, uint32_t *restrict lanes) {
    for (int i = 0; i < LANES; i++) {
        uint32_t lane = 0;
        UNROLL (r, GRAM_DEPTH) lane |= (uint32_t)q[r * stride + i] << (32 / GRAM_DEPTH * r);
        lanes[i] = lane;
    }
}

static void gram_pack(const uint8_t *q, ptrdiff_t n_rows, ptrdiff_t n_nodes, ptrdiff_t band,
                      uint8_t *packed) {
    const ptrdiff_t n_steps = divide_up(n_rows, GRAM_DEPTH);
    for (ptrdiff_t step = 0; step < n_steps; step++)
        for (ptrdiff_t strip = band * BAND_STRIPS; strip < (band + 1) * BAND_STRIPS; strip++) {
            const ptrdiff_t row = GRAM_DEPTH * step, node = strip * LANES;
            if (row + PACK_AHEAD + GRAM_DEPTH <= n_rows && node < n_nodes)
                UNROLL (r, GRAM_DEPTH) prefetch(q + (row + PACK_AHEAD + r) * n_nodes + node);
            uint32_t lanes[LANES];
            if (row + GRAM_DEPTH <= n_rows && node + LANES <= n_nodes) {
                interleave(q + row * n_nodes + node, n_nodes, lanes);
            } else {
                uint8_t edge[GRAM_DEPTH * LANES] = {0};
                for (ptrdiff_t r = 0; r < smaller(GRAM_DEPTH, n_rows - row); r++)
                    for (ptrdiff_t i = 0; i < smaller(LANES, n_nodes - node); i++)
                        edge[r * LANES + i] = q[(row + r) * n_nodes + node + i];
                interleave(edge, LANES, lanes);
            }
            memcpy(packed + (strip * n_steps + step) * VEC_BYTES, lanes, VEC_BYTES);
        }
}

/* The products of GRAM_ROWS nodes at `x` with the GRAM_VECS strips at `w`, less the shift. */
OUTLINE void gram_tile(const uint8_t *x, const uint8_t *w, ptrdiff_t strip_size,
                       int32_t *products) {
    ivec sums[GRAM_ROWS][GRAM_VECS];
    UNROLL (r, GRAM_ROWS)
        UNROLL (v, GRAM_VECS) sums[r][v] = ivec_splat(0);
    for (ptrdiff_t at = 0; at < strip_size; at += VEC_BYTES) {
        ivec columns[GRAM_VECS];
        UNROLL (v, GRAM_VECS) columns[v] = gram_shift(ivec_load(w + v * strip_size + at));
        UNROLL (r, GRAM_ROWS) {
            const ivec lane = ivec_splat(read_quad(x + at + 4 * r));
            UNROLL (v, GRAM_VECS) sums[r][v] = gram_dot(sums[r][v], lane, columns[v]);
        }
    }
    UNROLL (r, GRAM_ROWS)
        UNROLL (v, GRAM_VECS) ivec_store(products + (r * GRAM_VECS + v) * LANES, sums[r][v]);
}

static void gram_add(const uint8_t *packed, ptrdiff_t n_rows, ptrdiff_t n_nodes, ptrdiff_t band,
                     double *gram) {
    enum { WIDTH = GRAM_VECS * LANES };
    const ptrdiff_t strip_size = divide_up(n_rows, GRAM_DEPTH) * VEC_BYTES;
    const ptrdiff_t first = band * SRELM_GRAM_BAND,
                    last = smaller(n_nodes, first + SRELM_GRAM_BAND);

    /* Each node's sum over the rows, to undo the shift. */
    _Static_assert(GRAM_SHIFT == 0 || GRAM_DEPTH == 4, "Only bytes need a shift.");
    int32_t totals[SRELM_GRAM_BAND] = {0};
    for (ptrdiff_t s = 0; GRAM_SHIFT != 0 && s < BAND_STRIPS; s++) {
        const uint8_t *strip = packed + (band * BAND_STRIPS + s) * strip_size;
        ivec sum = ivec_splat(0);
        for (ptrdiff_t at = 0; at < strip_size; at += VEC_BYTES)
            sum = gram_dot(sum, ivec_load(strip + at), ivec_splat(0x01010101));
        ivec_store(totals + s * LANES, sum);
    }

    for (ptrdiff_t column = 0; column < last; column += WIDTH)
        for (ptrdiff_t row = larger(first, column); row < last; row += GRAM_ROWS) {
            int32_t products[GRAM_ROWS * WIDTH];
            for (ptrdiff_t r = row; r < smaller(row + GRAM_ROWS, last); r++)
                for (ptrdiff_t j = column; j < smaller(column + WIDTH, n_nodes); j += 8)
                    prefetch(gram + r * n_nodes + j);
            gram_tile(packed + row / LANES * strip_size + row % LANES * 4,
                      packed + column / LANES * strip_size, strip_size, products);
            for (ptrdiff_t r = 0; r < smaller(GRAM_ROWS, last - row); r++) {
                const int32_t shift = GRAM_SHIFT * totals[row + r - first];
                double *target = gram + (row + r) * n_nodes + column;
                for (ptrdiff_t j = 0; j < smaller(WIDTH, n_nodes - column); j++)
                    target[j] += products[r * WIDTH + j] + shift;
            }
        }
}
