/* Boxes: a node's height where all its conditions hold, and 0 elsewhere.
 *
 * A page's cuts part each input into bins, and each bin has a bit for every box that allows it. So
 * a row costs one search and one AND of a cache line for each input, whatever the conditions.
 */

enum { PAGE_WORDS = SRELM_PAGE_BOXES / 32 };

/* How many of n >= 1 ascending cuts lie below the value, without a branch on it. */
INLINE ptrdiff_t find_bin(const float *cuts, ptrdiff_t n, float value) {
    ptrdiff_t bin = 0;
    for (; n > 1; n -= n / 2) bin += -(ptrdiff_t)(cuts[bin + n / 2 - 1] < value) & n / 2;
    return bin + (cuts[bin] < value);
}

static void find_boxes(const srelm_box_page *page, const real *u, uint32_t *restrict inside) {
    uint32_t all[PAGE_WORDS];
    for (int w = 0; w < PAGE_WORDS; w++) all[w] = UINT32_MAX;
    for (ptrdiff_t c = 0; c < page->n_columns; c++) {
        const ptrdiff_t start = page->starts[c], n = page->starts[c + 1] - start;
        const ptrdiff_t bin = find_bin(page->cuts + start, n, (float)u[page->columns[c]]);
        const uint32_t *allowed = page->masks + (start + c + bin) * PAGE_WORDS;
        for (int w = 0; w < PAGE_WORDS; w++) all[w] &= allowed[w];
    }
    memcpy(inside, all, sizeof all);
}

/* `first` begins a page, and `last` lies within it. */
static void apply_boxes(const srelm_boxes *nodes, const tile *rows, ptrdiff_t first,
                        ptrdiff_t last) {
    const real *heights = (const real *)nodes->heights + first;
    for (int r = 0; r < rows->height; r++) {
        uint32_t inside[PAGE_WORDS];
        find_boxes(nodes->pages + first / SRELM_PAGE_BOXES,
                   (const real *)(rows->u + r * rows->u_stride), inside);
        real *h = rows->h + r * rows->h_stride;
        for (ptrdiff_t node = 0; node < last - first; node += LANES)
            vec_store(h + node, vec_where(inside[node / 32] >> node % 32, vec_load(heights + node)));
    }
}
