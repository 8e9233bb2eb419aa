/* A batch through the whole network, in memory that does not grow with the batch.
 *
 *     for each block of rows         read, scaled and convolved once
 *       for each chunk of nodes      its weights stay in the L2 cache
 *         for each tile of rows      projected, activated and read out within the L1 cache
 */

enum {
    BLOCK_BYTES = 256 << 10,
    MAX_BLOCK_BYTES = 8 << 20,
    MIN_BLOCK_ROWS = 96,
    MAX_BLOCK_ROWS = 384,
    CHUNK_BYTES = 400 << 10,
    MAX_CHUNK_NODES = 512
};

typedef struct {
    ptrdiff_t block_rows, chunk_nodes;
    ptrdiff_t u_stride, h_stride;
    char *u;          /* [row of the block][step] */
    uint64_t *live;   /* [row of the block][step / 64], set for the first row of each tile */
    real *norms;      /* [row of the block] */
    char *refused;    /* [row of the block] */
    real *h;          /* [row of the tile][node of the chunk] */
    double *wide_row; /* [feature] */
    real *hidden_row; /* [node] */
    convolution convolution;
} workspace;

/* Hands out pieces of one allocation. With no memory it only adds up their sizes. */
typedef struct {
    char *memory;
    ptrdiff_t size;
} arena;

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

static void *take(arena *from, ptrdiff_t count, size_t item_size) {
    char *piece = from->memory ? from->memory + from->size : NULL;
    const ptrdiff_t size = count * (ptrdiff_t)item_size;
    from->size += round_up(size, CACHE_LINE);
#if defined(__SANITIZE_ADDRESS__) /* Or one piece could overrun into the next unseen. */
    from->size += CACHE_LINE;
    if (piece)
        ASAN_POISON_MEMORY_REGION(piece + size, (size_t)(from->memory + from->size - piece - size));
#endif
    return piece;
}

static workspace lay_out(const srelm_plan *plan, ptrdiff_t n_rows, arena *from) {
    const ptrdiff_t row_bytes = count_steps(&plan->nodes) * STEP_BYTES;
    workspace w = {0};
    /* Rows have a vector to spare, and an odd count of cache lines spreads them over the cache. */
    w.u_stride = ((divide_up(row_bytes, CACHE_LINE) + 1) | 1) * CACHE_LINE;
    ptrdiff_t block_rows = larger(MIN_BLOCK_ROWS, smaller(MAX_BLOCK_ROWS, BLOCK_BYTES / row_bytes));
    block_rows = smaller(block_rows, MAX_BLOCK_BYTES / row_bytes + 1);
    w.block_rows = smaller(n_rows, round_up(block_rows, TILE_ROWS));
    /* Chunks set the order of the readout's sums, so they must not depend on the batch. */
    w.chunk_nodes = smaller(MAX_CHUNK_NODES, larger(1, CHUNK_BYTES / row_bytes / WIDE) * WIDE);
    w.h_stride = w.chunk_nodes + LANES;

    w.u = take(from, w.block_rows, (size_t)w.u_stride);
    w.live = take(from, w.block_rows * count_words(&plan->nodes), sizeof *w.live);
    w.norms = take(from, w.block_rows, sizeof *w.norms);
    w.refused = take(from, w.block_rows, 1);
    w.h = take(from, tile_height(n_rows) * w.h_stride, sizeof *w.h);
    w.wide_row = take(from, plan->n_features, sizeof *w.wide_row);
    if (plan->place) w.hidden_row = take(from, plan->nodes.n_nodes, sizeof *w.hidden_row);
    if (plan->filters.n_nodes) {
        convolution c = measure_convolution(plan);
        const ptrdiff_t n_words = count_words(&plan->filters);
        c.image = take(from, plan->n_features * c.item_size + PIECE, 1);
        c.patches = take(from, c.n_spots, (size_t)c.patch_stride);
        c.responses = take(from, c.n_spots * c.n_padded, sizeof(real));
        c.pooled = take(from, c.n_down * c.n_across * c.n_padded, sizeof(real));
        c.every_step = take(from, n_words, sizeof(uint64_t));
        if (c.every_step) memset(c.every_step, 0xff, (size_t)n_words * sizeof(uint64_t));
        w.convolution = c;
    }
    return w;
}

/* Make the nodes' input for one row. Returns 0 if the row is refused. */
static int prepare_row(const srelm_plan *plan, const workspace *w, const srelm_rows *rows,
                       ptrdiff_t row, char *u) {
    if (!plan->filters.n_nodes)
        return read_row(plan, rows, row, (int)plan->nodes.on_bytes, w->wide_row, u);
    if (!read_row(plan, rows, row, (int)plan->filters.on_bytes, w->wide_row, w->convolution.image))
        return 0;
    convolve(plan, &w->convolution, (real *)u);
    return 1;
}

/* Returns how many of the rows were accepted. The others keep harmless, stale inputs. */
static ptrdiff_t prepare_block(const srelm_plan *plan, const workspace *w,
                               const srelm_rows *block) {
    const srelm_affine *nodes = &plan->nodes;
    const ptrdiff_t n_words = count_words(nodes);
    ptrdiff_t n_accepted = 0;
    for (ptrdiff_t row = 0; row < block->n_rows;) {
        uint64_t *live = w->live + row * n_words;
        memset(live, 0, (size_t)n_words * sizeof *live);
        for (const ptrdiff_t end = row + tile_height(block->n_rows - row); row < end; row++) {
            char *u = w->u + row * w->u_stride;
            w->refused[row] = !prepare_row(plan, w, block, row, u);
            if (w->refused[row]) continue;
            n_accepted++;
            mark_live_steps(u, count_steps(nodes), live);
            if (plan->metric)
                w->norms[row] =
                    (real)(nodes->on_bytes ? weighted_norm(1, plan->metric, u, nodes->n_inputs)
                                           : weighted_norm(0, plan->metric, u, nodes->n_inputs));
        }
    }
    return n_accepted;
}

/* Leave nodes [first, last) of a tile's rows in `w->h`. */
static void compute_hidden(const srelm_plan *plan, const workspace *w, ptrdiff_t row, int height,
                           ptrdiff_t first, ptrdiff_t last) {
    const affine_rows rows = {
        .u = w->u + row * w->u_stride,
        .u_stride = w->u_stride,
        .live = w->live + row * count_words(&plan->nodes),
        .h = w->h,
        .h_stride = w->h_stride,
        .floor = activation_floor(plan->activation),
    };
    if (plan->columns) apply_columns(&plan->nodes, plan->columns, &rows, height, first, last);
    else apply_affine(&plan->nodes, &rows, height, first, last);
    for (int r = 0; r < height; r++)
        activate(plan->activation, w->h + r * w->h_stride, last - first, w->norms[row + r]);
}

static void compute_block(const srelm_plan *plan, const workspace *w, ptrdiff_t n_rows, void *out) {
    const ptrdiff_t n_nodes = plan->nodes.n_nodes, n_padded = round_up(n_nodes, PANEL);
    if (plan->n_outputs) memset(out, 0, (size_t)(n_rows * plan->n_outputs) * sizeof(double));
    for (ptrdiff_t first = 0; first < n_padded; first += w->chunk_nodes) {
        const ptrdiff_t last = smaller(n_padded, first + w->chunk_nodes);
        for (ptrdiff_t row = 0; row < n_rows; row += TILE_ROWS) {
            const int height = tile_height(n_rows - row);
            compute_hidden(plan, w, row, height, first, last);
            if (plan->n_outputs) {
                const readout job = {
                    .h = w->h,
                    .h_stride = w->h_stride,
                    .coef = (const real *)plan->coef + first,
                    .coef_stride = n_padded,
                    .n_nodes = last - first,
                    .n_outputs = plan->n_outputs,
                    .y = (double *)out + row * plan->n_outputs,
                };
                add_readout(&job, height);
            } else {
                for (int r = 0; r < height; r++)
                    memcpy((real *)out + (row + r) * n_nodes + first, w->h + r * w->h_stride,
                           (size_t)(smaller(last, n_nodes) - first) * sizeof(real));
            }
        }
    }
}

/* Both finish one row, and return whether it stands. */
static int finish_outputs(const srelm_plan *plan, int refused, double *y) {
    if (!refused)
        for (ptrdiff_t o = 0; o < plan->n_outputs; o++) {
            y[o] = y[o] * plan->magnitude[o] + plan->intercept[o];
            refused |= !isfinite(y[o]);
        }
    if (refused) y[0] = NAN;
    return !refused;
}

static int finish_hidden(const srelm_plan *plan, int refused, real *restrict h,
                         real *restrict copy) {
    const ptrdiff_t n_nodes = plan->nodes.n_nodes;
    if (refused) {
        h[0] = NAN;
    } else if (plan->place) {
        memcpy(copy, h, (size_t)n_nodes * sizeof *h);
        for (ptrdiff_t node = 0; node < n_nodes; node++) h[node] = copy[plan->place[node]];
    }
    return !refused;
}

static ptrdiff_t run(const srelm_plan *plan, const srelm_rows *rows, void *out) {
    arena space = {NULL, 0};
    lay_out(plan, rows->n_rows, &space);
    char *memory = calloc((size_t)space.size + CACHE_LINE, 1);
    if (!memory) return SRELM_NO_MEMORY;
    space = (arena){memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE), 0};
    const workspace w = lay_out(plan, rows->n_rows, &space);

    const ptrdiff_t out_stride = plan->n_outputs ? plan->n_outputs * (ptrdiff_t)sizeof(double)
                                                 : plan->nodes.n_nodes * (ptrdiff_t)sizeof(real);
    ptrdiff_t n_refused = 0;
    for (ptrdiff_t first = 0; first < rows->n_rows; first += w.block_rows) {
        srelm_rows block = *rows;
        block.data += first * rows->row_stride;
        block.n_rows = smaller(w.block_rows, rows->n_rows - first);
        char *results = (char *)out + first * out_stride;
        if (prepare_block(plan, &w, &block)) compute_block(plan, &w, block.n_rows, results);
        for (ptrdiff_t row = 0; row < block.n_rows; row++) {
            void *result = results + row * out_stride;
            n_refused += plan->n_outputs
                             ? !finish_outputs(plan, w.refused[row], result)
                             : !finish_hidden(plan, w.refused[row], result, w.hidden_row);
        }
    }
    free(memory);
    return n_refused;
}
