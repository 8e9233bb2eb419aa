/* Affine nodes, in tiles of rows by nodes whose sums stay in registers.
 *
 * Every sum runs over its steps in the same order whatever the tile's shape, and a skipped step
 * would have added zero. So a row's result does not depend on the rows beside it.
 */

enum {
    /* A tile of few rows takes several panels, so that this many independent sums hide latency. */
    WIDE_VECS = 8,
    WIDE = WIDE_VECS * LANES
};

/* The address of row r, for r = 0, 1, 2... in turn. Left to themselves, compilers spend an addition
 * on each. Arm has registers for every row's offset, and x86 addresses three rows by one. */
INLINE const char *next_row(const char **u, const ptrdiff_t *offsets, const int r) {
#if defined(__aarch64__)
    if (r) return *u + offsets[r];
    OPAQUE(*u);
    return *u;
#else
    if (r % 3 == 0) {
        if (r) *u += 3 * offsets[1];
        OPAQUE(*u);
    }
    return *u + r % 3 * offsets[1];
#endif
}

/* Where a tile's vector v is, from a step's weights in the tile's first panel. */
INLINE ptrdiff_t offset_of(const int v, ptrdiff_t panel_size) {
    return v / PANEL_VECS * panel_size + v % PANEL_VECS * LANES;
}

/* n_rows by n_vecs * LANES results, from `node` on, within a group. The first three arguments are
 * constants. */
INLINE void affine_tile(const int arithmetic, const int n_rows, const int n_vecs,
                        const srelm_affine *map, const tile *rows, ptrdiff_t node, real *h) {
    const ptrdiff_t n_words = count_words(map->n_steps), panel = node / PANEL;
    const ptrdiff_t panel_size = (map->starts[panel + 1] - map->starts[panel]) * PANEL;
    const real *weights = (const real *)map->weights + map->starts[panel] * PANEL;
    const int32_t *slots = map->slots + map->groups[panel] * map->n_steps;
    const uint64_t *used = map->used + panel * n_words;
    ptrdiff_t offsets[TILE_ROWS];
    UNROLL (r, TILE_ROWS) {
        offsets[r] = r * rows->u_stride;
        OPAQUE(offsets[r]);
    }
    OPAQUE(weights);

    vec sums[TILE_ROWS][WIDE_VECS];
    UNROLL (r, n_rows)
        UNROLL (v, n_vecs) sums[r][v] = vec_splat(0);
#if SRELM_BITS == 32
    /* `recent` has the sums of one word's steps if they are short, and otherwise of all. */
    ivec recent[TILE_ROWS][WIDE_VECS], earlier[TILE_ROWS][WIDE_VECS];
    UNROLL (r, n_rows)
        UNROLL (v, n_vecs) {
            recent[r][v] = arithmetic == ON_BYTES ? first_sum(map->centring + node + v * LANES)
                                                  : ivec_splat(0);
            earlier[r][v] = ivec_splat(0);
        }
    /* Integers add in any order, so a tile with too few sums takes turns between two sets. */
    const int takes_turns = arithmetic == ON_BYTES && n_rows == 1 && n_vecs < WIDE_VECS;
#endif

    for (ptrdiff_t word = 0; word < n_words; word++) {
        uint64_t steps = 0;
        UNROLL (p, n_vecs / PANEL_VECS) steps |= used[p * n_words + word];
        /* Centred zeros are not zero, so they cannot be skipped. */
        if (arithmetic == ON_REALS || !CENTRES_BYTES) steps &= rows->live[word];
        if (!steps) continue;
        const int32_t *word_slots = slots + 64 * word;
        const char *word_inputs = rows->u + 64 * word * STEP_BYTES;
        OPAQUE(word_slots);
        OPAQUE(word_inputs);
        do {
            const ptrdiff_t step = lowest_bit(steps);
            const real *w = weights + (ptrdiff_t)word_slots[step] * PANEL;
            const char *u = word_inputs + step * STEP_BYTES;
            OPAQUE(w);
            if (arithmetic == ON_REALS) {
                vec column[WIDE_VECS];
                UNROLL (v, n_vecs) column[v] = vec_load(w + offset_of(v, panel_size));
                UNROLL (r, n_rows) {
                    const vec x = vec_splat(*(const real *)next_row(&u, offsets, r));
                    UNROLL (v, n_vecs) sums[r][v] = vec_fma(x, column[v], sums[r][v]);
                }
            }
#if SRELM_BITS == 32
            if (arithmetic != ON_REALS) {
                ivec column[WIDE_VECS];
                UNROLL (v, n_vecs) column[v] = ivec_load(w + offset_of(v, panel_size));
                UNROLL (r, n_rows) {
                    const quad x = quad_load(next_row(&u, offsets, r));
                    UNROLL (v, n_vecs)
                        recent[r][v] = add_products(arithmetic, recent[r][v], x, column[v]);
                }
                if (takes_turns)
                    UNROLL (v, n_vecs) {
                        const ivec rested = earlier[0][v];
                        earlier[0][v] = recent[0][v];
                        recent[0][v] = rested;
                    }
            }
#endif
        } while (steps &= steps - 1);
#if SRELM_BITS == 32
        if (arithmetic == ON_SHORT_SUMS)
            UNROLL (r, n_rows)
                UNROLL (v, n_vecs) {
                    earlier[r][v] = ivec_add(earlier[r][v], widen_sums(recent[r][v]));
                    recent[r][v] = ivec_splat(0);
                }
#endif
    }

    const ptrdiff_t h_stride = rows->h_stride;
    const vec floor = vec_splat(activation_floor(map->activation));
    UNROLL (v, n_vecs) {
        const vec gain = vec_load((const real *)map->gain + node + v * LANES);
        const vec bias = vec_load((const real *)map->bias + node + v * LANES);
        UNROLL (r, n_rows) {
#if SRELM_BITS == 32
            if (arithmetic == ON_BYTES)
                sums[r][v] = ivec_to_vec(ivec_add(earlier[r][v], recent[r][v]));
            if (arithmetic == ON_SHORT_SUMS) sums[r][v] = ivec_to_vec(earlier[r][v]);
#endif
            vec_store(h + r * h_stride + v * LANES,
                      vec_max(floor, vec_fma(sums[r][v], gain, bias)));
        }
    }
}

INLINE void affine_strip(const int arithmetic, const int n_rows, const srelm_affine *map,
                         const tile *rows, ptrdiff_t first, ptrdiff_t last) {
    const int n_vecs = WIDE_VECS / n_rows;
    for (ptrdiff_t node = first; node < last;) {
        real *h = rows->h + (node - first);
        const ptrdiff_t end = node + n_vecs * LANES;
        if (n_vecs > PANEL_VECS && end <= last &&
            map->groups[node / PANEL] == map->groups[end / PANEL - 1]) {
            affine_tile(arithmetic, n_rows, n_vecs, map, rows, node, h);
            node = end;
        } else {
            affine_tile(arithmetic, n_rows, PANEL_VECS, map, rows, node, h);
            node += PANEL;
        }
    }
}

/* Each height has code of its own, so that a batch's last rows share one pass over the weights. */
INLINE void affine_strip_of(const int arithmetic, const srelm_affine *map, const tile *rows,
                            ptrdiff_t first, ptrdiff_t last) {
    _Static_assert(TILE_ROWS <= 12, "Every height of a tile needs a case.");
#define HEIGHT(n) \
    if (n <= TILE_ROWS && rows->height == n) affine_strip(arithmetic, n, map, rows, first, last)
    /* clang-format off */
    HEIGHT(1); HEIGHT(2); HEIGHT(3); HEIGHT(4); HEIGHT(5); HEIGHT(6);
    HEIGHT(7); HEIGHT(8); HEIGHT(9); HEIGHT(10); HEIGHT(11); HEIGHT(12);
    /* clang-format on */
#undef HEIGHT
}

OUTLINE void apply_affine(const srelm_affine *map, const tile *rows, ptrdiff_t first,
                          ptrdiff_t last) {
    if (SRELM_BITS == 64 || !map->on_bytes) affine_strip_of(ON_REALS, map, rows, first, last);
    else if (SHORT_SUMS_PAY && map->has_short_sums)
        affine_strip_of(ON_SHORT_SUMS, map, rows, first, last);
    else affine_strip_of(ON_BYTES, map, rows, first, last);
    for (int r = 0; r < rows->height; r++)
        activate(map->activation, rows->h + r * rows->h_stride, last - first);
}
