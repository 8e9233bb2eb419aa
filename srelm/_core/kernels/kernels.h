/* The interface of srelm's kernels. Nothing here knows of Python or keeps any state.
 *
 * Each instruction set has one file, which defines a few vector operations and then includes
 * generic/routines.h. It is compiled twice, with `real` as float and as double.
 */
#ifndef SRELM_KERNELS_H
#define SRELM_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* In the order of ACTIVATIONS in srelm/_model/network.py. */
enum { SRELM_IDENTITY, SRELM_RELU, SRELM_SIGMOID, SRELM_TANH, SRELM_COSINE, SRELM_RBF };

/* a = gain * (weights @ u) + bias.
 *
 * Nodes come in panels of `panel_width`, the last one padded with zeros. Inputs come in steps: one
 * real, or a quad of four bytes. A step is skipped where a panel's weights, or the rows at hand,
 * are all zero, which changes no sum.
 */
typedef struct {
    ptrdiff_t n_inputs;
    ptrdiff_t n_nodes;
    ptrdiff_t on_bytes;   /* Whether inputs are uint8 and weights int8. With float only. */
    const void *weights;  /* [panel][step][node of the panel], reals or quads */
    const uint64_t *used; /* [panel][step / 64]: a bit for each step with a non-zero weight */
    const void *gain;     /* [padded node] reals */
    const void *bias;     /* [padded node] reals */
} srelm_affine;

/* A network, packed for one kernel by srelm/_serving/packing.py. Absent parts are 0 or NULL. */
typedef struct {
    ptrdiff_t n_features;
    const double *offset; /* [feature] */
    const double *scale;  /* [feature] */
    ptrdiff_t n_squashed;
    const int64_t *squashed; /* The features that go through asinh. */

    ptrdiff_t height, width, channels, filter_size, pool, stride;
    srelm_affine filters;

    srelm_affine nodes;
    const int64_t *columns; /* [node]: the one input of each, in place of weights */
    const double *metric;   /* [input], for SRELM_RBF */
    ptrdiff_t activation;

    /* With no outputs, the result is the hidden layer, whose column j is node place[j]. */
    const int64_t *place;
    ptrdiff_t n_outputs;
    const void *coef;        /* [output][padded node] reals */
    const double *magnitude; /* [output]: the factor that was taken out of coef */
    const double *intercept; /* [output] */
} srelm_plan;

/* A matrix with n_features columns, at any strides and alignment. */
typedef struct {
    const char *data;
    ptrdiff_t n_rows;
    ptrdiff_t item_size;                 /* 1, 4 or 8: uint8, float or double */
    ptrdiff_t row_stride, column_stride; /* in bytes */
} srelm_rows;

enum {
    SRELM_NO_MEMORY = -1,
    SRELM_GRAM_MAX_ROWS = 16384, /* Sums of 255 * 255 stay well within int32. */
    SRELM_GRAM_BAND = 96
};

typedef struct {
    ptrdiff_t panel_width;

    /* Fill `out`: double [row][output], or real [row][node] if the plan has no outputs.
     *
     * A row that this plan cannot compute is refused, with NaN as its first result: one that is not
     * finite, too large for a real, or not made of whole numbers 0..255 where the plan is on bytes.
     * Returns the number of refused rows, or SRELM_NO_MEMORY.
     */
    ptrdiff_t (*run)(const srelm_plan *plan, const srelm_rows *rows, void *out);

    /* The rest is in the float routines only. */

    /* out = clip(round((h - low) / step), 0, 255), for one row of n values. */
    void (*to_bytes)(const float *h, const float *low, const float *step, uint8_t *out,
                     ptrdiff_t n);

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
