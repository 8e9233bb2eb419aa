/* The interface of srelm's kernels. Nothing here knows of Python or keeps any state.
 *
 * Each instruction set has one file, which defines a few vector operations and then includes
 * generic/routines.h. It is compiled twice, with `real` as float and as double.
 */
#ifndef SRELM_KERNELS_H
#define SRELM_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* ---- Descriptors ----
 *
 * Python fills these by name, for one kernel: srelm/_core/structs.py reads their fields from this
 * file. Every field must be one word: a ptrdiff_t or a pointer, which is NULL for what is absent.
 *
 * Nodes and filters come in panels of `panel_width`, the last one padded with zeros. Their inputs
 * come in steps: one real or, where `on_bytes` is set, a quad of uint8 under a quad of int8
 * weights. Only the float routines work on bytes. For those, `centring` is 128 times the sum of each
 * node's weights, and `has_short_sums` says that ON_SHORT_SUMS in generic/products.h is exact.
 */

/* Named after each part's TYPE and each key of ACTIVATIONS, in srelm/_network. */
enum { SRELM_SCALING, SRELM_CONVOLUTION, SRELM_SIGNAL_FILTERS };
enum { SRELM_AFFINE, SRELM_RADIAL, SRELM_COLUMNS, SRELM_BOXES };
enum { SRELM_IDENTITY, SRELM_RELU, SRELM_SIGMOID, SRELM_TANH, SRELM_COSINE };

typedef struct {
    ptrdiff_t n_inputs, n_outputs;
    const int64_t *columns; /* [output], ascending; absent if there is one for each input */
    const double *bounds;   /* [lower, upper][output]; absent if nothing is clipped */
    const double *offset;   /* [output] */
    const double *scale;    /* [output] */
    ptrdiff_t n_squashed;
    const int64_t *squashed; /* The outputs that go through asinh. */
} srelm_scaling;

/* Responses are summed over square cells, and cells over windows. Distances count the values of
 * the padded image. */
typedef struct {
    ptrdiff_t n_inputs, input_line; /* The values in the image, and in a row of its pixels; */
    ptrdiff_t n_padded, line;       /* the same with its border of zeros; */
    ptrdiff_t margin;               /* and the distance to its first pixel. */
    ptrdiff_t on_bytes, has_short_sums;
    ptrdiff_t n_filters, n_steps;
    /* If the filters fill only a quarter of a panel, the next quarter has them again, one pixel to
     * the right. Each position then stands for two. */
    ptrdiff_t is_doubled;
    const int64_t *taps; /* [step]: where it reads, in bytes from the filter's position */
    const void *weights; /* [panel][step][filter of the panel] */
    const void *bias;    /* [padded filter] reals */
    const int32_t *centring; /* [padded filter] */
    const int32_t *floors;   /* [padded filter]: -bias, if a cell's sum is exact in int32 */
    ptrdiff_t n_positions;
    const int64_t *positions;           /* Of the filter in a cell, from the cell's corner. */
    ptrdiff_t cells_down, cells_across; /* How many there are, */
    ptrdiff_t cell_down, cell_across;   /* and the distance from each to the next. */
    ptrdiff_t reach_down, reach_across; /* The lines that a cell reads, and the values in each. */
    ptrdiff_t window, stride;           /* in cells */
    const float *byte_scale;            /* [padded filter]; absent if the features are reals */
} srelm_convolution;

/* A source is a sum of tracks. Its filters are neighbours. */
typedef struct {
    ptrdiff_t n_channels, length;
    ptrdiff_t reach;        /* of the furthest tap */
    const double *offset;   /* [channel] */
    const double *scale;    /* [track] */
    const uint8_t *is_read; /* [track] */
    ptrdiff_t n_sources;
    const int64_t *tracks;  /* [source][3], descending, and -1 for none */
    const int64_t *starts;  /* [source, and one more]: how many filters come before its own */
    const int32_t *filters; /* [filter][field of a signal_filter, in generic/signal_filters.h] */
} srelm_signal_filters;

typedef struct {
    ptrdiff_t type;
    const void *fields; /* The struct of that type, such as srelm_scaling. */
} srelm_stage;

/* A step is skipped where a panel's weights, or the rows at hand, are all zero. Neighbouring panels
 * make a group, which stores just the steps that some panel of it uses. */
typedef struct {
    ptrdiff_t n_steps, on_bytes, has_short_sums;
    const int32_t *centring; /* [padded node] */
    const void *weights;   /* [panel][stored step][node of the panel] */
    const int64_t *starts; /* [panel, and one more]: how many steps are stored before it */
    const int64_t *groups; /* [panel] */
    const int32_t *slots;  /* [group][step]: its place among those that are stored */
    const uint64_t *used;  /* [panel][step / 64]: a bit for each step with a non-zero weight */
    const void *gain;      /* [padded node] reals */
    const void *bias;      /* [padded node] reals */
    ptrdiff_t activation;
} srelm_affine;

typedef struct {
    const srelm_affine *affine;
    ptrdiff_t n_inputs;
    const double *metric; /* [input] */
} srelm_radial;

typedef struct {
    const int64_t *columns; /* [padded node] */
    const void *gain;       /* [padded node] reals */
    const void *bias;       /* [padded node] reals */
    ptrdiff_t activation;
} srelm_columns;

enum { SRELM_PAGE_BOXES = 512 };

typedef struct {
    ptrdiff_t n_columns;
    const int64_t *columns; /* The inputs that some box of the page has a condition on. */
    const int64_t *starts;  /* [column, and one more]: how many cuts come before its own */
    const float *cuts;      /* [column][cut], ascending */
    const uint32_t *masks;  /* [column][bin][box / 32]: the boxes that allow that bin */
} srelm_box_page;

typedef struct {
    const srelm_box_page *pages;
    const void *heights; /* [padded node] reals */
} srelm_boxes;

typedef struct {
    ptrdiff_t index;
    const double *magnitude; /* [output]: the factor that was taken out of coef */
    const double *intercept; /* [output] */
    const double *threshold; /* The gap above which a row stops; absent if every row does. */
} srelm_exit;

typedef struct {
    ptrdiff_t has_input; /* Whether the block before has left the nodes' input ready. */
    ptrdiff_t n_stages;
    const srelm_stage *stages;
    ptrdiff_t n_inputs, on_bytes, n_nodes; /* of the nodes */
    ptrdiff_t type;
    const void *nodes;             /* The struct of that type, such as srelm_affine. */
    ptrdiff_t first_exit, n_exits; /* that read these nodes */
    const void *coef;              /* [exit - first_exit][output][padded node] reals */
    const srelm_exit *exit;        /* The one that this block completes. */
} srelm_block;

typedef struct {
    ptrdiff_t n_features, n_blocks;
    const srelm_block *blocks;
    ptrdiff_t n_outputs, n_exits;
    /* With no outputs, the result is the hidden layer, whose column j is node place[j]. */
    const int64_t *place;
} srelm_network;

/* ---- Routines ---- */

/* A matrix with n_features columns, at any strides and alignment. */
typedef struct {
    const char *data;
    ptrdiff_t n_rows;
    ptrdiff_t item_size;                 /* 1, 4 or 8: uint8, float or double */
    ptrdiff_t row_stride, column_stride; /* in bytes */
} srelm_rows;

typedef struct {
    const uint8_t *data; /* [row][node] */
    ptrdiff_t n_nodes;
    const int64_t *rows;
    ptrdiff_t n_rows;
} srelm_bytes;

enum {
    SRELM_NO_MEMORY = -1,
    SRELM_GRAM_MAX_ROWS = 16384, /* Sums of 255 * 255 stay well within int32. */
    SRELM_GRAM_BAND = 96
};

typedef struct {
    ptrdiff_t panel_width;

    /* Fill `out`: double [row][output], or real [row][node] if there are no outputs.
     *
     * A row that cannot be computed is refused, with NaN as its first result: one that is not
     * finite, too large for a real, or not made of whole numbers 0..255 where bytes are needed.
     * Returns the number of refused rows, or SRELM_NO_MEMORY.
     */
    ptrdiff_t (*run)(const srelm_network *network, const srelm_rows *rows, void *out);

    /* The rest is in the float routines only. */

    /* out = clip(round((h - low) / step), 0, 255), for one row of n values. */
    void (*to_bytes)(const float *h, const float *low, const float *step, uint8_t *out,
                     ptrdiff_t n);

    /* Products with some rows of a uint8 [row][node] matrix Q, for a few outputs:
     *
     *     out[row][output] = Q[rows] @ coef'     with float coef[output][node]
     *     out[output][node] += r' @ Q[rows]      with float r[row][output]
     */
    void (*bytes_times)(const srelm_bytes *q, const float *coef, ptrdiff_t n_outputs, double *out);
    void (*times_bytes)(const srelm_bytes *q, const float *r, ptrdiff_t n_outputs, double *out);

    /* The exact product Q'Q of a uint8 [row][node] matrix, `gram_depth` rows at a step. Where
     * BLAS is as fast, that is zero and the functions are NULL.
     *
     * Both work on one band of SRELM_GRAM_BAND nodes. First pack every band into `packed`, which
     * holds 4 bytes for each of its nodes and steps. Then `gram_add` adds a band's rows of the
     * lower triangle, and a little of the upper, to double `gram[node][node]`.
     */
    ptrdiff_t gram_depth;
    void (*gram_pack)(const uint8_t *q, ptrdiff_t n_rows, ptrdiff_t n_nodes, ptrdiff_t band,
                      uint8_t *packed);
    void (*gram_add)(const uint8_t *packed, ptrdiff_t n_rows, ptrdiff_t n_nodes, ptrdiff_t band,
                     double *gram);
} srelm_routines;

typedef struct {
    const char *name;
    int (*is_supported)(void);
    const srelm_routines *float32, *float64;
} srelm_kernel;

/* The kernels that this machine can run, fastest first; NULL past the last. */
const srelm_kernel *srelm_supported_kernel(int index);

#endif
