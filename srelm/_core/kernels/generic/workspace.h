/* How much of a batch is worked on at once, and the memory for that. */

enum {
    PASS_BYTES = CACHE_BYTES / 4,      /* The inputs of a pass, */
    CHUNK_BYTES = CACHE_BYTES / 5 * 2, /* and the weights of a chunk, share the L2 cache. */
    MIN_PASS_ROWS = 96,                /* Enough rows to repay fetching a chunk's weights. */
    MAX_PASS_ROWS = 384,
    MAX_CHUNK_NODES = 512, /* A tile's results for these fit the L1 cache. */
    /* Enough that the few rows that reach a late exit still fill some tiles. */
    MAX_QUEUE_ROWS = 768,
    MAX_QUEUE_BYTES = 8 << 20
};

/* The sizes in which one block is computed. */
typedef struct {
    ptrdiff_t n_steps, u_stride, pass_rows, chunk_nodes;
} blocking;

static blocking choose_blocking(const srelm_block *block) {
    blocking b;
    b.n_steps = block->on_bytes ? divide_up(block->n_inputs, 4) : block->n_inputs;
    const ptrdiff_t row_bytes = b.n_steps * STEP_BYTES;
    /* Rows have a vector to spare, and an odd count of cache lines spreads them over the cache. */
    b.u_stride = ((divide_up(row_bytes, CACHE_LINE) + 1) | 1) * CACHE_LINE;
    /* Chunks set the order of the readout's sums, so they must not depend on the batch. */
    b.chunk_nodes = smaller(MAX_CHUNK_NODES, larger(1, CHUNK_BYTES / row_bytes / WIDE) * WIDE);
    if (fixed_chunk(block)) b.chunk_nodes = fixed_chunk(block);
    const ptrdiff_t rows = larger(MIN_PASS_ROWS, smaller(MAX_PASS_ROWS, PASS_BYTES / row_bytes));
    b.pass_rows = block->n_nodes <= b.chunk_nodes ? TILE_ROWS : round_up(rows, TILE_ROWS);
    return b;
}

/* The rows that have not stopped yet wait in the first slots of a queue. */
typedef struct {
    ptrdiff_t n_slots, n_sums, n_nodes, h_stride;
    ptrdiff_t *row;      /* [slot]: its place in the batch */
    double *y;           /* [slot][exit][output], of which there are n_sums for each slot */
    char *u;             /* [slot][step] */
    uint64_t *live;      /* [tile of the pass][step / 64] */
    real *norms;         /* [row of the pass] */
    real *h;             /* [row of the tile][node of the chunk] */
    double *wide_row;    /* [input] */
    real *hidden_row;    /* [node] */
    stage_space *stages; /* of each block in turn that makes its own input */
} workspace;

static workspace lay_out(const srelm_network *network, ptrdiff_t n_rows, arena *from) {
    workspace w = {.n_sums = network->n_exits * network->n_outputs};
    blocking most = {0};
    ptrdiff_t n_inputs = 0, n_stages = 0;
    const srelm_block *end = network->blocks + network->n_blocks;
    for (const srelm_block *block = network->blocks; block < end; block++) {
        const blocking b = choose_blocking(block);
        most = (blocking){larger(most.n_steps, b.n_steps), larger(most.u_stride, b.u_stride),
                          larger(most.pass_rows, b.pass_rows),
                          larger(most.chunk_nodes, b.chunk_nodes)};
        n_inputs = larger(n_inputs, block->n_inputs);
        n_stages += block->has_input ? 0 : block->n_stages;
        w.n_nodes += block->n_nodes;
    }
    const ptrdiff_t wanted = network->n_exits > 1 ? MAX_QUEUE_ROWS : most.pass_rows;
    const ptrdiff_t slot_bytes = most.u_stride + w.n_sums * (ptrdiff_t)sizeof *w.y;
    w.n_slots = smaller(wanted, round_up(MAX_QUEUE_BYTES / slot_bytes + 1, TILE_ROWS));
    w.n_slots = smaller(w.n_slots, n_rows);
    w.h_stride = most.chunk_nodes + LANES;
    const ptrdiff_t pass_rows = smaller(most.pass_rows, w.n_slots);

    w.row = take(from, w.n_slots, sizeof *w.row);
    w.y = take(from, w.n_slots * w.n_sums, sizeof *w.y);
    w.u = take(from, w.n_slots, (size_t)most.u_stride);
    w.live =
        take(from, divide_up(pass_rows, TILE_ROWS) * count_words(most.n_steps), sizeof *w.live);
    w.norms = take(from, pass_rows, sizeof *w.norms);
    w.h = take(from, tile_height(n_rows) * w.h_stride, sizeof *w.h);
    w.wide_row = take(from, n_inputs, sizeof *w.wide_row);
    w.hidden_row = take(from, network->place ? w.n_nodes : 0, sizeof *w.hidden_row);
    stage_space *next = w.stages = take(from, n_stages, sizeof *w.stages);
    for (const srelm_block *block = network->blocks; block < end; block++)
        for (ptrdiff_t s = 0; !block->has_input && s < block->n_stages; s++) {
            const stage_space space = reserve_stage(block->stages + s, from);
            if (next) *next++ = space;
        }
    return w;
}
