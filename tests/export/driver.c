/* Calls an exported model for exported.py: doubles in and out, on the standard streams.
 *
 * Every array is allocated at its exact size, so that a sanitizer sees any step beyond it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#ifdef _WIN32 /* Its standard streams would otherwise change line ends, and stop at Ctrl-Z. */
#include <fcntl.h>
#include <io.h>
#endif

static void put(double value) { fwrite(&value, sizeof value, 1, stdout); }

static void put_all(const number_t *values, size_t n) {
    for (size_t i = 0; i < n; i++) put((double)values[i]);
}

static bool get_all(number_t *values, size_t n) {
    double value;
    for (size_t i = 0; i < n; i++) {
        if (!fread(&value, sizeof value, 1, stdin)) return false;
        values[i] = (number_t)value;
    }
    return true;
}

/* For each row: whether it was taken, and if so all that the model says of it. */
static void run(const char *job) {
    const bool as_bytes = !strcmp(job, "run_bytes");
    number_t *row = malloc(MODEL_N_FEATURES * sizeof *row);
    int16_t *shorts = malloc(MODEL_N_FEATURES * sizeof *shorts);
    number_t *outputs = malloc(MODEL_N_OUTPUTS * sizeof *outputs);
    uint8_t *bytes = malloc(MODEL_N_FEATURES);
    model_workspace *work = malloc(sizeof *work);
    while (get_all(row, MODEL_N_FEATURES)) {
        memset(work, 0xff, sizeof *work);
        bool is_taken = !strcmp(job, "run") && model_run(row, work, outputs);
#ifdef HAS_RUN_BYTES
        for (int i = 0; as_bytes && i < MODEL_N_FEATURES; i++) bytes[i] = (uint8_t)row[i];
        if (as_bytes) is_taken = model_run_bytes(bytes, work, outputs);
#endif
#ifdef HAS_RUN_INT16
        if (!strcmp(job, "run_int16")) {
            for (int i = 0; i < MODEL_N_FEATURES; i++) shorts[i] = (int16_t)row[i];
            is_taken = model_run_int16(shorts, work, outputs);
        }
#endif
        put(is_taken);
        if (!is_taken) memset(outputs, 0, MODEL_N_OUTPUTS * sizeof *outputs);
        put_all(outputs, MODEL_N_OUTPUTS);
#ifdef HAS_PROBABILITIES
#ifdef HAS_WINNER
        number_t probabilities[MODEL_N_CLASSES];
        put(model_winner(outputs));
#else
        number_t probabilities[MODEL_N_OUTPUTS];
        put(-1);
#endif
        bool is_familiar = true;
#if defined(HAS_IS_FAMILIAR) && defined(HAS_RUN_BYTES)
        is_familiar = as_bytes ? model_is_familiar_bytes(bytes) : model_is_familiar(row);
#elif defined(HAS_IS_FAMILIAR)
        is_familiar = model_is_familiar(row);
#endif
        put(is_familiar ? (double)model_confidence(outputs) : 0);
        model_probabilities(outputs, probabilities);
        put_all(probabilities, sizeof probabilities / sizeof *probabilities);
#endif
    }
    free(row), free(outputs), free(bytes), free(shorts), free(work);
    (void)as_bytes;
}

#ifdef HAS_PUSH
/* After the step, samples. For each: what both streams return, and then any outputs of theirs. */
static void push(void) {
    model_stream *stream = calloc(1, sizeof *stream);
    model_stream_int16 *of_shorts = calloc(1, sizeof *of_shorts);
    model_workspace *work = malloc(sizeof *work);
    number_t step = 0, sample[MODEL_N_CHANNELS], outputs[2][MODEL_N_OUTPUTS] = {{0}};
    int16_t shorts[MODEL_N_CHANNELS];
    for (get_all(&step, 1); get_all(sample, MODEL_N_CHANNELS);) {
        for (int c = 0; c < MODEL_N_CHANNELS; c++) shorts[c] = (int16_t)sample[c];
        put(model_push(stream, sample, (int)step, work, outputs[0]));
        put(model_push_int16(of_shorts, shorts, (int)step, work, outputs[1]));
        put_all(outputs[0], MODEL_N_OUTPUTS);
        put_all(outputs[1], MODEL_N_OUTPUTS);
    }
    free(stream), free(of_shorts), free(work);
}
#endif

#ifdef HAS_ENCODE
/* A cell comes as its number, the length of its text, and then that text. A length of -1 stands for
 * a number, -2 for a bare `number` field, and less for a date with that second. */
static void encode(void) {
    model_cell *cells = malloc(MODEL_N_CELLS * sizeof *cells);
    number_t *row = calloc(MODEL_N_FEATURES, sizeof *row), pair[2];
    char *texts[MODEL_N_CELLS];
    for (int i = 0; get_all(pair, 2); i = (i + 1) % MODEL_N_CELLS) {
        texts[i] = pair[1] < 0 ? NULL : calloc((size_t)pair[1] + 1, 1);
        if (pair[1] > 0 && !fread(texts[i], (size_t)pair[1], 1, stdin)) exit(1);
        cells[i] = (int)pair[1] == -1 ? model_number(pair[0]) : (model_cell){.number = pair[0], .text = texts[i]};
#ifdef HAS_MOMENT
        if (pair[1] < -2) cells[i] = model_moment((int32_t)pair[0], (int32_t)(-3 - pair[1]));
#endif
        if (i < MODEL_N_CELLS - 1) continue;
        put(model_encode(cells, row));
        put_all(row, MODEL_N_FEATURES);
        for (int k = 0; k < MODEL_N_CELLS; k++) free(texts[k]);
    }
    free(cells), free(row);
}
#endif

int main(int argc, char **argv) {
    const char *job = argv[argc - 1];
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    if (!strncmp(job, "run", 3)) run(job);
#ifdef HAS_PUSH
    if (!strcmp(job, "push")) push();
#endif
#ifdef HAS_THRESHOLD
    for (number_t rate; !strcmp(job, "threshold") && get_all(&rate, 1);) put((double)model_threshold(rate));
#endif
#ifdef HAS_ENCODE
    if (!strcmp(job, "encode")) encode();
    for (int i = 0; !strcmp(job, "columns") && i < MODEL_N_CELLS; i++)
        fwrite(model_columns[i], strlen(model_columns[i]) + 1, 1, stdout);
#endif
#ifdef HAS_WINNER
    for (int k = 0; !strcmp(job, "labels") && k < MODEL_N_CLASSES; k++)
#ifdef HAS_TEXT_LABELS
        fwrite(model_labels[k], strlen(model_labels[k]) + 1, 1, stdout);
#else
        fwrite(model_labels + k, sizeof *model_labels, 1, stdout);
#endif
#endif
    return 0;
}
