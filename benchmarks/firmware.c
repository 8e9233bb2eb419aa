/* Firmware for an emulated Cortex-M. It reads rows from the host's file "rows", and for each writes
 * to "results" its label and the ticks that it took; and last the deepest that the stack went.
 *
 * `label`, in caller.c, takes ROW_BYTES bytes.
 */
#include <stdint.h>

int label(const void *row);

extern uint32_t data_image[], data_start[], data_end[], zeros_end[], stack_top[];

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, FINISHED = 0x20026, FAILED = 0x20023 };
enum { TO_READ = 1, TO_WRITE = 5, PAINT = 0x5a5a5a5a, MAX_TICKS = 0xffffff };

static int semihost(int call, uintptr_t argument) {
    register int r0 __asm__("r0") = call;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static int ask(int call, uintptr_t a, uintptr_t b, uintptr_t c) {
    const uintptr_t arguments[] = {a, b, c};
    return semihost(call, (uintptr_t)arguments);
}

__attribute__((noinline)) static void label_rows(void) {
    static uint64_t row[ROW_BYTES / 8 + 1];
    volatile uint32_t *const systick = (uint32_t *)0xe000e010; /* control, reload and count */
    const int rows = ask(OPEN, (uintptr_t) "rows", TO_READ, 4);
    const int results = ask(OPEN, (uintptr_t) "results", TO_WRITE, 7);
    systick[1] = MAX_TICKS, systick[0] = 5;
    volatile uint32_t *stack, *deepest;
    __asm__("mov %0, sp" : "=r"(stack));
    deepest = stack;
    while (!ask(READ, rows, (uintptr_t)row, ROW_BYTES)) {
        for (volatile uint32_t *word = zeros_end; word < stack; word++) *word = PAINT;
        const uint32_t start = systick[2];
        const int32_t result[] = {label(row), (start - systick[2]) & MAX_TICKS};
        for (volatile uint32_t *word = zeros_end; word < deepest; word++)
            if (*word != PAINT) deepest = word;
        ask(WRITE, results, (uintptr_t)result, sizeof result);
    }
    const int32_t depth = 4 * (stack - deepest);
    ask(WRITE, results, (uintptr_t)&depth, sizeof depth);
}

static void fault(void) { semihost(EXIT, FAILED); }

static void reset(void) {
#if defined(__ARM_FP)
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* This turns the FPU on. */
    __asm__ volatile("dsb; isb");
#endif
    for (volatile uint32_t *word = data_start; word < zeros_end; word++)
        *word = word < data_end ? data_image[word - data_start] : 0;
    label_rows();
    semihost(EXIT, FINISHED);
}

__attribute__((section(".vectors"), used)) static void (*const VECTORS[])(void) = {
    (void (*)(void))stack_top, reset, fault, fault};
