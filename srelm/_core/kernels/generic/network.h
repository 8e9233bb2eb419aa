/* A batch through the whole network, in memory that does not grow with the batch.
 *
 *     for each queue of rows
 *       for each block                   on the rows that no exit has taken yet
 *         for each pass of rows          read, scaled and convolved once
 *           for each chunk of nodes      its weights stay in the L2 cache
 *             for each tile of rows      projected, activated and read out within the L1 cache
 */

typedef struct {
    const srelm_network *network;
    const srelm_rows *rows;
    workspace w;
    void *out;
    ptrdiff_t n_refused;

    /* Of the block at hand. */
    const srelm_block *block;
    blocking sizes;
    const stage_space *stages;
    ptrdiff_t first_node, n_waiting;
} job;

static void refuse(job *j, ptrdiff_t row) {
    if (j->network->n_outputs) ((double *)j->out)[row * j->network->n_outputs] = NAN;
    else ((real *)j->out)[row * j->w.n_nodes] = NAN;
    j->n_refused++;
}

INLINE char *input_of(const job *j, ptrdiff_t slot) { return j->w.u + slot * j->sizes.u_stride; }

static void move_slot(const job *j, ptrdiff_t from, ptrdiff_t to, ptrdiff_t with_input) {
    const workspace *w = &j->w;
    if (from == to) return;
    w->row[to] = w->row[from];
    memcpy(w->y + to * w->n_sums, w->y + from * w->n_sums, (size_t)w->n_sums * sizeof *w->y);
    if (with_input) memcpy(input_of(j, to), input_of(j, from), (size_t)j->sizes.u_stride);
}

/* Run a slot's row through the block's stages. Returns 0 if the row is refused. */
static int make_input(const job *j, ptrdiff_t slot) {
    const srelm_rows *rows = j->rows;
    values x = {rows->data + j->w.row[slot] * rows->row_stride, j->network->n_features,
                rows->item_size, rows->column_stride};
    for (ptrdiff_t s = 0; s < j->block->n_stages; s++)
        if (!apply_stage(j->block->stages + s, j->stages + s, &x)) return 0;
    if (!convert(&x, j->block->on_bytes, j->w.wide_row, input_of(j, slot))) return 0;
    if (j->block->on_bytes) centre_bytes(input_of(j, slot), x.n);
    return 1;
}

/* The CPU's own prefetcher stops while a tile is computed, which would slow a small network. */
static void prefetch_row(const job *j, ptrdiff_t slot) {
    const srelm_rows *rows = j->rows;
    if (slot >= j->n_waiting) return;
    const ptrdiff_t row = j->w.row[slot];
    const ptrdiff_t size =
        rows->column_stride == rows->item_size ? j->network->n_features * rows->item_size : 0;
    for (ptrdiff_t at = 0; at < size; at += CACHE_LINE)
        prefetch(rows->data + row * rows->row_stride + at);
}

/* Move n slots forward and make their inputs. Returns how many are left after refusals. */
static ptrdiff_t make_inputs(job *j, ptrdiff_t from, ptrdiff_t to, ptrdiff_t n) {
    ptrdiff_t slot = to;
    for (ptrdiff_t i = 0; i < n; i++) {
        prefetch_row(j, from + i + (j->block->n_stages ? 1 : TILE_ROWS));
        move_slot(j, from + i, slot, 0);
        if (make_input(j, slot)) slot++;
        else refuse(j, j->w.row[slot]);
    }
    return slot - to;
}

/* Fill `live` and `norms` for a pass. */
static void summarise_inputs(const job *j, ptrdiff_t first_slot, ptrdiff_t n) {
    const ptrdiff_t n_words = count_words(j->sizes.n_steps);
    memset(j->w.live, 0, (size_t)(divide_up(n, TILE_ROWS) * n_words) * sizeof *j->w.live);
    for (ptrdiff_t i = 0; i < n; i++) {
        const char *u = input_of(j, first_slot + i);
        mark_live_steps(u, j->sizes.n_steps, j->w.live + i / TILE_ROWS * n_words);
        j->w.norms[i] = norm_for_nodes(j->block, u);
    }
}

/* Add a tile's nodes [first, last) to the sums of the exits that read them, or copy them out. */
static void use_nodes(const job *j, const tile *rows, ptrdiff_t slot, ptrdiff_t first,
                      ptrdiff_t last) {
    const srelm_block *block = j->block;
    const ptrdiff_t n_outputs = j->network->n_outputs;
    if (n_outputs) {
        const readout sums = {
            .h = rows->h,
            .h_stride = rows->h_stride,
            .coef = (const real *)block->coef + first,
            .coef_stride = round_up(block->n_nodes, PANEL),
            .n_nodes = last - first,
            .n_outputs = block->n_exits * n_outputs,
            .y = j->w.y + slot * j->w.n_sums + block->first_exit * n_outputs,
            .y_stride = j->w.n_sums,
        };
        add_readout(&sums, rows->height);
        return;
    }
    for (int r = 0; r < rows->height; r++)
        memcpy((real *)j->out + j->w.row[slot + r] * j->w.n_nodes + j->first_node + first,
               rows->h + r * rows->h_stride,
               (size_t)(smaller(last, block->n_nodes) - first) * sizeof(real));
}

static void compute_pass(const job *j, ptrdiff_t first_slot, ptrdiff_t n) {
    const ptrdiff_t n_padded = round_up(j->block->n_nodes, PANEL);
    summarise_inputs(j, first_slot, n);
    for (ptrdiff_t first = 0; first < n_padded; first += j->sizes.chunk_nodes) {
        const ptrdiff_t last = smaller(n_padded, first + j->sizes.chunk_nodes);
        for (ptrdiff_t i = 0; i < n; i += TILE_ROWS) {
            const tile rows = {
                .height = tile_height(n - i),
                .u = input_of(j, first_slot + i),
                .u_stride = j->sizes.u_stride,
                .live = j->w.live + i / TILE_ROWS * count_words(j->sizes.n_steps),
                .norms = j->w.norms + i,
                .h = j->w.h,
                .h_stride = j->w.h_stride,
            };
            apply_nodes(j->block, &rows, first, last);
            use_nodes(j, &rows, first_slot + i, first, last);
        }
    }
}

/* Write out a slot's result at the block's exit, and return whether its row stops with that. */
static int try_exit(job *j, ptrdiff_t slot) {
    const srelm_exit *way_out = j->block->exit;
    const ptrdiff_t n = j->network->n_outputs, row = j->w.row[slot];
    const double *sums = j->w.y + slot * j->w.n_sums + way_out->index * n;
    double *restrict y = (double *)j->out + row * n;
    double best = -INFINITY, second = -INFINITY, zero = 0;
    for (ptrdiff_t o = 0; o < n; o++) {
        const double output = y[o] = sums[o] * way_out->magnitude[o] + way_out->intercept[o];
        const double loser = output < best ? output : best;
        second = loser > second ? loser : second;
        best = output > best ? output : best;
        zero += 0 * output; /* An infinity makes it NaN. */
    }
    if (zero != 0) {
        refuse(j, row);
        return 1;
    }
    return !way_out->threshold || (n == 1 ? fabs(best) : best - second) > *way_out->threshold;
}

/* Returns how many of the waiting rows go on to the next block. */
static ptrdiff_t run_block(job *j, ptrdiff_t n_waiting) {
    const srelm_block *block = j->block;
    j->n_waiting = n_waiting;
    const int is_last = block + 1 == j->network->blocks + j->network->n_blocks;
    const ptrdiff_t keeps_input = !is_last && block[1].has_input;
    ptrdiff_t n_left = 0;
    for (ptrdiff_t next = 0; next < n_waiting; next += j->sizes.pass_rows) {
        const ptrdiff_t first = block->has_input ? next : n_left;
        ptrdiff_t n = smaller(j->sizes.pass_rows, n_waiting - next);
        if (!block->has_input) n = make_inputs(j, next, first, n);
        compute_pass(j, first, n);
        for (ptrdiff_t slot = first; slot < first + n; slot++)
            if (!block->exit || !try_exit(j, slot)) move_slot(j, slot, n_left++, keeps_input);
    }
    return n_left;
}

static void put_in_order(const job *j, real *restrict h) {
    real *restrict copy = j->w.hidden_row;
    const int64_t *place = j->network->place;
    memcpy(copy, h, (size_t)j->w.n_nodes * sizeof *h);
    for (ptrdiff_t node = 0; node < j->w.n_nodes; node++) h[node] = copy[place[node]];
}

static void run_queue(job *j, ptrdiff_t first_row, ptrdiff_t n_waiting) {
    const srelm_network *network = j->network;
    for (ptrdiff_t slot = 0; slot < n_waiting; slot++) j->w.row[slot] = first_row + slot;
    memset(j->w.y, 0, (size_t)(n_waiting * j->w.n_sums) * sizeof *j->w.y);
    j->stages = j->w.stages;
    j->first_node = 0;
    for (ptrdiff_t b = 0; b < network->n_blocks && n_waiting; b++) {
        j->block = network->blocks + b;
        j->sizes = choose_blocking(j->block);
        n_waiting = run_block(j, n_waiting);
        j->stages += j->block->has_input ? 0 : j->block->n_stages;
        j->first_node += j->block->n_nodes;
    }
    for (ptrdiff_t slot = 0; network->place && slot < n_waiting; slot++)
        put_in_order(j, (real *)j->out + j->w.row[slot] * j->w.n_nodes);
}

static ptrdiff_t run(const srelm_network *network, const srelm_rows *rows, void *out) {
    arena space = {NULL, 0};
    lay_out(network, rows->n_rows, &space);
    char *memory = malloc((size_t)space.size + CACHE_LINE);
    if (!memory) return SRELM_NO_MEMORY;
    space = (arena){memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE), 0};
    job j = {.network = network, .rows = rows, .out = out};
    j.w = lay_out(network, rows->n_rows, &space);
    for (ptrdiff_t first = 0; first < rows->n_rows; first += j.w.n_slots)
        run_queue(&j, first, smaller(j.w.n_slots, rows->n_rows - first));
    free(memory);
    return j.n_refused;
}
