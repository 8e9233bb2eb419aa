"""Share a row's outputs among its columns, by Shapley values against training's rows.

A node of one column gives all its change to that column, and a box has a closed form. Smooth nodes
take integrated gradients. docs/method.md#reasons has the formulas.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from srelm._compute.threads import spans
from srelm._model.background import Background, count_patterns, failures, number_distinct
from srelm._model.model import Model
from srelm._network import (
    AffineNodes,
    Block,
    BoxNodes,
    ColumnNodes,
    Layer,
    RadialNodes,
    SignalFilters,
    Stage,
)
from srelm._serving.engine import Projector
from srelm._typing import Array

N_STEPS = 8  # along the path through a convolution
CHUNK_VALUES = 2**17

Sharer = Callable[[Array], Array]  # from rows to (rows, columns, outputs)


class Explainer:
    def __init__(self, model: Model, background: Background) -> None:
        network = model.network.without_early_exits()
        layer, (readout,) = network.layer, network.exits
        self._background, (self.columns, self._owners) = background, model.own_columns
        self._shape = len(self.columns), network.n_outputs
        self.base = readout.intercept + readout.coef @ background.node_means
        self._is_read = np.bincount(self._owners, layer.reads, len(self.columns))[:, None] > 0
        counts, outputs = count_patterns(layer), np.argsort(layer.places)
        self._pattern_starts = counts.cumsum() - counts
        pairs = zip(layer.blocks, np.split(outputs, layer.starts[1:-1]), strict=True)
        self._sharers = [self._sharer(block, own, readout.coef[:, own]) for block, own in pairs]
        self._n_at_once = max(1, CHUNK_VALUES // max(layer.n_nodes, layer.n_features))

    def shares(self, outputs: Array, X: Any) -> Array:
        """Of rows that have these outputs. The little that the nodes' shares miss is spread."""
        shares = np.zeros((len(outputs), *self._shape))
        for rows in spans(len(outputs), self._n_at_once):
            own, some = shares[rows], X[rows].toarray() if sparse.issparse(X) else X[rows]
            for sharer in self._sharers:
                own += sharer(some.astype(float))
            sizes = np.abs(own) + self._is_read * ~own.any(axis=1, keepdims=True)
            missed = outputs[rows] - self.base - own.sum(axis=1)
            own += sizes / sizes.sum(axis=1, keepdims=True).clip(1e-300) * missed[:, None]
        return shares

    def _sharer(self, block: Block, outputs: Array, coef: Array) -> Sharer:
        """For a block, which has these of the layer's hidden outputs."""
        nodes, owners = block.nodes, self._owners
        if block.stages and isinstance(stage := block.stages[0], SignalFilters):
            assert isinstance(nodes, ColumnNodes)
            parts = sparse.csr_array(stage.channel_shares()[stage.units[nodes.columns]])
            return self._of_columns(block, outputs, coef, parts)
        for stage in block.stages:
            if stage.origins is None:
                inputs = [_inputs_of(block.stages[:n]) for n in range(len(block.parts))]
                return partial(self._along_path, block, inputs, coef)
            owners = owners[stage.origins]
        if isinstance(nodes, BoxNodes):
            return self._of_boxes(nodes, block.stages, owners, outputs, coef)
        if isinstance(nodes, ColumnNodes):
            return self._of_columns(block, outputs, coef, self._members(owners[nodes.columns]))
        assert isinstance(nodes, AffineNodes | RadialNodes)
        return self._of_smooth_nodes(nodes, block.stages, self._members(owners), coef)

    def _members(self, owners: Array) -> sparse.csr_array:
        """A row for each of some values, with a 1 for the column that it belongs to."""
        places = np.arange(len(owners)), owners
        return sparse.csr_array((np.ones(len(owners)), places), (len(owners), len(self.columns)))

    def _adder(self, parts: sparse.csr_array, coef: Array) -> Sharer:
        """From (values, rows), where each value has these parts in the columns and this readout."""
        matrix = sparse.vstack([parts.T.multiply(weights) for weights in coef], format="csr")
        return lambda values: (matrix @ values).reshape(*self._shape[::-1], -1).T

    def _of_columns(
        self, block: Block, outputs: Array, coef: Array, parts: sparse.csr_array
    ) -> Sharer:
        hidden, add = Projector(Layer((block,)), "float64"), self._adder(parts, coef)
        return lambda X: add((hidden(X) - self._background.node_means[outputs]).T)

    def _of_boxes(
        self, boxes: BoxNodes, stages: tuple[Stage, ...], owners: Array, outputs: Array, coef: Array
    ) -> Sharer:
        bits, stored = (number_distinct(each) for each in (owners[boxes.columns], boxes.columns))
        assert self._background.patterns is not None
        # The features of one column are one player, so some of the stored patterns merge.
        subsets, every = np.arange(2 << stored.max()), np.arange(len(boxes))[:, None]
        merged = np.bitwise_or.reduce((subsets >> stored.T[..., None] & 1) << bits.T[..., None])
        box, subset = np.nonzero(subsets < 2 << stored.max(axis=1, keepdims=True))
        odds, starts = np.zeros(merged.shape), self._pattern_starts[outputs]
        np.add.at(odds, (box, merged[box, subset]), self._background.patterns[starts[box] + subset])

        players = np.full((len(boxes), bits.max() + 1), -1)
        players[every, bits] = owners[boxes.columns]
        sizes, tables, entries = bits.max(axis=1) + 1, [], []
        for size in np.unique(sizes).tolist():
            own = np.flatnonzero(sizes == size)
            tables.append((odds[own, : 2**size] @ _shapley_values(size)).ravel())
            entries.append(np.array([own.repeat(size), players[own, :size].ravel()]))
        table, (box, column) = np.concatenate(tables), np.hstack(entries)
        firsts = (np.cumsum(2 ** sizes[box]) - 2 ** sizes[box])[:, None]
        inputs = _inputs_of(stages)
        add = self._adder(self._members(column), (coef * boxes.heights)[:, box])
        return lambda X: add(table.take(firsts + failures(boxes, bits, inputs(X))[box]))

    def _of_smooth_nodes(
        self,
        nodes: AffineNodes | RadialNodes,
        stages: tuple[Stage, ...],
        members: sparse.csr_array,
        coef: Array,
    ) -> Sharer:
        """Each is a function of a sum over inputs, whose terms share its change in proportion."""
        affine = nodes.affine if isinstance(nodes, RadialNodes) else nodes
        metric = nodes.metric if isinstance(nodes, RadialNodes) else np.zeros(nodes.n_inputs)
        inputs, hidden = _inputs_of(stages), Projector(Layer.of(nodes), "float64")
        # The last column takes the plain sum over nodes, which the squares of radial ones need.
        weights = np.column_stack([affine.gain[:, None] * affine.weights, np.ones(len(nodes))])

        def measure(X: Array) -> tuple[Array, Array, Array]:
            U = inputs(X)
            return U, affine.sums(U) - (np.square(U) @ metric)[:, None], hidden(U)

        assert self._background.points is not None
        points = list(zip(*measure(self._background.points), strict=True))

        def share(X: Array) -> Array:
            (U, sums, H), total = measure(X), np.zeros((len(coef), len(X), nodes.n_inputs))
            for point, its_sums, its_h in points:
                runs, steps = sums - its_sums, U - point
                slopes = (H - its_h) * runs / (runs * runs + 1e-18)
                for own, readout in zip(total, coef, strict=True):
                    pulls = (slopes * readout) @ weights
                    own += steps * (pulls[:, :-1] - pulls[:, -1:] * metric * (U + point))
            return np.stack([own @ members for own in total], axis=2) / len(points)

        return share

    def _along_path(self, block: Block, inputs: list[Sharer], coef: Array, X: Array) -> Array:
        assert self._background.points is not None
        start, total = self._background.points.mean(axis=0), np.zeros((len(coef), *X.shape))
        for step in (np.arange(N_STEPS) + 0.5) / N_STEPS:
            values = [each(start + step * (X - start)) for each in inputs]
            for own, readout in zip(total, coef, strict=True):
                upstream = np.tile(readout, (len(X), 1))
                for part, given in zip(block.parts[::-1], values[::-1], strict=True):
                    upstream = part.backward(given, upstream)
                own += upstream * (X - start) / N_STEPS
        return np.stack([own @ self._members(self._owners) for own in total], axis=2)


def _inputs_of(stages: tuple[Stage, ...]) -> Callable[[Array], Array]:
    return Projector(Layer.identity(stages), "float64") if stages else np.asarray


@cache
def _shapley_values(n_players: int) -> Array:
    """Of a box, by [the set that the other row fails, player, the set that this row fails].

    A mixture of the two rows is inside if it has this row's values for the first set, and the
    other's for the second. So the sets must not meet, and only their members matter.
    """
    sets = np.arange(2**n_players)
    members = sets[:, None] >> np.arange(n_players) & 1
    sizes, counts = members.sum(axis=1), range(n_players + 1)
    ways = np.array([[math.comb(a + b, a) for a in counts] for b in counts])
    chances = ((sets[:, None] & sets) == 0) / ways[sizes[:, None], sizes]
    parts = members / np.maximum(sizes, 1)[:, None]
    return (chances[:, None] * (parts[:, :, None] - parts.T)).reshape(len(sets), -1)
