/* The filters of a signal: additions, comparisons and counts of int16, along time. */

enum { N_THRESHOLDS = 4, N_FEATURES = N_THRESHOLDS + 1, MAX_LEVEL = 910, N_PARTS = 8 };
enum { SHORTS = sizeof(svec) / sizeof(int16_t), MAX_RUN = 1 << 14 }; /* No sum of a run overflows. */

/* A row of `srelm_signal_filters.filters`. */
typedef struct {
    int32_t place, margin, span[2], thresholds[N_THRESHOLDS], taps[9];
} signal_filter;

typedef struct {
    double *wide;    /* [channel][sample] */
    int16_t *tracks; /* [zeros, each track, two sums of tracks][sample], with zeros between them */
    ptrdiff_t stride;
    real *features;
} signal_space;

static signal_space reserve_signal_filters(const srelm_signal_filters *stage, arena *from) {
    /* Between two tracks lie the zeros that the furthest tap of a whole vector may read. */
    const ptrdiff_t stride = round_up(stage->length, SHORTS) + round_up(stage->reach + SHORTS, 32);
    signal_space space = {.stride = stride};
    space.wide = take(from, stage->n_channels * stage->length, sizeof *space.wide);
    space.tracks = take_zeros(from, (2 * stage->n_channels + 3) * stride, sizeof *space.tracks);
    space.features = take(from, N_FEATURES * stage->starts[stage->n_sources], sizeof(real));
    return space;
}

/* Adding 1.5 * 2^52 rounds a double to a whole number, and leaves that in its lowest bits. */
INLINE int16_t nearest_level(double z) {
    z = z > -MAX_LEVEL ? z : -MAX_LEVEL;
    z = (z < MAX_LEVEL ? z : MAX_LEVEL) + 0x1.8p52;
    int64_t bits;
    memcpy(&bits, &z, sizeof bits);
    return (int16_t)bits;
}

/* The samples before the padding, or 0 if the row holds any other NaN, or an infinity. */
static ptrdiff_t count_samples(const double *z, ptrdiff_t n_channels, ptrdiff_t length) {
    ptrdiff_t n = length;
    while (n > 0 && z[n - 1] != z[n - 1]) n--;
    for (ptrdiff_t c = 0; c < n_channels; c++, z += length) {
        int64_t n_gaps = 0;
        for (ptrdiff_t t = n; t < length; t++) n_gaps += z[t] != z[t];
        if (n_gaps < length - n || !are_within(z, n, DBL_MAX)) return 0;
    }
    return n;
}

static void make_tracks(const srelm_signal_filters *stage, const signal_space *space, ptrdiff_t n) {
    const ptrdiff_t n_channels = stage->n_channels;
    for (ptrdiff_t k = 0; k < 2 * n_channels; k++) {
        if (!stage->is_read[k]) continue;
        const double *restrict z = space->wide + k % n_channels * stage->length;
        const double offset = stage->offset[k % n_channels], scale = stage->scale[k];
        int16_t *restrict track = space->tracks + (k + 1) * space->stride;
        if (k < n_channels)
            for (ptrdiff_t t = 0; t < n; t++) track[t] = nearest_level((z[t] - offset) * scale);
        else
            for (ptrdiff_t t = 1; t < n; t++) track[t] = nearest_level((z[t] - z[t - 1]) * scale);
        if (n < stage->length) memset(track + n, 0, (size_t)(stage->length - n) * sizeof *track);
    }
}

/* The sum of a source's tracks. Sources take turns at two places, so one can be made early. */
INLINE const int16_t *sum_tracks(const srelm_signal_filters *stage, const signal_space *space,
                                 ptrdiff_t source) {
    const int64_t *own = stage->tracks + 3 * source;
    const int16_t *first = space->tracks + space->stride, *a = first + own[0] * space->stride;
    if (own[1] < 0) return a;
    const int16_t *b = first + own[1] * space->stride, *c = first + own[2] * space->stride;
    int16_t *sum = space->tracks + (2 * stage->n_channels + 1 + source % 2) * space->stride;
    for (ptrdiff_t t = 0; t < stage->length; t += SHORTS)
        svec_store(sum + t, svec_add(svec_add(svec_load(a + t), svec_load(b + t)), svec_load(c + t)));
    return sum;
}

INLINE svec response_at(const int has_taps, const int16_t *s, const ptrdiff_t *taps) {
    if (!has_taps) return svec_load(s);
    svec raised = svec_load(s + taps[0]), others = svec_load(s + taps[3]);
    UNROLL (k, 2) raised = svec_add(raised, svec_load(s + taps[1 + k]));
    UNROLL (k, 5) others = svec_add(others, svec_load(s + taps[4 + k]));
    return svec_sub(svec_add(raised, raised), others);
}

/* Add the counts and the sum of the responses at n places to `totals`. */
INLINE void count_run(const int has_taps, const signal_filter *filter, const int16_t *s, ptrdiff_t n,
                      int64_t *totals) {
    static const int16_t ONES_THEN_ZEROS[64] = {
        -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1,
        -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    ptrdiff_t taps[9];
    svec thresholds[N_THRESHOLDS], counts[N_THRESHOLDS];
    wvec sizes = wvec_zero();
    UNROLL (k, 9) taps[k] = filter->taps[k];
    UNROLL (k, N_THRESHOLDS) {
        thresholds[k] = svec_splat((int16_t)filter->thresholds[k]);
        counts[k] = svec_splat(0);
    }
    for (ptrdiff_t left = n; left > 0; left -= SHORTS, s += SHORTS) {
        svec response = response_at(has_taps, s, taps);
        if (left < SHORTS) response = svec_and(response, svec_load(ONES_THEN_ZEROS + 32 - left));
        UNROLL (k, N_THRESHOLDS) counts[k] = svec_count_above(counts[k], response, thresholds[k]);
        sizes = wvec_add_shorts(sizes, has_taps ? svec_abs(response) : response);
    }
    /* The lanes past the end held zeros, which a negative threshold has counted. */
    const ptrdiff_t n_past = round_up(n, SHORTS) - n;
    UNROLL (k, N_THRESHOLDS)
        totals[k] += wvec_sum(wvec_add_shorts(wvec_zero(), counts[k])) -
                     (filter->thresholds[k] < 0) * n_past;
    totals[N_THRESHOLDS] += wvec_sum(sizes);
}

INLINE void apply_filter(const signal_filter *filter, const int16_t *s, ptrdiff_t n, real *features) {
    const ptrdiff_t margin = n > 2 * filter->margin ? filter->margin : 0;
    const size_t width = (size_t)(n - 2 * margin);
    const ptrdiff_t start = margin + (ptrdiff_t)(width * (size_t)filter->span[0] / N_PARTS);
    const ptrdiff_t stop =
        margin + (ptrdiff_t)((width * (size_t)filter->span[1] + N_PARTS - 1) / N_PARTS);
    const int has_taps = filter->taps[0] != filter->taps[1];
    int64_t totals[N_FEATURES] = {0};
    for (ptrdiff_t t = start; t < stop; t += MAX_RUN) {
        if (has_taps) count_run(1, filter, s + t, smaller(MAX_RUN, stop - t), totals);
        else count_run(0, filter, s + t, smaller(MAX_RUN, stop - t), totals);
    }
    const real share = 1 / (real)(stop - start);
    UNROLL (k, N_THRESHOLDS) features[k] = (real)totals[k] * share;
    const real mean = (real)totals[N_THRESHOLDS] * share;
    features[N_THRESHOLDS] = has_taps ? BY_PRECISION(sqrtf, sqrt)(mean) : mean;
}

static int apply_signal_filters(const srelm_signal_filters *stage, const signal_space *space,
                                values *x) {
    widen(x, space->wide);
    const ptrdiff_t n = count_samples(space->wide, stage->n_channels, stage->length);
    if (!n) return 0;
    make_tracks(stage, space, n);
    const signal_filter *filters = (const signal_filter *)stage->filters;
    /* A load that spans two fresh stores waits for them, so each sum is made a turn early. */
    const int16_t *next = sum_tracks(stage, space, 0);
    for (ptrdiff_t source = 0; source < stage->n_sources; source++) {
        const int16_t *s = next;
        if (source + 1 < stage->n_sources) next = sum_tracks(stage, space, source + 1);
        for (int64_t f = stage->starts[source]; f < stage->starts[source + 1]; f++)
            apply_filter(filters + f, s, n, space->features + N_FEATURES * filters[f].place);
    }
    *x = contiguous(space->features, N_FEATURES * stage->starts[stage->n_sources], sizeof(real));
    return 1;
}
