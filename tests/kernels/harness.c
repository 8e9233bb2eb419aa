/* Serves the kernels over stdin and stdout, for builds that Python cannot load: those with
 * sanitizers, or for another CPU. remote_kernels.py is the other end.
 *
 * Every number is an int64. An array is its size in bytes, and then its bytes.
 * Each gets an allocation of exactly its size, so that AddressSanitizer sees any overrun.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

enum { RUN, TO_BYTES, GRAM_PACK, GRAM_ADD, BYTES_TIMES, TIMES_BYTES };
enum { NUMBER, ARRAY, STRUCTS };

static void *arrays[1024];
static size_t n_arrays, last_size;

static ptrdiff_t number(void) {
    int64_t value;
    if (fread(&value, sizeof value, 1, stdin) != 1) exit(0);
    return value;
}

static void *array(void) {
    const ptrdiff_t size = number();
    void *data = arrays[n_arrays++] = malloc(last_size = (size_t)size);
    if (!data || fread(data, 1, last_size, stdin) != last_size) exit(1);
    return data;
}

/* A descriptor's field: a number, an array, or the words of some structs, which are fields too. */
static uintptr_t field(void) {
    const ptrdiff_t kind = number();
    if (kind == NUMBER) return (uintptr_t)number();
    if (kind == ARRAY) return (uintptr_t)array();
    const size_t n_words = (size_t)number();
    uintptr_t *words = arrays[n_arrays++] = malloc(n_words * sizeof *words);
    for (size_t i = 0; i < n_words; i++) words[i] = field();
    return (uintptr_t)words;
}

static int64_t run(const srelm_routines *routines) {
    const srelm_network *network = (const srelm_network *)field();
    srelm_rows rows;
    rows.data = array(), rows.data += number();
    rows.n_rows = number(), rows.item_size = number();
    rows.row_stride = number(), rows.column_stride = number();
    return routines->run(network, &rows, array());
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
    } else if (request == BYTES_TIMES || request == TIMES_BYTES) {
        const srelm_bytes q = {input, width, array(), n_rows};
        const float *reals = array();
        const ptrdiff_t n_outputs = number();
        if (request == BYTES_TIMES) routines->bytes_times(&q, reals, n_outputs, array());
        else routines->times_bytes(&q, reals, n_outputs, array());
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
