"""Nodes that were drawn earlier: a fitted `HiddenLayer` as an estimator's `hidden`."""

import numpy as np

from srelm._network import Layer
from srelm._nodes.context import Context, NodeSettings
from srelm._nodes.family import Draw, Family, Recipe


class Given(Family):
    name = "given"

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def check(self, settings: NodeSettings, n_features: int) -> None:
        if self._layer.n_features != n_features:
            raise ValueError(
                f"The layer given as hidden takes {self._layer.n_features} features, "
                f"but X has {n_features}."
            )
        if settings.activation not in (None, self._layer.activation):
            raise ValueError("This hidden layer takes no activation: leave it 'auto'.")

    def fixed_size(self, n_features: int) -> int:
        return self._layer.n_nodes

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        return Recipe(self, self._layer.activation)

    def draw(self, draw: Draw) -> Layer:
        return self._layer
