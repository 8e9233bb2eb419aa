/* Boxes: a node's height where all its conditions hold, and 0 elsewhere.
 *
 * A page's cuts divide each input into bins, and each bin has a bit for every box that allows it.
 * So a row costs one search and one AND of a cache line for each input, whatever the conditions.
 */

enum {
    PAGE_WORDS = SRELM_PAGE_BOXES / 32,
    ROWS_IN_STEP = TILE_ROWS % 6 ? TILE_ROWS : 6 /* Rows searched together, a register each. */
};
_Static_assert(32 % PANEL == 0, "A panel's bits must lie in one word.");

/* Rule out the boxes whose conditions on the page's column c fail. The rows bisect its cuts in
 * step and without a branch, so that their loads overlap. The first argument is a constant. */
INLINE void rule_out(const int n_rows, const srelm_box_page *page, ptrdiff_t c, const tile *rows,
                     int first_row, uint32_t (*restrict inside)[PAGE_WORDS]) {
    const float *cuts = page->cuts + page->starts[c];
    const uint32_t *masks = page->masks + (page->starts[c] + c) * PAGE_WORDS;
    float value[TILE_ROWS];
    ptrdiff_t bin[TILE_ROWS]; /* After the search, how many cuts lie below the value. */
    UNROLL (r, n_rows) {
        const real *u = (const real *)(rows->u + (first_row + r) * rows->u_stride);
        value[r] = (float)u[page->columns[c]], bin[r] = 0;
    }
    for (ptrdiff_t n = page->starts[c + 1] - page->starts[c]; n > 1; n -= n / 2) {
        const float *middle = cuts + n / 2 - 1;
        UNROLL (r, n_rows) bin[r] += -(ptrdiff_t)(middle[bin[r]] < value[r]) & n / 2;
    }
    UNROLL (r, n_rows) {
        const uint32_t *allowed = masks + (bin[r] + (cuts[bin[r]] < value[r])) * PAGE_WORDS;
        for (int w = 0; w < PAGE_WORDS; w++) inside[first_row + r][w] &= allowed[w];
    }
}

/* `first` begins a page, and `last` lies within it. */
OUTLINE void apply_boxes(const srelm_boxes *nodes, const tile *rows, ptrdiff_t first,
                         ptrdiff_t last) {
    const srelm_box_page *page = nodes->pages + first / SRELM_PAGE_BOXES;
    const int height = rows->height;
    uint32_t inside[TILE_ROWS][PAGE_WORDS];
    memset(inside, 0xff, sizeof inside);
    int row = 0;
    for (; row + ROWS_IN_STEP <= height; row += ROWS_IN_STEP)
        for (ptrdiff_t c = 0; c < page->n_columns; c++)
            rule_out(ROWS_IN_STEP, page, c, rows, row, inside);
    for (; row < height; row++)
        for (ptrdiff_t c = 0; c < page->n_columns; c++) rule_out(1, page, c, rows, row, inside);

    const real *heights = (const real *)nodes->heights + first;
    for (int r = 0; r < height; r++) {
        real *h = rows->h + r * rows->h_stride;
        for (size_t node = 0; node < (size_t)(last - first); node += PANEL) {
            const uint32_t bits = inside[r][node / 32] >> node % 32;
            UNROLL (v, PANEL_VECS) {
                const size_t at = node + (size_t)v * LANES;
                vec_store(h + at, vec_where(bits >> v * LANES, vec_load(heights + at)));
            }
        }
    }
}
