"""A convolution's pooled features as the nodes or, given rows enough, under nodes that read them.

Those read bytes, through integer weights, each in a window of the pooled grid.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve

from srelm._model.budget import Budget
from srelm._network import AffineNodes, Convolution, Layer, Stage
from srelm._nodes.context import Context
from srelm._nodes.families import identity, local
from srelm._nodes.families.adapted import through_anchors
from srelm._nodes.families.pairs import Pairs, unlike_rows
from srelm._nodes.family import Draw, Recipe
from srelm._nodes.filter_choice import choose_filters, filter_counts
from srelm._nodes.filters import (
    Geometry,
    draw_clusters,
    draw_patches,
    with_byte_features,
)
from srelm._typing import Array

# Up to 5,000 rows, the features are the nodes. docs/benchmarks.md#images measures that at 1,000.
FEATURES_PER_ROW, FEATURE_RANGE = 4, (500, 3_000)
# A larger pool is no more accurate. With rounds, it has this many, and more for each filter kept.
POOL_WITH_ROUNDS, POOL_PER_FILTER = 1_400, 64
POOL_WITHOUT_ROUNDS = 6_000  # where each node does less

# These trade time for accuracy, in the `frontier` benchmark.
MAX_FILTERS, USUAL_POOL = 32, 4_000  # A pool of several times that may have as many times these.
DRAWN_PER_FILTER = 2  # that may be kept
NODES_PER_FILTER = 32  # With `n_keep`, this many make the filters cost about twice what nodes do.
FLASH_PER_FILTER, SPARE_RAM = 2_500, 0.9  # with its nodes; and the share that the stack leaves
MIN_FILTER_GAIN = 0.0005  # in the accuracy of a linear model
N_GRID_PLACES = 36  # about
WINDOW_SIDES = (2, 3)  # in the pooled grid. With both sizes, selection can weigh gain against cost.
# A node's direction is a difference of two rows times (covariance + damping * mean variance)^-1, as
# in Fisher's discriminant.
DAMPING = 2.0
N_COVARIANCE_ROWS = 2_000
MAX_LINEAR_SHARE = 1 / 3  # of a pool, for features that pass through as nodes
MAX_SAMPLE_VALUES = 2**21  # of the images that filters are drawn from


class Conv(Pairs):
    name = "conv"
    needs_images = True
    needs_targets = False
    n_rounds = 6
    cheaper = local.Local(noisy_share=1)  # It goes into models unasked, so it must hold no rows.

    def default_size(self, context: Context) -> int:
        if not context.is_large:
            return int(np.clip(FEATURES_PER_ROW * context.n_rows, *FEATURE_RANGE))
        if context.settings.n_keep:
            return super().default_size(context)
        return _pool_size(MAX_FILTERS) if context.has_rounds else POOL_WITHOUT_ROUNDS

    def prepare(self, context: Context, n_nodes: int) -> Draw:
        draw, settings = super().prepare(context, n_nodes), context.settings
        if not context.has_rounds or settings.n_hidden or settings.n_keep or not context.is_large:
            return draw
        return replace(draw, n_nodes=_pool_size(len(draw.recipe.stages[-1].operations)))

    def count_weights(self, n_nodes: int, n_features: int) -> int:
        return n_nodes * N_GRID_PLACES * _most_filters(n_nodes, None)

    def for_images(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        settings, columns, rounded = context.settings, context.columns, context.columns.are_bytes
        if context.is_large or settings.activation:
            # Padding is zero, so that must be the darkest value, as it is for bytes.
            stages = () if rounded else (columns.from_least(),)
            geometry = Geometry.of(context.images.shape, padded=True)
            pixels = self._pixels(context, stages, rng)
            most = _most_filters(n_nodes, settings.n_keep)
            if budget := settings.budget:
                most = min(most, _affordable_filters(budget, geometry))
            selects = context.is_large and settings.supervised
            n_drawn = DRAWN_PER_FILTER * max(most, MAX_FILTERS) if selects else most
            convolution = draw_clusters(geometry, pixels, n_drawn, rounded, rng)
            convolution = with_byte_features(convolution, pixels, context.n_threads)
            if selects:
                features = Layer.identity([*stages, convolution])
                # Whoever asks for a larger pool would give more time for accuracy.
                least = MIN_FILTER_GAIN / max(1, n_nodes / USUAL_POOL) ** 3
                least += (settings.tol or 0) / (MAX_FILTERS / 2)
                convolution = convolution.take(choose_filters(features, context, most, least))
            return Recipe(self, settings.activation or "relu", (*stages, convolution), rounded=True)
        stages = () if rounded else (columns.common(one_offset=True),)
        geometry = Geometry.of(context.images.shape, padded=False)
        pixels = self._pixels(context, stages, rng)
        n_filters = -(-n_nodes // geometry.n_windows)
        return Recipe(
            self, "identity", (*stages, draw_patches(geometry, pixels, n_filters, rounded, rng))
        )

    def _pixels(
        self, context: Context, stages: tuple[Stage, ...], rng: np.random.Generator
    ) -> Array:
        """Some of the sample's images, after these stages."""
        n_images = max(1, MAX_SAMPLE_VALUES // context.n_features)
        images = context.sample.X[rng.permutation(len(context.sample))[:n_images]]
        return Recipe(self, "identity", stages).inputs(images, context.n_threads)

    def draw(self, draw: Draw) -> Layer:
        recipe = draw.recipe
        if recipe.activation == "identity":
            return identity.FAMILY.draw(draw)
        if recipe.activation != "relu":
            return super().draw(draw)
        most_linear = int(MAX_LINEAR_SHARE * draw.n_nodes) if draw.is_first else 0
        n_linear = min(draw.n_inputs, most_linear)
        windowed = replace(draw, n_nodes=draw.n_nodes - n_linear)
        nodes = through_anchors(windowed, *self.directions(windowed))
        both = _features_as_nodes(draw, n_linear).followed_by(nodes) if n_linear else nodes
        assert both
        return Layer.of(both, recipe.stages)

    def directions(self, draw: Draw) -> tuple[Array, Array]:
        first, second = map(draw.inputs, unlike_rows(draw))
        differences = second - first
        features = _some_features(draw)
        features -= features.mean(axis=0)
        directions, windows = np.zeros_like(differences), _windows(draw.recipe.stages[-1])
        shares = np.array_split(np.arange(draw.n_nodes), len(windows))
        for nodes, inputs in zip(shares[: draw.n_nodes], windows, strict=False):
            part, seen = differences[np.ix_(nodes, inputs)], features[:, inputs]
            alike = ~part.any(axis=1)  # Noise stands in where the two rows agree.
            part[alike] = draw.rng.standard_normal(part[alike].shape)
            scatter = seen.T @ seen
            scatter += np.eye(len(inputs), dtype="f") * (DAMPING * scatter.diagonal().mean() or 1)
            directions[np.ix_(nodes, inputs)] = solve(scatter, part.T, assume_a="pos").T
        return directions, (first + second) / 2


def _most_filters(n_nodes: int, n_keep: int | None) -> int:
    most = MAX_FILTERS * max(1, n_nodes // USUAL_POOL)
    return int(filter_counts(min(most, n_keep // NODES_PER_FILTER))[-1]) if n_keep else most


def _affordable_filters(budget: Budget, geometry: Geometry) -> int:
    by_flash = (budget.flash or np.inf) / FLASH_PER_FILTER
    # A filter takes a byte for each feature, and a float for each cell in two lines of them.
    by_ram = SPARE_RAM * (budget.ram or np.inf) / (geometry.n_windows + 8 * geometry.n_across + 8)
    return int(filter_counts(int(min(by_flash, by_ram, 2**16)))[-1])


def _pool_size(n_filters: int) -> int:
    return POOL_WITH_ROUNDS + POOL_PER_FILTER * n_filters


def _windows(convolution: Stage) -> list[Array]:
    """The inputs in each window of the pooled grid."""
    assert isinstance(convolution, Convolution)
    rows, columns, n_filters = convolution.output_shape
    grid = np.arange(convolution.n_outputs).reshape(rows, columns, n_filters)
    shapes = sorted({(min(side, rows), min(side, columns), n_filters) for side in WINDOW_SIDES})
    return [
        w for shape in shapes for w in sliding_window_view(grid, shape).reshape(-1, np.prod(shape))
    ]


def _some_features(draw: Draw) -> Array:
    return draw.inputs(draw.rng.permutation(len(draw.sample))[:N_COVARIANCE_ROWS])


def _features_as_nodes(draw: Draw, count: int) -> AffineNodes:
    """ReLU leaves a feature as it is, so these share a block, and a pass, with the others."""
    chosen = np.sort(draw.rng.permutation(draw.n_inputs)[:count])
    weights = np.zeros((count, draw.n_inputs), np.int8)
    weights[np.arange(count), chosen] = 1
    spread = _some_features(draw).var(axis=0).mean() ** 0.5
    return AffineNodes(weights, np.full(count, 1 / (float(spread) or 1)), np.zeros(count), "relu")


FAMILY = Conv()
