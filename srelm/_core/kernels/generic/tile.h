/* What every type of node works on: a few rows of input, and where their results go.
 *
 * Each type has a function that fills `h` with its nodes [first, last), which are whole panels.
 */

enum { PANEL = PANEL_VECS * LANES, STEP_BYTES = sizeof(real) };

typedef struct {
    int height;           /* up to TILE_ROWS */
    const char *u;        /* [row][step] */
    ptrdiff_t u_stride;   /* in bytes */
    const uint64_t *live; /* [step / 64]: a bit for each step that is non-zero in any of the rows */
    const real *norms;    /* [row], for radial nodes */
    real *h;              /* [row][node - first] */
    ptrdiff_t h_stride;
} tile;

/* The height of the next tile, when this many rows are left. */
INLINE int tile_height(ptrdiff_t n_rows) { return (int)smaller(TILE_ROWS, n_rows); }

INLINE ptrdiff_t count_words(ptrdiff_t n_steps) { return divide_up(n_steps, 64); }

/* Add a row's non-zero steps to `live`. The row is readable up to a whole vector. */
static void mark_live_steps(const char *u, ptrdiff_t n_steps, uint64_t *live) {
    for (ptrdiff_t first = 0; first < n_steps; first += 64) {
        uint64_t steps = 0;
        for (ptrdiff_t i = 0; i < smaller(64, n_steps - first); i += LANES)
            steps |= (uint64_t)nonzero_lanes(u + (first + i) * STEP_BYTES) << i;
        live[first / 64] |= steps;
    }
}
