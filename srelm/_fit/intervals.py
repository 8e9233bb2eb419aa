"""Learn where a regression's errors are large, and size its bands on held-out rows."""

from dataclasses import replace

import numpy as np

from srelm._compute.on_demand import NOTHING, OnDemand
from srelm._data.rows import Rows, dense, n_bytes_of
from srelm._data.scaling import Columns
from srelm._data.task import Task
from srelm._model.intervals import Intervals, spread_layer
from srelm._network import Layer, Network
from srelm._nodes.ramps import draw_ramps, numeric_columns
from srelm._serving.engine import Engine
from srelm._solvers.line_search import line_search
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

MAX_NODES, MAX_RAMPS, RAMPS_PER_COLUMN, MAX_FEATURES = 200, 120, 4, 1_500
MAX_CATEGORIES = 60
MIN_ROWS, MAX_ROWS, MAX_VALUES = 2_000, 10_000, 2**22
N_STEPS, MAX_STEP = 12, 4  # The second limits how far one row's error pulls its spread up.
FLOOR = 0.02  # of the mean error. No spread is much smaller, even where the model is exact.
ROWS_PER_KNOT, MAX_KNOTS = 400, 10
TAIL, MIN_SIDE = 0.05, 0.1  # The sides are shaped for this much beyond each; and of both together.
N_RANKS = 200


def intervals_of(
    network: Network, task: Task, held: OnDemand[tuple[Rows, Array] | None], others: Rows | None
) -> OnDemand[Intervals | None]:
    if task.has_signs:
        return NOTHING
    n_rows = min(MAX_ROWS, max(MIN_ROWS, MAX_VALUES // network.n_features))
    others = others and Rows.join([others.at_most(n_rows)])  # The caller may refill its arrays.

    def fit() -> Intervals | None:
        found = held.get()
        return _fit_intervals(network, task, *found, others) if found else None

    return OnDemand(fit, n_bytes_of(others.X) if others else 0)


def _fit_intervals(
    network: Network, task: Task, held: Rows, outputs: Array, others: Rows | None
) -> Intervals:
    """`outputs` are those on the `held` rows, by models that had not seen them.

    The network's own errors on any `others` show the shape of the bands, which is then no part of
    what the held-out rows vouch for. If all rows were held out, each is left out of its own spread.
    """
    outputs = outputs if task.units is None else outputs * task.units
    taught, predictions = held, outputs
    if others is not None:
        taught, predictions = others, Engine(network, 1).map(np.asarray, others.X)
    is_table = network.n_features <= MAX_FEATURES and not network.layer.pools_or_takes_bytes
    ramps = _ramps(taught) if is_table else None
    layer = spread_layer(network.layer, MAX_NODES, ramps)
    H, errors = hidden_outputs(layer, taught.X, "float64", 1), taught.y - predictions
    coef, intercept, readouts = _fit_spread(H, np.abs(errors), taught.weights)
    limits = np.quantile(readouts, [0.001, 0.999], axis=0).T.copy()
    relative = errors / np.exp(readouts.clip(*limits.T))
    knots, sides = map(np.array, zip(*map(_fit_sides, predictions.T, relative.T), strict=True))
    shaped = Intervals(ramps, coef, intercept, limits, knots, sides, np.empty(0), np.empty(0))

    if others is not None:
        readouts = hidden_outputs(layer, held.X, "float64", 1) @ coef.T + intercept
    signed = (held.y - outputs)[:, :, None] * [-1, 1]
    scores = (signed / shaped.reaches(outputs, readouts)).max(axis=2)
    # The kept ranks are all of the last ones, and sparser towards the first.
    n = len(held)
    ranks = np.unique(np.rint(n + 1 - np.geomspace(1, n, N_RANKS)))
    quantiles = [_weighted_ranks(own, held.weights, ranks) for own in scores.T]
    return replace(shaped, ranks=ranks, quantiles=np.array(quantiles))


def _ramps(rows: Rows) -> Layer | None:
    """Several on each numeric column, and one on each of the commonest categories."""
    X = dense(rows.X)
    ends, numeric = np.array([X.min(axis=0), X.max(axis=0)]), numeric_columns(X)
    binary = np.setdiff1d(np.flatnonzero(ends[0] < ends[1]), numeric)
    evenness = np.var(X[:, binary] == ends[0, binary], axis=0)
    commonest = np.sort(binary[np.argsort(-evenness, kind="stable")[:MAX_CATEGORIES]])
    n_each = min(RAMPS_PER_COLUMN, MAX_RAMPS // max(1, len(numeric)))
    layers, scaling = [], Columns(rows).standard().within(ends)
    for columns, n_ramps in (numeric, n_each * len(numeric)), (commonest, len(commonest)):
        if n_ramps:
            own = scaling.take(columns)
            U = (X[:, columns] - own.offset) * own.scale
            layers.append(Layer.of(draw_ramps(U, n_ramps, from_least=True), [own]))
    return Layer.join(layers) if layers else None


def _fit_spread(H: Array, sizes: Array, weights: Array) -> tuple[Array, Array, Array]:
    """A gamma regression of the errors' sizes: its readout, and each row's output if left out.

    With a logarithm for the link, every step of Fisher scoring is a ridge of the same matrix.
    """
    shares = weights / weights.sum()
    mean_h, usual = shares @ H, np.maximum(shares @ sizes, 1e-300)
    H, sizes = H - mean_h, sizes / usual + FLOOR
    spreads = np.abs(H).max(axis=0).clip(1e-300)
    H /= spreads
    deviations = np.sqrt(shares @ np.square(H)).clip(0.05)
    variances, axes = np.linalg.eigh((H.T * shares) @ H / deviations / deviations[:, None])
    axes /= deviations[:, None]
    P = H @ axes
    squares, fits = np.square(P), {}

    def deviance(alpha: float) -> float:
        inverse, fitted = 1 / (variances.clip(0) + alpha), np.zeros(sizes.shape)
        for _ in range(N_STEPS):
            targets = fitted + np.minimum(sizes / np.exp(fitted) - 1, MAX_STEP)
            level, loads = shares @ targets, inverse[:, None] * (P.T @ (targets * shares[:, None]))
            fitted = (level + P @ loads).clip(-20, 20)
        leverage = (shares * (1 + squares @ inverse)).clip(max=0.9)[:, None]
        left_out = (fitted - (targets - fitted) * leverage / (1 - leverage)).clip(-20, 20)
        fits[alpha] = (axes @ loads).T / spreads, level, left_out
        ratios = sizes / np.exp(left_out)
        return float(shares @ (ratios - np.log(ratios) - 1).sum(axis=1))

    coef, level, left_out = fits[line_search(deviance, 0.1, 5.0, 1e-4, 1e3)]
    return coef.copy(), level + np.log(usual) - coef @ mean_h, left_out + np.log(usual)


def _fit_sides(predictions: Array, relative: Array) -> tuple[Array, Array]:
    """Knots, and how far below and above zero the errors near each one reach."""
    n_knots = int(np.clip(len(predictions) // ROWS_PER_KNOT, 1, MAX_KNOTS))
    parts = np.array_split(np.argsort(predictions, kind="stable"), n_knots)
    reaches = np.array([np.quantile(relative[own], [TAIL, 1 - TAIL]) * [-1, 1] for own in parts]).T
    if len(predictions) < ROWS_PER_KNOT:  # A few rows cannot show a skew.
        reaches = np.ones((2, 1))
    least = MIN_SIDE * np.maximum(reaches.sum(axis=0), 1)
    return np.array([np.median(predictions[own]) for own in parts]), np.maximum(reaches, least)


def _weighted_ranks(scores: Array, weights: Array, ranks: Array) -> Array:
    """The scores that would have these ranks, if the weights were counts with a mean of 1."""
    order = np.argsort(scores)
    places = (weights[order] / weights.mean()).cumsum().searchsorted(ranks - 1e-6)
    return scores[order[places.clip(max=len(order) - 1)]]
