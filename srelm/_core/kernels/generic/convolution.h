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

/* Whether any bit from `first` to `last` is set, both included. */
INLINE int has_bits(const uint64_t *words, size_t first, size_t last) {
    size_t word = first / 64;
    uint64_t bits = words[word] & ~(uint64_t)0 << first % 64;
    for (; word < last / 64; bits = words[++word])
        if (bits) return 1;
    return bits << (63 - last % 64) != 0;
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
            *is_blank++ = !has_bits(space->ink, (size_t)at, (size_t)(at + c->reach_across - 1));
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
    if (c->on_bytes) centre_bytes(space->image, 2 * c->n_padded * STEP_BYTES);
    return 1;
}

/* A tile of half a panel takes this many positions, which is as many as x86 can address. */
enum { MAX_POSITIONS = 8 };

/* A cell's sums of responses, for up to a panel of filters. */
typedef struct {
    vec reals[PANEL_VECS];
#if SRELM_BITS == 32
    ivec whole[PANEL_VECS]; /* in their place, under ON_SHORT_SUMS */
#endif
} cell_sums;

/* Add the responses at n positions of n_vecs * LANES filters. The first three arguments are
 * constants. */
INLINE void add_responses(const int arithmetic, const int n_vecs, const int n,
                          const srelm_convolution *c, const real *corner, const int64_t *positions,
                          ptrdiff_t filter, cell_sums *total) {
    const real *weights = (const real *)c->weights + filter * c->n_steps;
    const char *at[MAX_POSITIONS];
    vec sums[MAX_POSITIONS][PANEL_VECS];
    UNROLL (p, n) {
        at[p] = (const char *)(corner + positions[p]);
        OPAQUE(at[p]);
        UNROLL (v, n_vecs) sums[p][v] = vec_splat(0);
    }
#if SRELM_BITS == 32
    ivec exact[MAX_POSITIONS][PANEL_VECS];
    UNROLL (p, n)
        UNROLL (v, n_vecs)
            exact[p][v] = arithmetic == ON_REALS ? ivec_splat(0)
                                                 : first_sum(c->centring + filter + v * LANES);
#endif

    const int64_t *tap = c->taps, *end = tap + c->n_steps;
    do {
        if (arithmetic == ON_REALS) {
            vec column[PANEL_VECS];
            UNROLL (v, n_vecs) column[v] = vec_load(weights + v * LANES);
            UNROLL (p, n) {
                const vec x = vec_splat(*(const real *)(at[p] + *tap));
                UNROLL (v, n_vecs) sums[p][v] = vec_fma(x, column[v], sums[p][v]);
            }
        }
#if SRELM_BITS == 32
        if (arithmetic != ON_REALS) {
            ivec column[PANEL_VECS];
            UNROLL (v, n_vecs) column[v] = ivec_load(weights + v * LANES);
            UNROLL (p, n) {
                const quad x = quad_load(at[p] + *tap);
                UNROLL (v, n_vecs)
                    exact[p][v] = add_products(arithmetic, exact[p][v], x, column[v]);
            }
        }
#endif
        weights += PANEL;
    } while (++tap < end);

    UNROLL (v, n_vecs) {
#if SRELM_BITS == 32
        if (arithmetic == ON_SHORT_SUMS) {
            /* relu(s + bias) = max(s, -bias) + bias, and the cell began with all its biases. */
            const ivec floor = ivec_load(c->floors + filter + v * LANES);
            UNROLL (p, n)
                total->whole[v] =
                    ivec_add(total->whole[v], ivec_max(widen_sums(exact[p][v]), floor));
            continue;
        }
        if (arithmetic == ON_BYTES)
            UNROLL (p, n) sums[p][v] = ivec_to_vec(exact[p][v]);
#endif
        const vec bias = vec_load((const real *)c->bias + filter + v * LANES);
        UNROLL (p, n)
            total->reals[v] =
                vec_add(total->reals[v], vec_max(vec_splat(0), vec_add(sums[p][v], bias)));
    }
}

INLINE void sum_cell(const int arithmetic, const int n_vecs, const srelm_convolution *c,
                     const real *corner, ptrdiff_t filter, cell_sums total, real *cell) {
    const int n = n_vecs == PANEL_VECS ? TILE_POSITIONS : MAX_POSITIONS;
    const int64_t *at = c->positions, *end = at + c->n_positions;
    for (; end - at >= n; at += n)
        add_responses(arithmetic, n_vecs, n, c, corner, at, filter, &total);
    for (; n > 4 && end - at >= 4; at += 4)
        add_responses(arithmetic, n_vecs, 4, c, corner, at, filter, &total);
    for (; at < end; at++) add_responses(arithmetic, n_vecs, 1, c, corner, at, filter, &total);
    UNROLL (v, n_vecs) {
#if SRELM_BITS == 32
        if (arithmetic == ON_SHORT_SUMS) total.reals[v] = ivec_to_vec(total.whole[v]);
#endif
        vec_store(cell + v * LANES, total.reals[v]);
    }
}

INLINE void sum_cells(const int arithmetic, const int n_vecs, const srelm_convolution *c,
                      const convolution_space *space, ptrdiff_t filter) {
    cell_sums start;
    UNROLL (v, PANEL_VECS) {
        start.reals[v] = vec_splat(0);
#if SRELM_BITS == 32
        start.whole[v] = ivec_splat(0);
        for (ptrdiff_t p = 0; arithmetic == ON_SHORT_SUMS && p < c->n_positions; p++)
            start.whole[v] = ivec_sub(start.whole[v], ivec_load(c->floors + filter + v * LANES));
#endif
    }
    const char *is_blank = space->is_blank;
    const real *blank_cell = NULL; /* Blank cells have equal sums, so only one is computed. */
    real *cell = space->cells;
    for (ptrdiff_t down = 0; down < c->cells_down; down++)
        for (ptrdiff_t across = 0; across < c->cells_across; across++, cell += PANEL) {
            if (*is_blank++) {
                if (blank_cell) {
                    UNROLL (v, n_vecs)
                        vec_store(cell + v * LANES, vec_load(blank_cell + v * LANES));
                    continue;
                }
                blank_cell = cell;
            }
            const real *corner = space->image + down * c->cell_down + across * c->cell_across;
            sum_cell(arithmetic, n_vecs, c, corner, filter, start, cell);
        }
}

/* The features in the window that begins at `cell`. */
INLINE void pool_window(const int n_vecs, const srelm_convolution *c, const real *cell,
                        ptrdiff_t filter, char *restrict features) {
    vec sums[PANEL_VECS];
    UNROLL (v, n_vecs) sums[v] = vec_splat(0);
    for (ptrdiff_t down = 0; down < c->window; down++, cell += c->cells_across * PANEL)
        for (ptrdiff_t across = 0; across < c->window; across++)
            UNROLL (v, n_vecs)
                sums[v] = vec_add(sums[v], vec_load(cell + across * PANEL + v * LANES));
    real sum[PANEL];
    UNROLL (v, n_vecs) vec_store(sum + v * LANES, sums[v]);
    if (n_vecs < PANEL_VECS && c->is_doubled)
        for (int i = 0; i < PANEL / 4; i++) sum[i] += sum[PANEL / 4 + i];
    if (c->byte_scale) {
        const float *scale = c->byte_scale + filter;
#if SRELM_BITS == 32
        UNROLL (v, n_vecs) {
            const vec squares = vec_mul(vec_load(sum + v * LANES), vec_load(scale + v * LANES));
            const vec level = vec_sqrt(vec_min(vec_splat(255 * 255), squares));
            vec_to_bytes((uint8_t *)features + v * LANES, level);
        }
#else
        for (int i = 0; i < n_vecs * LANES; i++)
            ((uint8_t *)features)[i] = nearest_byte(sqrtf((float)sum[i] * scale[i]));
#endif
    } else {
        const ptrdiff_t n_responses = c->window * c->window * c->n_positions << c->is_doubled;
        const vec share = constant(1. / (double)n_responses);
        UNROLL (v, n_vecs)
            vec_store((real *)features + v * LANES,
                      vec_sqrt(vec_mul(vec_load(sum + v * LANES), share)));
    }
}

/* The features of n_vecs * LANES filters, from this one on. */
INLINE void convolve(const int n_vecs, const srelm_convolution *c, const convolution_space *space,
                     ptrdiff_t filter) {
    if (SRELM_BITS == 64 || !c->on_bytes) sum_cells(ON_REALS, n_vecs, c, space, filter);
    else if (c->floors && (c->has_short_sums || !SHORT_SUMS_PAY))
        sum_cells(ON_SHORT_SUMS, n_vecs, c, space, filter);
    else sum_cells(ON_BYTES, n_vecs, c, space, filter);

    const ptrdiff_t item_size = features_in(c, NULL).item_size;
    char *features = space->features + filter * item_size;
    for (ptrdiff_t down = 0; down + c->window <= c->cells_down; down += c->stride)
        for (ptrdiff_t across = 0; across + c->window <= c->cells_across; across += c->stride) {
            const real *cell = space->cells + (down * c->cells_across + across) * PANEL;
            pool_window(n_vecs, c, cell, filter, features);
            features += c->n_filters * item_size;
        }
}

OUTLINE void convolve_panel(const srelm_convolution *c, const convolution_space *space,
                            ptrdiff_t filter) {
    if (c->n_filters - filter > PANEL / 2) convolve(PANEL_VECS, c, space, filter);
    else convolve(PANEL_VECS / 2, c, space, filter);
}

static int apply_convolution(const srelm_convolution *c, const convolution_space *space,
                             values *x) {
    if (!read_image(c, space, x)) return 0;
    /* The last panel goes first: its padding spills into the next window, to be overwritten. */
    for (ptrdiff_t filter = round_up(c->n_filters, PANEL) - PANEL; filter >= 0; filter -= PANEL)
        convolve_panel(c, space, filter);
    *x = features_in(c, space->features);
    return 1;
}
