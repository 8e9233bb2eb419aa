"""The hidden nodes: how much each matters, and what it looks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from srelm._network import (
    AffineNodes,
    BoxNodes,
    ColumnNodes,
    Convolution,
    Layer,
    RadialNodes,
    Scaling,
)
from srelm._typing import Array
from srelm.plots._display import BLUE, GREY, Display, check_count, model_of, shorten, tidy
from srelm.plots._gallery import N_IMAGES, draw_gallery, gallery_inches, image_shape_of

MAX_FEATURES = 30  # of a table, whose names must stay legible


@dataclass(eq=False)
class SensitivityDisplay(Display):
    """Each node's sensitivity (the paper's eq. 13) against its place in the ranking.

    Make one with `from_estimator`.

    Parameters
    ----------
    sensitivities : ndarray of shape (n_nodes,)
        In ranked order, best first.
    n_kept : int
        How many of the first nodes were kept.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    sensitivities: Array
    n_kept: int

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the `sensitivities_` of a fitted or loaded estimator, in `ax` if given."""
        model_of(estimator)
        if not hasattr(estimator, "sensitivities_"):
            raise ValueError(
                f"{type(estimator).__name__} does not rank its nodes, so it has no sensitivities. "
                f"S{type(estimator).__name__} does."
            )
        return cls(estimator.sensitivities_[estimator.node_order_], estimator.n_hidden_).plot(ax)

    def _draw(self, ax: Any) -> None:
        places = np.arange(1, len(self.sensitivities) + 1)
        area = np.clip(8000 / len(places), 3, 20)
        kept = places <= self.n_kept
        for name, nodes, colour in ("Kept", kept, BLUE), ("Pruned", ~kept, GREY):
            if nodes.any():
                label = f"{name}: {nodes.sum():,}"
                ax.scatter(
                    places[nodes], self.sensitivities[nodes], area, colour, lw=0, label=label
                )
        ax.set(title="Sensitivity of each node", xlabel="Place in the model's order of nodes")
        ax.set(ylabel=r"mean $|h_j| \cdot \Vert\beta_j\Vert$", ylim=(0, None))
        ax.locator_params(axis="x", integer=True)
        ax.legend(loc="upper right", markerscale=(30 / area) ** 0.5)
        tidy(ax)


@dataclass(eq=False)
class WeightsDisplay(Display):
    """The input weights of the first nodes, each on a scale of its own.

    Make one with `from_estimator`.

    Parameters
    ----------
    weights : ndarray of shape (n, n_features) or (n, height, width[, channels])
        Rows are drawn as one heat map, and images one by one.
    feature_names : sequence of str, optional
        The names of the rows' columns.
    title : str

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    weights: Array
    feature_names: Sequence[str] | None = None
    title: str = "Weights of the first nodes"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        n_nodes: int = N_IMAGES,
        image_shape: Sequence[int] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw the best nodes of a fitted or loaded estimator, or a convolution's filters.

        Parameters
        ----------
        estimator : estimator
            With any hidden layer but "identity", which has no weights.
        n_nodes : int, default=24
            The most nodes or filters to draw.
        image_shape : tuple of int, optional
            The shape of the rows as images, if the estimator was not told of it.
        ax : matplotlib.axes.Axes, optional
        """
        check_count("n_nodes", n_nodes)
        model, shape = model_of(estimator), image_shape_of(estimator, image_shape)
        layer = model.network.without_early_exits().layer
        if layer.signal_shape:
            raise ValueError("The filters of a signal all have like weights. See TimeScaleDisplay.")
        for stage in layer.stages:
            if isinstance(stage, Convolution):
                filters = stage.filters[_filter_order(layer, len(stage.filters))[:n_nodes]]
                return cls(filters, title="The first filters of the convolution").plot(ax)
        if layer.is_linear:
            raise ValueError(
                "The nodes of hidden='identity' are the input's columns, and have no weights. "
                "Plot their sensitivities instead."
            )
        first_nodes = np.arange(min(n_nodes, layer.n_nodes))
        weights = np.array([_input_weights(layer.take(node)) for node in first_nodes[:, None]])
        if shape:
            return cls(weights.reshape(-1, *shape)).plot(ax)
        return cls(weights, model.input_names).plot(ax)

    def _inches(self) -> tuple[float, float]:
        if self.weights.ndim > 2:
            return gallery_inches(len(self.weights), n_lines=1)
        return 8.0, max(3.0, 1.2 + 0.2 * min(self.weights.shape[1], MAX_FEATURES))

    def _draw(self, ax: Any) -> None:
        rows = self.weights.reshape(len(self.weights), -1).astype(float)
        peaks = np.abs(rows).max(axis=1, keepdims=True)
        rows /= np.where(peaks > 0, peaks, 1)
        if self.weights.ndim == 2:
            self._draw_heat_map(ax, rows)
            return
        captions = [str(place) for place in range(1, len(rows) + 1)]
        draw_gallery(ax, (0.5 + rows / 2).reshape(self.weights.shape), captions, "RdBu_r")
        in_colour = self.weights.shape[3:] == (3,)
        ax.set_title(f"{self.title} ({'grey is zero' if in_colour else 'red +, blue -'})")

    def _draw_heat_map(self, ax: Any, rows: Array) -> None:
        n_nodes, n_features = rows.shape
        shown = np.sort(np.argsort(-np.square(rows).sum(axis=0), kind="stable")[:MAX_FEATURES])
        names = [f"x{i}" if self.feature_names is None else self.feature_names[i] for i in shown]
        extent = 0.5, n_nodes + 0.5, len(shown) - 0.5, -0.5
        image = ax.imshow(rows[:, shown].T, "RdBu_r", vmin=-1, vmax=1, aspect="auto", extent=extent)
        ax.figure.colorbar(image, ax=ax, label="Weight, relative to the node's largest")
        ax.set_yticks(range(len(shown)), map(shorten, names), fontsize=8.5)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set(title=self.title, xlabel="Node")
        if len(shown) < n_features:
            ax.set_ylabel(f"The {len(shown)} heaviest of {n_features:,} features")


def _filter_order(layer: Layer, n_filters: int) -> Array:
    """Filters in the order of their best nodes. A layer on top of them mixes all alike."""
    nodes = layer.blocks[-1].nodes
    if len(layer.blocks) > 1 or not isinstance(nodes, ColumnNodes):
        return np.arange(n_filters)
    return np.array(list(dict.fromkeys(nodes.columns % n_filters)))


def _input_weights(one_node: Layer) -> Array:
    """A weight for each feature, among them those that pruning has dropped."""
    (block,) = one_node.blocks
    nodes = block.nodes.affine if isinstance(block.nodes, RadialNodes) else block.nodes
    read = next(
        (stage.columns for stage in block.stages if isinstance(stage, Scaling)), slice(None)
    )
    weights = np.zeros(one_node.n_features)
    if isinstance(nodes, AffineNodes):
        weights[read] = nodes.weights[0] * nodes.gain[0]
    elif isinstance(nodes, BoxNodes):  # +1 where it lies above a cut, and -1 where below
        weights[np.arange(len(weights))[read][nodes.columns[0]]] = np.where(nodes.above[0], 1, -1)
    else:
        weights[read] = nodes.reads
    return weights
