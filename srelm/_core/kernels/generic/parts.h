/* The types of stage and of node, by their numbers in kernels.h. Nothing else tells them apart. */

typedef union {
    double *scaling;
    convolution_space convolution;
    signal_space signal;
} stage_space;

static stage_space reserve_stage(const srelm_stage *stage, arena *from) {
    switch (stage->type) {
    case SRELM_SCALING: return (stage_space){.scaling = reserve_scaling(stage->fields, from)};
    case SRELM_SIGNAL_FILTERS:
        return (stage_space){.signal = reserve_signal_filters(stage->fields, from)};
    default: return (stage_space){.convolution = reserve_convolution(stage->fields, from)};
    }
}

/* Replace x by the stage's outputs, which lie in `space`. Returns 0 if the row is refused. */
static int apply_stage(const srelm_stage *stage, const stage_space *space, values *x) {
    switch (stage->type) {
    case SRELM_SCALING: return apply_scaling(stage->fields, space->scaling, x);
    case SRELM_SIGNAL_FILTERS: return apply_signal_filters(stage->fields, &space->signal, x);
    default: return apply_convolution(stage->fields, &space->convolution, x);
    }
}

/* What the nodes need of a row beside its input: its entry in a tile's `norms`. */
static real norm_for_nodes(const srelm_block *block, const void *u) {
    return block->type == SRELM_RADIAL ? radial_norm(block->nodes, u) : 0;
}

/* How many nodes `apply_nodes` must be given at a time, or 0 if any whole panels will do. */
static ptrdiff_t fixed_chunk(const srelm_block *block) {
    return block->type == SRELM_BOXES ? SRELM_PAGE_BOXES : 0;
}

static void apply_nodes(const srelm_block *block, const tile *rows, ptrdiff_t first,
                        ptrdiff_t last) {
    switch (block->type) {
    case SRELM_AFFINE: apply_affine(block->nodes, rows, first, last); break;
    case SRELM_RADIAL: apply_radial(block->nodes, rows, first, last); break;
    case SRELM_BOXES: apply_boxes(block->nodes, rows, first, last); break;
    default: apply_columns(block->nodes, rows, first, last); break;
    }
}
