/* Calls an exported model for exported.py: doubles in and out, on the standard streams.
 *
 * Every array is allocated at its exact size, so that a sanitizer sees any step beyond it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static void put(double value) { fwrite(&value, sizeof value, 1, stdout); }

static void put_all(const double *values, size_t n) { fwrite(values, sizeof *values, n, stdout); }

static bool get_all(double *values, size_t n) { return fread(values, sizeof *values, n, stdin) == n; }

/* For each row: whether it was taken, and if so all that the model says of it. */
static void run(bool as_bytes) {
    double *row = malloc(MODEL_N_FEATURES * sizeof *row);
    double *outputs = malloc(MODEL_N_OUTPUTS * sizeof *outputs);
    uint8_t *bytes = malloc(MODEL_N_FEATURES);
    model_workspace *work = malloc(sizeof *work);
    while (get_all(row, MODEL_N_FEATURES)) {
        memset(work, 0xff, sizeof *work);
#ifdef HAS_RUN_BYTES
        for (int i = 0; as_bytes && i < MODEL_N_FEATURES; i++) bytes[i] = (uint8_t)row[i];
        const bool is_taken =
            as_bytes ? model_run_bytes(bytes, work, outputs) : model_run(row, work, outputs);
#else
        const bool is_taken = !as_bytes && model_run(row, work, outputs);
#endif
        put(is_taken);
        if (!is_taken) memset(outputs, 0, MODEL_N_OUTPUTS * sizeof *outputs);
        put_all(outputs, MODEL_N_OUTPUTS);
#ifdef HAS_PROBABILITIES
#ifdef HAS_WINNER
        double probabilities[MODEL_N_CLASSES];
        put(model_winner(outputs));
#else
        double probabilities[MODEL_N_OUTPUTS];
        put(-1);
#endif
        bool is_familiar = true;
#if defined(HAS_IS_FAMILIAR) && defined(HAS_RUN_BYTES)
        is_familiar = as_bytes ? model_is_familiar_bytes(bytes) : model_is_familiar(row);
#elif defined(HAS_IS_FAMILIAR)
        is_familiar = model_is_familiar(row);
#endif
        put(is_familiar ? model_confidence(outputs) : 0);
        model_probabilities(outputs, probabilities);
        put_all(probabilities, sizeof probabilities / sizeof *probabilities);
#endif
    }
    free(row), free(outputs), free(bytes), free(work);
}

#ifdef HAS_ENCODE
/* A cell comes as its number, the length of its text, and then that text. A length of -1 stands for
 * a number, and -2 for a bare `number` field. */
static void encode(void) {
    model_cell *cells = malloc(MODEL_N_CELLS * sizeof *cells);
    double *row = calloc(MODEL_N_FEATURES, sizeof *row), pair[2];
    char *texts[MODEL_N_CELLS];
    for (int i = 0; get_all(pair, 2); i = (i + 1) % MODEL_N_CELLS) {
        texts[i] = pair[1] < 0 ? NULL : calloc((size_t)pair[1] + 1, 1);
        if (pair[1] > 0 && !fread(texts[i], (size_t)pair[1], 1, stdin)) exit(1);
        cells[i] = (int)pair[1] == -1 ? model_number(pair[0]) : (model_cell){pair[0], texts[i]};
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
    if (!strcmp(job, "run") || !strcmp(job, "run_bytes")) run(strcmp(job, "run"));
#ifdef HAS_THRESHOLD
    for (double rate; !strcmp(job, "threshold") && get_all(&rate, 1);) put(model_threshold(rate));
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
