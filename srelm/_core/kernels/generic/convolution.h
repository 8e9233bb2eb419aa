/* The convolution stage: filters, ReLU, pooling and a square root.
 *
 * No patch is copied and no feature map is stored. A step reads the image at its tap's distance
 * from the filter's position, and responses go from registers straight into their cell's sum.
 *
 * For steps of four bytes the image is spread out first. Each value becomes the quad that runs down
 * from it and, in a second image, the quad that runs along its row.
 */

typedef struct {
    double *wide;   /* [input] */
    char *pixels;   /* [input] bytes or reals */
    uint8_t *bytes; /* [padded input], and three lines to spare */
    real *
        image; /* [padded input] reals, or [down or along][padded input] quads; a vector to spare */
    uint64_t *ink;  /* [value of a line / 64]: a bit for each that a row of cells finds non-zero */
    char *is_blank; /* [down][across]: whether the cell reads nothing but zeros */
    real *cells;    /* [down][across][filter of the panel] */
    char *features; /* [down][across][filter] bytes or reals, and a panel to spare */
} convolution_space;

INLINE ptrdiff_t count_windows(const srelm_convolution *c, ptrdiff_t n_cells) {
    return (n_cells - c->window) / c->stride + 1;
}

INLINE values features_in(const srelm_convolution *c, const char *memory) {
    const ptrdiff_t n = count_windows(c, c->cells_down) * count_windows(c, c->cells_across);
    return contiguous(memory, n * c->n_filters, c->byte_scale ? 1 : sizeof(real));
}

static convolution_space reserve_convolution(const srelm_convolution *c, arena *from) {
    const values features = features_in(c, NULL);
    convolution_space space;
    space.wide = take(from, c->n_inputs, sizeof *space.wide);
    space.pixels = take(from, c->n_inputs, c->on_bytes ? 1 : sizeof(real));
    space.bytes = take_zeros(from, c->on_bytes ? c->n_padded + 3 * c->line : 0, 1);
    space.image = c->on_bytes ? take(from, 2 * c->n_padded + LANES, STEP_BYTES)
                              : take_zeros(from, c->n_padded + LANES, sizeof(real));
    space.ink = take(from, count_words(c->line), sizeof *space.ink);
    space.is_blank = take(from, c->cells_down * c->cells_across, 1);
    space.cells = take(from, c->cells_down * c->cells_across * PANEL, sizeof *space.cells);
    space.features = take(from, features.n + PANEL, (size_t)features.item_size);
    return space;
}

/* quads[i] = bytes[i], bytes[i + distance], bytes[i + 2 * distance], bytes[i + 3 * distance] */
static void spread_to_quads(const uint8_t *restrict bytes, ptrdiff_t n, ptrdiff_t distance,
                            uint8_t *restrict quads) {
    for (ptrdiff_t i = 0; i < n; i++)
        UNROLL (k, 4) quads[4 * i + k] = bytes[i + k * distance];
}

INLINE int has_bits(const uint64_t *words, ptrdiff_t first, ptrdiff_t last) {
    uint64_t any = 0;
    for (ptrdiff_t word = first / 64; word * 64 < last; word++) {
        const uint64_t from_first = ~(uint64_t)0 << larger(0, first - word * 64);
        any |= words[word] & from_first & ~(uint64_t)0 >> larger(0, word * 64 + 64 - last);
    }
    return any != 0;
}

static void find_blank_cells(const srelm_convolution *c, const convolution_space *space) {
    const ptrdiff_t lines_at_once = c->on_bytes ? 4 : 1; /* A vertical quad spans four lines. */
    char *is_blank = space->is_blank;
    for (ptrdiff_t down = 0; down < c->cells_down; down++) {
        const real *top = space->image + down * c->cell_down;
        for (ptrdiff_t word = 0; word < count_words(c->line); word++) space->ink[word] = 0;
        for (ptrdiff_t line = 0; line < c->reach_down; line += lines_at_once)
            mark_live_steps((const char *)(top + line * c->line), c->line, space->ink);
        for (ptrdiff_t across = 0, at = 0; across < c->cells_across; across++, at += c->cell_across)
            *is_blank++ = !has_bits(space->ink, at, at + c->reach_across);
    }
}

static int read_image(const srelm_convolution *c, const convolution_space *space, const values *x) {
    if (!convert(x, c->on_bytes, space->wide, space->pixels)) return 0;
    const ptrdiff_t item_size = c->on_bytes ? 1 : (ptrdiff_t)sizeof(real);
    char *padded = c->on_bytes ? (char *)space->bytes : (char *)space->image;
    for (ptrdiff_t from = 0, to = c->margin; from < c->n_inputs;
         from += c->input_line, to += c->line)
        memcpy(padded + to * item_size, space->pixels + from * item_size,
               (size_t)(c->input_line * item_size));
    if (c->on_bytes) {
        spread_to_quads(space->bytes, c->n_padded, c->line, (uint8_t *)space->image);
        spread_to_quads(space->bytes, c->n_padded, 1, (uint8_t *)(space->image + c->n_padded));
    }
    find_blank_cells(c, space);
    return 1;
}

/* Add to `total` a panel's responses at n positions. The first two arguments are constants. */
INLINE void add_responses(const int on_bytes, const int n, const srelm_convolution *c,
                          const real *corner, const int64_t *positions, const real *weights,
                          const real *bias, vec *total) {
    const real *at[TILE_POSITIONS];
    vec sums[TILE_POSITIONS][PANEL_VECS];
    UNROLL (p, n) {
        at[p] = corner + positions[p];
        OPAQUE(at[p]);
        UNROLL (v, PANEL_VECS) sums[p][v] = vec_splat(0);
    }
#if SRELM_BITS == 32
    ivec exact[TILE_POSITIONS][PANEL_VECS], blank[PANEL_VECS]; /* as in affine.h */
    UNROLL (v, PANEL_VECS) {
        blank[v] = ivec_splat(0);
        UNROLL (p, n) exact[p][v] = ivec_splat(0);
    }
#endif

    const int64_t *tap = c->taps, *end = tap + c->n_steps;
    do {
        if (!on_bytes) {
            vec column[PANEL_VECS];
            UNROLL (v, PANEL_VECS) column[v] = vec_load(weights + v * LANES);
            UNROLL (p, n) {
                const vec x = vec_splat(at[p][*tap]);
                UNROLL (v, PANEL_VECS) sums[p][v] = vec_fma(x, column[v], sums[p][v]);
            }
        }
#if SRELM_BITS == 32
        if (on_bytes) {
            ivec column[PANEL_VECS];
            UNROLL (v, PANEL_VECS) column[v] = ivec_load(weights + v * LANES);
            if (CENTRES_BYTES)
                UNROLL (v, PANEL_VECS) blank[v] = dot_quads(blank[v], ivec_splat(0), column[v]);
            UNROLL (p, n) {
                const ivec x = ivec_splat(read_quad(at[p] + *tap));
                UNROLL (v, PANEL_VECS) exact[p][v] = dot_quads(exact[p][v], x, column[v]);
            }
        }
#endif
        weights += PANEL;
    } while (++tap < end);

    UNROLL (v, PANEL_VECS) {
        const vec offset = vec_load(bias + v * LANES);
        UNROLL (p, n) {
#if SRELM_BITS == 32
            if (on_bytes) sums[p][v] = ivec_to_vec(ivec_sub(exact[p][v], blank[v]));
#endif
            total[v] = vec_add(total[v], vec_max(vec_splat(0), vec_add(sums[p][v], offset)));
        }
    }
}

INLINE void sum_cells_of(const int on_bytes, const srelm_convolution *c,
                         const convolution_space *space, ptrdiff_t filter) {
    const real *weights = (const real *)c->weights + filter * c->n_steps;
    const real *bias = (const real *)c->bias + filter;
    const char *is_blank = space->is_blank;
    const real *blank_cell = NULL; /* Blank cells have equal sums, so only one is computed. */
    real *cell = space->cells;
    for (ptrdiff_t down = 0; down < c->cells_down; down++)
        for (ptrdiff_t across = 0; across < c->cells_across; across++, cell += PANEL) {
            if (*is_blank++) {
                if (blank_cell) {
                    UNROLL (v, PANEL_VECS)
                        vec_store(cell + v * LANES, vec_load(blank_cell + v * LANES));
                    continue;
                }
                blank_cell = cell;
            }
            const real *corner = space->image + down * c->cell_down + across * c->cell_across;
            const int64_t *at = c->positions, *end = at + c->n_positions;
            vec total[PANEL_VECS];
            UNROLL (v, PANEL_VECS) total[v] = vec_splat(0);
            for (; end - at >= TILE_POSITIONS; at += TILE_POSITIONS)
                add_responses(on_bytes, TILE_POSITIONS, c, corner, at, weights, bias, total);
            for (; end - at >= 4; at += 4)
                add_responses(on_bytes, 4, c, corner, at, weights, bias, total);
            for (; at < end; at++) add_responses(on_bytes, 1, c, corner, at, weights, bias, total);
            UNROLL (v, PANEL_VECS) vec_store(cell + v * LANES, total[v]);
        }
}

/* Fill `space->cells` for the panel that begins at this filter. */
OUTLINE void sum_cells(const srelm_convolution *c, const convolution_space *space,
                       ptrdiff_t filter) {
    if (SRELM_BITS == 32 && c->on_bytes) sum_cells_of(1, c, space, filter);
    else sum_cells_of(0, c, space, filter);
}

/* A panel's features in the window that begins at `cell`. */
INLINE void pool_window(const srelm_convolution *c, const real *cell, ptrdiff_t filter,
                        char *restrict features) {
    vec sums[PANEL_VECS];
    UNROLL (v, PANEL_VECS) sums[v] = vec_splat(0);
    for (ptrdiff_t down = 0; down < c->window; down++, cell += c->cells_across * PANEL)
        for (ptrdiff_t across = 0; across < c->window; across++)
            UNROLL (v, PANEL_VECS)
                sums[v] = vec_add(sums[v], vec_load(cell + across * PANEL + v * LANES));
    if (c->byte_scale) {
        real sum[PANEL];
        const float *scale = c->byte_scale + filter;
        UNROLL (v, PANEL_VECS) vec_store(sum + v * LANES, sums[v]);
        for (int i = 0; i < PANEL; i++)
            ((uint8_t *)features)[i] = nearest_byte(sqrtf((float)sum[i] * scale[i]));
    } else {
        const vec share = constant(1. / (double)(c->window * c->window * c->n_positions));
        UNROLL (v, PANEL_VECS)
            vec_store((real *)features + v * LANES, vec_sqrt(vec_mul(sums[v], share)));
    }
}

OUTLINE void pool_cells(const srelm_convolution *c, const convolution_space *space,
                        ptrdiff_t filter) {
    const ptrdiff_t item_size = features_in(c, NULL).item_size;
    char *features = space->features + filter * item_size;
    for (ptrdiff_t down = 0; down + c->window <= c->cells_down; down += c->stride)
        for (ptrdiff_t across = 0; across + c->window <= c->cells_across; across += c->stride) {
            pool_window(c, space->cells + (down * c->cells_across + across) * PANEL, filter,
                        features);
            features += c->n_filters * item_size;
        }
}

static int apply_convolution(const srelm_convolution *c, const convolution_space *space,
                             values *x) {
    if (!read_image(c, space, x)) return 0;
    /* The last panel goes first: its padding spills into the next window, to be overwritten. */
    for (ptrdiff_t filter = round_up(c->n_filters, PANEL) - PANEL; filter >= 0; filter -= PANEL) {
        sum_cells(c, space, filter);
        pool_cells(c, space, filter);
    }
    *x = features_in(c, space->features);
    return 1;
}
