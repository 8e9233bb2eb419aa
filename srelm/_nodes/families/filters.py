"""The features of random filters along a signal, as the nodes. docs/method.md#signals has more."""

from dataclasses import replace

import numpy as np

from srelm._compute.threads import spans
from srelm._data.rows import Rows, dense
from srelm._model.inputs import Signals
from srelm._network import ColumnNodes, Layer, SignalFilters
from srelm._network.signal_filters import (
    MAX_LEVEL,
    MAX_TRACKS,
    N_FEATURES,
    N_PARTS,
    N_RAISED,
    N_TAPS,
    N_THRESHOLDS,
    with_gaps_held,
)
from srelm._nodes.context import Context, NodeSettings
from srelm._nodes.family import Draw, Family, Recipe, Traits
from srelm._typing import Array

# In filters. Few rows cannot tell good filters from lucky ones, so they keep more. These trade time
# for accuracy, in the `signals` benchmark.
MANY_ROWS = 1_000
POOL, MOST_KEPT = 2_400, 1_200
POOL_OF_MANY_ROWS, MOST_KEPT_OF_MANY_ROWS = 512, 160
UNPRUNED_POOL = 1_000
ACCURACY_TOL = 0.0002  # that fewer filters may be expected to cost

# Shares of the filters: those that read differences, that have no taps, and that see part of a row.
# Many rows are usually windows of a recording, in which no part is special. Thresholds on their
# levels would learn how each wearer's sensor sat.
DIFFERENCES, LEVELS, PARTIAL, PARTIAL_OF_MANY_ROWS = 0.2, 0.15, 0.25, 0.05
# Taps sum to zero, so each channel gets a filter that gives just its mean. The hundreds of other
# features would drown that, if it were no larger than they are.
MAX_MEANS_SHARE, MEAN_GAIN, NEVER = 1 / 8, 3, np.iinfo(np.int16).max
MEAN_FLOOR = MAX_LEVEL / 16  # A mean that varies by far less is mostly the drift of a sensor.
# The levels reach the highest peak of any row, but no more than HEADROOM times this quantile of
# the rows' peaks, so that a spike cannot leave the other rows with too few.
USUAL_PEAK, HEADROOM = 0.98, 2
SPREAD_FLOOR = 0.5  # of the median feature's spread. A feature that hardly varies is mostly noise.
MAX_SAMPLE_VALUES, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 2**21, 32, 1_000
MAX_QUANTILE_PLACES = 128
NOISE_RATIO = 0.1


class Filters(Family):
    name = "filters"

    def check(self, settings: NodeSettings, n_features: int) -> None:
        if not isinstance(settings.kind, Signals):
            raise ValueError("hidden='filters' works on signals: give signal_shape.")
        if settings.activation:
            raise ValueError("The filters of a signal take no activation: leave it 'auto'.")

    def default_size(self, context: Context) -> int:
        if context.n_rows >= MANY_ROWS:
            return N_FEATURES * POOL_OF_MANY_ROWS
        return N_FEATURES * (POOL if context.settings.is_pruned else UNPRUNED_POOL)

    def count_weights(self, n_nodes: int, n_features: int) -> int:
        return n_nodes * N_TAPS

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        kind, are_many = context.settings.kind, context.n_rows >= MANY_ROWS
        assert isinstance(kind, Signals)
        X = with_gaps_held(dense(_some_rows(context.sample).X).reshape(-1, *kind.shape))
        n_filters = -(-n_nodes // N_FEATURES)
        stage = draw_filters(X, n_filters, rng, are_many)
        most = N_FEATURES * (MOST_KEPT_OF_MANY_ROWS if are_many else MOST_KEPT)
        traits = Traits(
            accuracy_tol=ACCURACY_TOL,
            max_keep=None if context.settings.n_hidden else most,
            can_select=are_many,
        )
        return Recipe(self, "identity", (stage,), noise_ratio=NOISE_RATIO, traits=traits)

    def draw(self, draw: Draw) -> Layer:
        features = draw.recipe.inputs(_some_rows(draw.sample).X, draw.n_threads)
        mean, spread = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
        spread = spread.reshape(-1, N_FEATURES)
        usual = np.median(spread, axis=0)
        gain = 1 / (spread + SPREAD_FLOOR * np.where(usual > 0, usual, 1)).ravel()
        (stage,) = draw.recipe.stages
        assert isinstance(stage, SignalFilters)
        means = N_FEATURES * np.flatnonzero(stage.thresholds[:, 0] == NEVER) + N_THRESHOLDS
        gain[means] = MEAN_GAIN / (spread.ravel()[means] + MEAN_FLOOR)
        bias = -gain * mean * draw.context.settings.fit_intercept
        nodes = replace(ColumnNodes.identity(len(gain)), gain=gain, bias=bias)
        return Layer.of(nodes.take(np.arange(draw.n_nodes)), draw.recipe.stages)


def draw_filters(X: Array, n: int, rng: np.random.Generator, are_many: bool) -> SignalFilters:
    """For rows of shape (channels, length), which may end in NaN."""
    (_, channels, length), lengths = X.shape, np.isfinite(X[:, 0]).sum(axis=1)
    offset, scale = _units(X)
    # A channel that never varies is left out, unless all are like that.
    live = np.flatnonzero(scale[0] > 0) if scale[0].any() else np.arange(channels)
    n_read = min(MAX_TRACKS, len(live))
    chosen = np.array([rng.choice(live, n_read, replace=False) for _ in range(n)])
    tracks = np.full((n, MAX_TRACKS), -1)
    tracks[:, :n_read] = chosen + channels * (rng.random((n, 1)) < DIFFERENCES)
    tracks[np.arange(MAX_TRACKS) > rng.integers(n_read, size=(n, 1))] = -1

    widest = max(1, (int(np.median(lengths)) - 1) // (N_TAPS - 1))
    dilation = ((widest + 1) ** rng.random(n)).astype(np.int64)
    dilation *= are_many | (rng.random(n) >= LEVELS)
    raised = np.sort(rng.random((n, N_TAPS)).argsort()[:, :N_RAISED])
    is_partial = rng.random(n) < (PARTIAL_OF_MANY_ROWS if are_many else PARTIAL)
    width = np.where(is_partial, N_PARTS >> rng.integers(1, 3, n), N_PARTS)
    means = slice(min(len(live), int(MAX_MEANS_SHARE * n)))
    dilation[means], width[means], tracks[means] = 0, N_PARTS, -1
    tracks[means, 0] = rng.permutation(live)[means]
    first = rng.integers(2 * N_PARTS // width - 1) * width // 2
    stage = SignalFilters(
        (channels, length),
        offset,
        scale,
        tracks,
        dilation,
        raised,
        is_padded=(rng.random(n) < 0.5) | (width < N_PARTS),
        span=np.column_stack([first, first + width]),
        thresholds=np.zeros((n, N_THRESHOLDS), np.int16),
    )
    levels = _levels(X, offset, scale)
    parts = (stage.take(np.arange(n)[some]) for some in spans(n, 256))
    thresholds = np.vstack([_thresholds(part, levels, lengths, rng) for part in parts])
    thresholds[means] = NEVER
    return replace(stage, thresholds=thresholds)


def _some_rows(sample: Rows) -> Rows:
    n_rows = MAX_SAMPLE_VALUES // sample.X.shape[1]
    return sample.at_most(int(np.clip(n_rows, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)))


def _units(X: Array) -> tuple[Array, Array]:
    """Each channel's offset and scales. With few bits, they are exact for int16 in float32."""
    offset = np.median(np.nanmean(X, axis=2), axis=0)
    peaks = np.nanmax(np.abs([X - offset[:, None], _steps(X)]), axis=3)
    highest, usual = peaks.max(axis=1), np.quantile(peaks, USUAL_PEAK, axis=1, method="lower")
    top = np.where(usual > 0, np.minimum(highest, HEADROOM * usual), highest)
    is_live = (top > 1e-300) & (np.nanmax(X, axis=(0, 2)) > np.nanmin(X, axis=(0, 2)))
    top = np.where(is_live, top, 1)
    grain, (fraction, exponent) = np.ldexp(1 / 64, np.frexp(top[0])[1]), np.frexp(MAX_LEVEL / top)
    return np.rint(offset / grain) * grain, np.ldexp(
        np.floor(128 * fraction) / 128, exponent
    ) * is_live


def _steps(X: Array) -> Array:
    return np.diff(X, prepend=X[..., :1])


def _levels(X: Array, offset: Array, scale: Array) -> Array:
    """The tracks, with one more of zeros, and one more sample of zeros."""
    levels = np.hstack([X - offset[:, None], _steps(X)]) * scale.reshape(-1, 1)
    levels = np.rint(np.nan_to_num(levels).clip(-MAX_LEVEL, MAX_LEVEL)).astype(np.int16)
    return np.pad(levels, [(0, 0), (0, 1), (0, 1)])


def _thresholds(
    stage: SignalFilters, levels: Array, lengths: Array, rng: np.random.Generator
) -> Array:
    """Each is a quantile of one row's responses. A filter has one from each quarter."""
    n, length = len(stage.dilation), stage.signal_shape[1]
    n_places, found = min(length, MAX_QUANTILE_PLACES), []
    for quarter in range(N_THRESHOLDS):
        rows = rng.integers(len(levels), size=n)
        start, stop = stage.places(lengths[rows])
        shares = (np.arange(n_places) + rng.random((n, n_places))) / n_places
        places = start[:, None] + (shares * (stop - start)[:, None]).astype(int)
        summed = levels[rows[:, None], stage.tracks].sum(axis=1, dtype=np.int16)
        at = (places[:, None] + stage.taps[:, :, None]).clip(-1, length)
        values = summed[np.arange(n)[:, None, None], at]
        responses = 3 * values[:, :N_RAISED].sum(axis=1) - values.sum(axis=1)
        responses = np.sort(np.where(stage.dilation[:, None], responses, values[:, 0]))
        ranks = (quarter + rng.random(n)) / N_THRESHOLDS * n_places
        found.append(responses[np.arange(n), ranks.astype(int)])
    return np.column_stack(found).astype(np.int16)


FAMILY = Filters()
