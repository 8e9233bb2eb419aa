/* Hands out pieces of one allocation. With no memory it only adds up their sizes. */

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

typedef struct {
    char *memory;
    ptrdiff_t size;
} arena;

static void *take(arena *from, ptrdiff_t count, size_t item_size) {
    char *piece = from->memory ? from->memory + from->size : NULL;
    const ptrdiff_t size = count * (ptrdiff_t)item_size;
    from->size += round_up(size, CACHE_LINE);
#if defined(__SANITIZE_ADDRESS__) /* A poisoned gap shows when one piece overruns into the next. */
    from->size += CACHE_LINE;
    if (piece)
        ASAN_POISON_MEMORY_REGION(piece + size, (size_t)(from->memory + from->size - piece - size));
#endif
    return piece;
}

static void *take_zeros(arena *from, ptrdiff_t count, size_t item_size) {
    void *piece = take(from, count, item_size);
    return piece ? memset(piece, 0, (size_t)count * item_size) : NULL;
}
