"""What the families share whose nodes are placed and scaled by a sample of rows."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from srelm._compute.linalg import multiply
from srelm._data.rows import Rows
from srelm._data.scaling import MANY_COLUMNS, Columns
from srelm._network import AffineNodes, Layer, RadialNodes
from srelm._nodes.context import Context
from srelm._nodes.family import Draw, Family, Recipe, round_weights
from srelm._nodes.trials import Trials, with_emphasis_from
from srelm._typing import Array

N_PROBE_ROWS = 512  # on which a node's spread is measured, to within 1 / sqrt(2 * 512) = 3%
# A node that hardly varies in the sample is scaled as if it had this share of the median spread,
# or the first new row to stir it would swamp the rest.
MIN_SPREAD = 1 / 4
JITTER = 1 / 3  # standard deviations, by which a centre moves if its row has one already


class AdaptedFamily(Family):
    """A subclass says where its nodes lie, as `directions`."""

    reads_targets: ClassVar[bool] = True  # whether `directions` does, if there are any

    @abstractmethod
    def directions(self, draw: Draw) -> tuple[Array, Array]:
        """A weight vector for each node, and a point on its boundary."""

    def centres(self, draw: Draw, mean: Array, deviation: Array) -> Array:
        """A centre for each radial node, given those statistics of the inputs."""
        centres = draw.blends()
        repeats = centres[len(draw.sample) :]
        repeats += draw.rng.standard_normal(repeats.shape, np.float32) * deviation * JITTER
        return centres

    def knows_its_rows(self, recipe: Recipe) -> bool:
        is_taught = self.reads_targets and recipe.activation != "identity"
        return is_taught or recipe.activation == "rbf" or bool(recipe.emphasis_steps)

    def redraw(self, draw: Draw, rows: Rows) -> Layer:
        return super().redraw(with_emphasis_from(rows, draw), rows)

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        return self.choose_by(Trials(context, n_nodes), context, n_nodes, rng)

    def choose_by(
        self, trials: Trials, context: Context, n_nodes: int, rng: np.random.Generator
    ) -> Recipe:
        if not context.settings.kind.shares_scale:
            return self._for_table(trials, context)
        recipe = self.for_images(context, n_nodes, rng)
        if recipe.activation in ("relu", "identity") or not context.settings.supervised:
            return recipe  # It has no width to try.
        return trials.choose([recipe], [recipe.activation], emphasise=False)

    def for_images(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        """Bytes go unscaled into integer weights. Other images get one scale for all pixels."""
        activation = context.settings.activation or "relu"
        rounded = context.columns.are_bytes and activation != "rbf"
        stages = () if rounded else (context.columns.common(one_offset=True),)
        return Recipe(self, activation, stages, rounded=rounded)

    def _for_table(self, trials: Trials, context: Context) -> Recipe:
        settings, columns = context.settings, context.columns
        plain = Recipe(self, settings.activation or "relu", (columns.common(),))
        candidates = [plain]
        if settings.scale:
            candidates.insert(0, replace(plain, stages=(columns.standard(unit_flags=True),)))
        if not settings.supervised:
            return candidates[0]
        if settings.scale and (squashed := columns.squashed()):
            # A squashed column's spread is not known beforehand, so the emphasis evens it out.
            recipe = replace(plain, stages=(squashed,))
            inputs = replace(context.sample, X=recipe.inputs(context.sample.X, context.n_threads))
            even = np.where(squashed.squashed, Columns(inputs).standard().scale, 1)
            candidates.append(replace(recipe, emphasis=even))
        pixels = context.n_features >= MANY_COLUMNS and columns.are_bytes
        activations = [settings.activation] if settings.activation else ["rbf", "relu"]
        emphasise = settings.scale and not pixels
        return trials.choose(candidates, activations, emphasise)

    def draw(self, draw: Draw) -> Layer:
        if draw.recipe.activation == "rbf":
            return Layer.of(self._radial(draw), draw.recipe.stages)
        return Layer.of(through_anchors(draw, *self.directions(draw)), draw.recipe.stages)

    def _radial(self, draw: Draw) -> RadialNodes:
        """gamma is 1 / (width^2 * the mean squared distance between two rows)."""
        stretch, inputs = np.square(draw.emphasis, dtype=float), probe(draw)
        variances = inputs.var(axis=0, dtype=float)
        gamma = 1 / (draw.recipe.width**2 * (2 * stretch @ variances or 1))
        centres = self.centres(draw, inputs.mean(axis=0), np.sqrt(variances))
        return around_centres(centres, gamma, stretch)


def probe(draw: Draw) -> Array:
    """The inputs of some rows."""
    return draw.inputs(draw.rng.permutation(len(draw.sample))[:N_PROBE_ROWS])


def through_anchors(draw: Draw, directions: Array, anchors: Array) -> AffineNodes:
    """Nodes g(w . (u - anchor) / (width * spread)), where w . u has that spread over the rows."""
    recipe = draw.recipe
    weights = round_weights(directions) if recipe.rounded else directions
    directions = weights.astype(np.float32, copy=False)
    projections = multiply(probe(draw), directions, draw.n_threads, transpose_b=True)
    spread = projections.std(axis=0, dtype=float)
    gain = 1 / (recipe.width * np.maximum(spread, MIN_SPREAD * np.median(spread) or 1))
    bias = -gain * np.einsum("ij,ij->i", directions, anchors, dtype=float)
    if recipe.activation == "cosine":
        bias += draw.rng.uniform(-np.pi, np.pi, len(bias))
    return AffineNodes(weights, gain, bias, recipe.activation)


def around_centres(centres: Array, gamma: float, stretch: Array) -> RadialNodes:
    """Nodes exp(-gamma * stretch @ (u - centre)^2)."""
    weights = centres * stretch.astype(np.float32)
    bias = -gamma * np.einsum("ij,ij->i", weights, centres, dtype=float)
    affine = AffineNodes(weights, np.full(len(bias), 2 * gamma), bias, "identity")
    return RadialNodes(affine, gamma * stretch)
