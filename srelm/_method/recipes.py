"""Choose how nodes are drawn: by rule for images, and by trial for tables."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from srelm._method.filters import Geometry, draw_filters
from srelm._method.nodes import Recipe
from srelm._method.pilot import Pilot
from srelm._method.scaling import Columns
from srelm._method.settings import Settings
from srelm._model.network import Array
from srelm._statistics.accumulate import hidden_outputs
from srelm._statistics.rows import Matrix, Rows
from srelm._statistics.task import Task

MANY_COLUMNS = 192  # From here on, columns of bytes are taken for the pixels of flattened images.
NODES_PER_FEATURE = 4  # of a random layer on top of a convolution


class RecipeChooser:
    def __init__(
        self,
        settings: Settings,
        task: Task,
        sample: Rows,
        large: bool,
        n_nodes: int,
        n_threads: int,
    ) -> None:
        self._settings, self._task, self._sample = settings, task, sample
        self._n_nodes, self._n_threads = n_nodes, n_threads
        self._large = large
        # A linear model loses nothing by keeping a constant column, which updates may yet vary.
        self._columns = Columns(sample, is_partial=large or settings.hidden == "identity")

    def choose(self, hidden: str, rng: np.random.Generator) -> Recipe:
        if hidden in ("uniform", "identity"):
            return self._unadapted(hidden)
        if not self._settings.image_shape:
            return self._for_table(hidden)
        recipe = self._convolved(rng) if hidden == "conv" else self._for_pixels(hidden)
        if recipe.activation in ("relu", "identity") or not self._settings.supervised:
            return recipe  # It has no width to try.
        return self._pilot.choose([recipe], [recipe.activation], emphasise=False)

    def _unadapted(self, kind: str) -> Recipe:
        """The paper's nodes, or the columns themselves: only the scaling looks at the data."""
        settings, scaling = self._settings, None
        if settings.scale and settings.image_shape:
            scaling = self._columns.peak()
        elif settings.scale:
            scaling = self._columns.standard(centred=kind == "uniform" or settings.fit_intercept)
        activation = "identity" if kind == "identity" else settings.activation or "sigmoid"
        return Recipe(kind, activation, scaling=scaling)

    def _for_pixels(self, kind: str) -> Recipe:
        """Bytes go unscaled into integer weights. Other images get one scale for all pixels."""
        activation = self._settings.activation or "relu"
        rounded = self._columns.are_bytes and activation != "rbf"
        scaling = None if rounded else self._columns.common(one_offset=True)
        shape = self._settings.image_shape
        return Recipe(kind, activation, scaling=scaling, image_shape=shape, rounded=rounded)

    def _convolved(self, rng: np.random.Generator) -> Recipe:
        """Pooled features as the nodes themselves or, given rows enough, under random nodes."""
        assert self._settings.image_shape
        geometry, rounded = Geometry.of(self._settings.image_shape), self._columns.are_bytes
        scaling = None if rounded else self._columns.common(one_offset=True)
        recipe = Recipe("identity", "identity", scaling=scaling)
        n_images = max(1, 2**21 // self._sample.X.shape[1])
        pixels = self._inputs(recipe, self._sample.X[rng.permutation(len(self._sample))[:n_images]])
        n_filters = -(-self._n_nodes // geometry.n_windows)
        if self._large or self._settings.activation:
            n_filters = max(8, n_filters // NODES_PER_FEATURE)
            activation = self._settings.activation or "relu"
            recipe = replace(recipe, kind="gaussian", activation=activation)
        return replace(recipe, convolution=draw_filters(geometry, pixels, n_filters, rounded, rng))

    def _for_table(self, kind: str) -> Recipe:
        settings, columns = self._settings, self._columns
        plain = Recipe(kind, settings.activation or "relu", scaling=columns.common())
        candidates = [plain]
        if settings.scale:
            candidates.insert(0, replace(plain, scaling=columns.standard(unit_flags=True)))
        if not settings.supervised:
            return candidates[0]
        if settings.scale and (squashed := columns.squashed()):
            # A squashed column's spread is not known beforehand, so the emphasis evens it out.
            recipe = replace(plain, scaling=squashed)
            inputs = replace(self._sample, X=self._inputs(recipe, self._sample.X))
            even = np.where(squashed.squashed, Columns(inputs).standard().scale, 1)
            candidates.append(replace(recipe, emphasis=even))
        pixels = self._sample.X.shape[1] >= MANY_COLUMNS and columns.are_bytes
        activations = [settings.activation] if settings.activation else ["rbf", "relu"]
        return self._pilot.choose(candidates, activations, emphasise=settings.scale and not pixels)

    @cached_property
    def _pilot(self) -> Pilot:
        return Pilot(self._sample, self._task, self._n_nodes, self._settings.seed, self._n_threads)

    def _inputs(self, recipe: Recipe, X: Matrix) -> Array:
        return hidden_outputs(recipe.front(X.shape[1]), X, "float32", self._n_threads)
