"""Summarise a sample of training's rows, for explanations to compare new rows with."""

import numpy as np

from srelm._compute.on_demand import NOTHING, OnDemand
from srelm._compute.threads import spans
from srelm._data.rows import Rows, dense, n_bytes_of
from srelm._model.background import (
    MAX_BOX_COLUMNS,
    Background,
    count_patterns,
    failures,
    needs_points,
    number_distinct,
)
from srelm._model.inputs import InputKind
from srelm._network import BoxNodes, Layer
from srelm._nodes.blends import blend
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

MIN_ROWS, MAX_ROWS, MAX_VALUES = 200, 5_000, 2**21
# More points bring the shares of smooth nodes nearer to Shapley's, and take longer to explain by.
N_POINTS, N_CANDIDATES = 24, 400
MAX_POINT_FEATURES = 500  # Wider rows, like images, are compared with their mean.
CHUNK_VALUES = 2**19


def background_of(layer: Layer, sample: Rows, kind: InputKind) -> OnDemand[Background | None]:
    if not sample.weights.any() or count_patterns(layer).max() > 2**MAX_BOX_COLUMNS:
        return NOTHING
    n_rows = int(np.clip(MAX_VALUES // layer.n_features, MIN_ROWS, MAX_ROWS))
    rows = Rows.join([sample.without_zero_weights().at_most(n_rows)])
    return OnDemand(lambda: _summarise(layer, rows, bool(kind.shape)), n_bytes_of(rows.X))


def _summarise(layer: Layer, rows: Rows, are_images: bool) -> Background:
    shares, counts = rows.weights / rows.weights.sum(), count_patterns(layer)
    means, row_mean = np.zeros(layer.n_nodes), np.zeros(layer.n_features)
    patterns, is_whole = np.zeros(counts.sum()), np.ones(layer.n_features, bool)
    for span in spans(len(rows), max(1, CHUNK_VALUES // max(layer.n_nodes, layer.n_features))):
        X = dense(rows.X[span])
        means += shares[span] @ hidden_outputs(layer, X, "float64", 1)
        row_mean += shares[span] @ X
        if counts.any():
            patterns += _count_patterns(layer, counts, X, shares[span])
            is_whole &= (np.rint(X) == X).all(axis=0)
    points = None
    if any(map(needs_points, layer.blocks)):
        is_wide = are_images or layer.n_features > MAX_POINT_FEATURES
        points = row_mean[None] if is_wide else _typical_points(layer, rows, means)
    if not counts.any():
        return Background(means, points, None, None)
    return Background(means, points, patterns.astype(np.float32), is_whole)


def _count_patterns(layer: Layer, counts: Array, X: Array, shares: Array) -> Array:
    starts, totals = (counts.cumsum() - counts)[np.argsort(layer.places)], np.zeros(counts.sum())
    for block, own in zip(layer.blocks, np.split(starts, layer.starts[1:-1]), strict=True):
        if isinstance(boxes := block.nodes, BoxNodes):
            U = hidden_outputs(Layer.identity(block.stages, boxes.width), X, "float64", 1)
            places = own[:, None] + failures(boxes, number_distinct(boxes.columns), U)
            totals += np.bincount(places.ravel(), np.tile(shares, len(own)), len(totals))
    return totals


def _typical_points(layer: Layer, rows: Rows, means: Array) -> Array:
    """Add, one at a time, the blend that brings the nodes' means on the points nearest to these."""
    rng, X = np.random.default_rng(0), dense(rows.X)
    centre, spread = X[0].copy(), np.ptp(X, axis=0)
    X = (X - centre) / np.where(spread > 0, spread, 1)
    blends = centre + spread * blend(X[rng.permutation(len(X))[:N_CANDIDATES]], X, rng, 1)
    H = hidden_outputs(layer, blends, "float64", 1) - means
    H /= np.where(H.any(axis=0), np.abs(H).mean(axis=0), 1)
    products, chosen = H @ H.T, []
    costs = products.diagonal() / 2
    for _ in range(N_POINTS):
        chosen.append(int(costs.argmin()))
        costs = costs + products[chosen[-1]]
    return blends[chosen]
