/* Serves the kernels over stdin and stdout, for builds that Python cannot load: those with
 * sanitizers, or for another CPU. remote_kernels.py is the other end.
 *
 * Every number is an int64. An array is its size in bytes, or -1 for NULL, and then its bytes.
 * Each gets an allocation of exactly its size, so that AddressSanitizer sees any overrun.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

enum { RUN, TO_BYTES, GRAM_PACK, GRAM_ADD };

static void *arrays[32];
static size_t n_arrays, last_size;

static ptrdiff_t number(void) {
    int64_t value;
    if (fread(&value, sizeof value, 1, stdin) != 1) exit(0);
    return value;
}

static void *array(void) {
    const ptrdiff_t size = number();
    if (size < 0) return NULL;
    void *data = arrays[n_arrays++] = malloc(last_size = (size_t)size);
    if (!data || fread(data, 1, last_size, stdin) != last_size) exit(1);
    return data;
}

static void read_affine(srelm_affine *map) {
    map->n_inputs = number(), map->n_nodes = number(), map->on_bytes = number();
    map->weights = array(), map->used = array(), map->gain = array(), map->bias = array();
}

static int64_t run(const srelm_routines *routines) {
    srelm_plan p;
    p.n_features = number(), p.offset = array(), p.scale = array();
    p.n_squashed = number(), p.squashed = array();
    p.height = number(), p.width = number(), p.channels = number();
    p.filter_size = number(), p.pool = number(), p.stride = number();
    read_affine(&p.filters), read_affine(&p.nodes);
    p.columns = array(), p.metric = array(), p.activation = number(), p.place = array();
    p.n_outputs = number(), p.coef = array(), p.magnitude = array(), p.intercept = array();

    srelm_rows rows;
    rows.data = array(), rows.data += number();
    rows.n_rows = number(), rows.item_size = number();
    rows.row_stride = number(), rows.column_stride = number();
    return routines->run(&p, &rows, array());
}

/* A request's last array is its output. */
static int64_t serve(ptrdiff_t request, const srelm_routines *routines) {
    if (request == RUN) return run(routines);
    const void *input = array();
    const ptrdiff_t n_rows = number(), width = number();
    if (request == TO_BYTES) {
        const float *h = input, *low = array(), *step = array();
        uint8_t *out = array();
        for (ptrdiff_t at = 0; at < n_rows * width; at += width)
            routines->to_bytes(h + at, low, step, out + at, width);
    } else {
        const ptrdiff_t band = number();
        if (request == GRAM_PACK) routines->gram_pack(input, n_rows, width, band, array());
        else routines->gram_add(input, n_rows, width, band, array());
    }
    return 0;
}

int main(void) {
    const srelm_kernel *kernel;
    for (int i = 0; (kernel = srelm_supported_kernel(i)); i++)
        printf("%s,%td,%td,%td ", kernel->name, kernel->float32->panel_width,
               kernel->float64->panel_width, kernel->float32->gram_depth);
    printf("\n");
    for (;;) {
        fflush(stdout);
        const ptrdiff_t request = number();
        kernel = srelm_supported_kernel((int)number());
        const int64_t result = serve(request, number() == 64 ? kernel->float64 : kernel->float32);
        fwrite(&result, sizeof result, 1, stdout);
        fwrite(arrays[n_arrays - 1], 1, last_size, stdout);
        while (n_arrays) free(arrays[--n_arrays]);
    }
}
