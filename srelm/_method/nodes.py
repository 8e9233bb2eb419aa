"""Draw hidden nodes. Apart from the paper's, they are placed and scaled by a sample of rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter

from srelm._linalg import multiply
from srelm._model.network import MAX_INTEGER_WEIGHT, Array, Convolution, Layer, Scaling
from srelm._statistics.accumulate import hidden_outputs
from srelm._statistics.rows import Rows

N_PROBE_ROWS = 512  # rows on which a node's spread is measured


@dataclass(frozen=True, eq=False)
class Recipe:
    kind: str  # "uniform", "gaussian", "pairs", "local" or "identity"
    activation: str
    width: float = 1.0  # of a node's response, in standard deviations of the data
    scaling: Scaling | None = None
    convolution: Convolution | None = None
    emphasis: Array | None = None  # (n_inputs,) how much each input counts
    image_shape: tuple[int, int, int] | None = None  # of the inputs, for "local"
    rounded: bool = False  # whether the weights become small integers
    noise_ratio: float = 0.03  # a guess at alpha, over the mean squared length of a row of H

    def front(self, n_features: int) -> Layer:
        """The layer whose outputs are the nodes' inputs: scaled columns, or pooled features."""
        n = int(np.prod(self.convolution.output_shape)) if self.convolution else n_features
        return Layer(
            n_features,
            "identity",
            gain=np.ones(n),
            bias=np.zeros(n),
            columns=np.arange(n, dtype=np.int64),
            scaling=self.scaling,
            convolution=self.convolution,
        )


def draw_layer(
    recipe: Recipe, sample: Rows, n_nodes: int, rng: np.random.Generator, n_threads: int
) -> Layer:
    front = recipe.front(sample.X.shape[1])
    if recipe.kind == "identity":
        return front.take(np.sort(rng.permutation(front.n_nodes)[:n_nodes]))
    draw = _Draw(recipe, front, sample, n_nodes, rng, n_threads)
    arrays = draw.radial() if recipe.activation == "rbf" else draw.additive()
    return replace(front, activation=recipe.activation, columns=None, **arrays)  # type: ignore[arg-type]


def round_weights(weights: Array) -> Array:
    """Each row as integers that span the range in which every CPU multiplies bytes exactly."""
    largest = np.abs(weights).max(axis=1, keepdims=True)
    factors = MAX_INTEGER_WEIGHT / np.where(largest > 0, largest, 1)
    return np.rint(weights * factors).astype(np.int8)


@dataclass(frozen=True, eq=False)
class _Draw:
    recipe: Recipe
    front: Layer
    sample: Rows
    n_nodes: int
    rng: np.random.Generator
    n_threads: int

    def additive(self) -> dict[str, Array]:
        """Nodes g(w . u + b), whose boundaries pass through the data."""
        if self.recipe.kind == "uniform":
            weights, bias = self._uniform(), self.rng.random(self.n_nodes)
            return {"weights": weights, "gain": np.ones(self.n_nodes), "bias": bias}
        directions, anchors = self._directions()
        weights = round_weights(directions) if self.recipe.rounded else directions
        directions = weights.astype(np.float32, copy=False)
        projections = multiply(self._probe(), directions, self.n_threads, transpose_b=True)
        spread = projections.std(axis=0, dtype=float)
        # A node that hardly varies in the sample is not blown up to match the rest.
        gain = 1 / (self.recipe.width * np.maximum(spread, np.median(spread) / 4 or 1))
        bias = -gain * np.einsum("ij,ij->i", directions, anchors, dtype=float)
        if self.recipe.activation == "cosine":
            bias += self.rng.uniform(-np.pi, np.pi, self.n_nodes)
        return {"weights": weights, "gain": gain, "bias": bias}

    def radial(self) -> dict[str, Array]:
        """Nodes exp(-gamma ||u - c||^2), in distances stretched by the emphasis."""
        stretch = np.square(self._emphasis(), dtype=float)
        if self.recipe.kind == "uniform":
            centres, gamma = self._uniform(), 1 / len(stretch)
        else:
            probe = self._probe()
            variances = probe.var(axis=0, dtype=float)
            gamma = 1 / (self.recipe.width**2 * (2 * stretch @ variances or 1))
            centres = self._centres(probe.mean(axis=0), np.sqrt(variances))
        weights = centres * stretch.astype(np.float32)
        return {
            "weights": weights,
            "gain": np.full(self.n_nodes, 2 * gamma),
            "bias": -gamma * np.einsum("ij,ij->i", weights, centres, dtype=float),
            "metric": gamma * stretch,
        }

    def _directions(self) -> tuple[Array, Array]:
        """A weight vector for each node, and a point on its boundary."""
        emphasis = self._emphasis()
        if self.recipe.kind == "gaussian":
            return self._gaussian() * emphasis, self._inputs(self._rows())
        first, second = self._pairs()
        differences, midpoints = (second - first) * emphasis**2, (first + second) / 2
        if self.recipe.kind == "local":
            return self._localised(differences, midpoints)
        return differences, midpoints

    def _localised(self, directions: Array, anchors: Array) -> tuple[Array, Array]:
        """Cut pairs' directions down to a window each, and vary them."""
        windows = self._windows()
        directions *= windows
        # Blurred noise widens the choice, and stands in wherever the two images agree.
        noisy = ~directions.any(axis=1) | (self.rng.random(self.n_nodes) < 0.5)
        noise = self._gaussian()[noisy].reshape(-1, *self._image_shape)
        blur = min(self._image_shape[:2]) / 20
        noise = gaussian_filter(noise, (0, blur, blur, 0))
        directions[noisy] = noise.reshape(-1, windows.shape[1]) * windows[noisy]
        # Most nodes see contrast alone: their weights sum to zero, and a flat image is their zero.
        contrast = self.rng.random(self.n_nodes) < 0.8
        means = directions.sum(axis=1) / windows.sum(axis=1, dtype=np.float32)
        directions -= windows * (means * contrast)[:, None]
        anchors[contrast] = 0
        return directions, anchors

    def _centres(self, mean: Array, deviation: Array) -> Array:
        if self.recipe.kind == "pairs":
            first, second = self._pairs()
            return (first + second) / 2
        centres = self._inputs(self._rows())
        if self.recipe.kind == "local":
            return np.where(self._windows(), centres, mean)
        repeats = centres[len(self.sample) :]
        repeats += self.rng.standard_normal(repeats.shape, np.float32) * deviation / 3
        return centres

    def _windows(self) -> Array:
        """A mask of a rectangle for each node, centred where the images vary."""
        height, width, channels = self._image_shape
        variation = self._probe().std(axis=0, dtype=float).reshape(-1, channels).sum(axis=1) + 1e-30
        middles = self.rng.choice(len(variation), self.n_nodes, p=variation / variation.sum())
        inside = []
        for side, middle in zip((height, width), np.divmod(middles, width), strict=True):
            shortest = min(side, max(2, side // 6))
            length = self.rng.integers(shortest, max(shortest, side // 2) + 1, self.n_nodes)
            start = np.clip(middle - length // 2, 0, side - length)
            offsets = np.arange(side) - start[:, None]
            inside.append((offsets >= 0) & (offsets < length[:, None]))
        masks = inside[0][:, :, None] & inside[1][:, None, :]
        return masks.reshape(self.n_nodes, -1).repeat(channels, axis=1)

    def _pairs(self) -> tuple[Array, Array]:
        """Two rows for each node, whose targets differ if a few tries can find such."""
        y, first = self.sample.y.reshape(len(self.sample), -1), self._rows()
        second = first.copy()
        for _ in range(64):
            alike = np.flatnonzero((y[first] == y[second]).all(axis=1))
            second[alike] = self.rng.integers(len(y), size=len(alike))
        return self._inputs(first), self._inputs(second)

    def _rows(self) -> Array:
        """A row for each node; none comes twice before all have come once."""
        return np.resize(self.rng.permutation(len(self.sample)), self.n_nodes)

    @property
    def _image_shape(self) -> tuple[int, int, int]:
        assert self.recipe.image_shape
        return self.recipe.image_shape

    def _probe(self) -> Array:
        return self._inputs(self.rng.permutation(len(self.sample))[:N_PROBE_ROWS])

    def _inputs(self, rows: Array) -> Array:
        return hidden_outputs(self.front, self.sample.X[rows], "float32", self.n_threads)

    def _emphasis(self) -> Array:
        emphasis = self.recipe.emphasis
        return (np.ones(self.front.n_nodes) if emphasis is None else emphasis).astype(np.float32)

    def _gaussian(self) -> Array:
        return self.rng.standard_normal((self.n_nodes, self.front.n_nodes), np.float32)

    def _uniform(self) -> Array:
        return 2 * self.rng.random((self.n_nodes, self.front.n_nodes), np.float32) - 1
