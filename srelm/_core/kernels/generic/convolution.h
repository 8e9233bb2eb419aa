/* sqrt(mean_pool(relu(convolve(image) + bias))), one line of the image at a time.
 *
 * A line's patches become the rows of an affine map. Its responses are pooled at once, so that no
 * feature map is ever stored.
 */

/* Patches are copied in whole pieces of this size, so their buffers have as much to spare. */
enum { PIECE = 16 };

typedef struct {
    ptrdiff_t item_size;        /* of a pixel's channel */
    ptrdiff_t n_lines, n_spots; /* the positions of a filter, down and across, that are pooled */
    ptrdiff_t n_down, n_across; /* pooling windows */
    ptrdiff_t n_padded;         /* filters, in whole panels */
    ptrdiff_t patch_stride;     /* in bytes */
    char *image;                /* [row][column][channel] */
    char *patches;              /* [spot][step] */
    real *responses;            /* [spot][padded filter] */
    real *pooled;               /* [down][across][padded filter] */
    uint64_t *every_step;
} convolution;

/* The sizes alone: the caller provides the buffers. */
static convolution measure_convolution(const srelm_plan *plan) {
    convolution c = {0};
    c.item_size = plan->filters.on_bytes ? 1 : (ptrdiff_t)sizeof(real);
    c.n_down = (plan->height - plan->filter_size + 1 - plan->pool) / plan->stride + 1;
    c.n_across = (plan->width - plan->filter_size + 1 - plan->pool) / plan->stride + 1;
    c.n_lines = (c.n_down - 1) * plan->stride + plan->pool;
    c.n_spots = (c.n_across - 1) * plan->stride + plan->pool;
    c.n_padded = round_up(plan->filters.n_nodes, PANEL);
    c.patch_stride = round_up(plan->filters.n_inputs * c.item_size + PIECE, PIECE);
    return c;
}

OUTLINE void gather_patches(const srelm_plan *plan, const convolution *c, ptrdiff_t line) {
    const ptrdiff_t pixel = plan->channels * c->item_size, length = plan->filter_size * pixel;
    const ptrdiff_t n_spots = c->n_spots, patch_stride = c->patch_stride;
    /* Each piece's excess is overwritten by the next, or meets weights of zero. */
    for (ptrdiff_t y = 0; y < plan->filter_size; y++)
        for (ptrdiff_t at = 0; at < length; at += PIECE) {
            const char *from = c->image + (line + y) * plan->width * pixel + at;
            char *to = c->patches + y * length + at;
            for (const char *end = from + n_spots * pixel; from < end; from += pixel) {
                memcpy(to, from, PIECE);
                to += patch_stride;
            }
        }
}

static void filter_patches(const srelm_plan *plan, const convolution *c) {
    for (ptrdiff_t spot = 0; spot < c->n_spots; spot += TILE_ROWS) {
        const affine_rows rows = {
            .u = c->patches + spot * c->patch_stride,
            .u_stride = c->patch_stride,
            .live = c->every_step,
            .h = c->responses + spot * c->n_padded,
            .h_stride = c->n_padded,
            .floor = 0,
        };
        apply_affine(&plan->filters, &rows, tile_height(c->n_spots - spot), 0, c->n_padded);
    }
}

/* Add a line's responses to every window that covers it. */
OUTLINE void pool_line(const srelm_plan *plan, const convolution *c, ptrdiff_t line) {
    const ptrdiff_t pool = plan->pool, stride = plan->stride, n_padded = c->n_padded;
    const ptrdiff_t first = divide_up(larger(0, line + 1 - pool), stride);
    const ptrdiff_t last = smaller(c->n_down, line / stride + 1);
    const ptrdiff_t n_across = c->n_across;
    for (ptrdiff_t across = 0; across < n_across; across++)
        for (ptrdiff_t filter = 0; filter < n_padded; filter += PANEL) {
            const real *response = c->responses + across * stride * n_padded + filter;
            vec sums[PANEL_VECS];
            UNROLL (v, PANEL_VECS) sums[v] = vec_load(response + v * LANES);
            for (ptrdiff_t x = 1; x < pool; x++)
                UNROLL (v, PANEL_VECS)
                    sums[v] = vec_add(sums[v], vec_load(response + x * n_padded + v * LANES));
            for (ptrdiff_t down = first; down < last; down++) {
                real *window = c->pooled + (down * n_across + across) * n_padded + filter;
                UNROLL (v, PANEL_VECS)
                    vec_store(window + v * LANES, vec_add(vec_load(window + v * LANES), sums[v]));
            }
        }
}

/* The features of `c->image`. `u` has a vector to spare. */
static void convolve(const srelm_plan *plan, const convolution *c, real *u) {
    const ptrdiff_t n_windows = c->n_down * c->n_across, n_filters = plan->filters.n_nodes;
    memset(c->pooled, 0, (size_t)(n_windows * c->n_padded) * sizeof(real));
    for (ptrdiff_t line = 0; line < c->n_lines; line++) {
        gather_patches(plan, c, line);
        filter_patches(plan, c);
        pool_line(plan, c, line);
    }
    const vec share = constant(1. / (double)(plan->pool * plan->pool));
    for (ptrdiff_t window = 0; window < n_windows; window++)
        for (ptrdiff_t filter = 0; filter < n_filters; filter += LANES) {
            const vec sum = vec_load(c->pooled + window * c->n_padded + filter);
            vec_store(u + window * n_filters + filter, vec_sqrt(vec_mul(sum, share)));
        }
}
