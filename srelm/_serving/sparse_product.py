"""Serve a wide linear model from its rows' non-zero values alone."""

from typing import Any

import numpy as np
from scipy import sparse

from srelm._network import ColumnNodes, Network
from srelm._serving.rows import to_matrix
from srelm._typing import Array


class SparseProduct:
    """Dense rows go the same way, so that a row's result does not depend on its form."""

    def __init__(self, network: Network) -> None:
        (block,), (readout,) = network.layer.blocks, network.exits
        assert isinstance(block.nodes, ColumnNodes)
        nodes, coef = block.nodes.take(network.layer.places), readout.coef
        self._weights = np.zeros((nodes.n_inputs, len(coef)))
        np.add.at(self._weights, nodes.columns, (coef * nodes.gain).T)
        self._intercept = readout.intercept + coef @ nodes.bias

    def __call__(self, X: Any) -> Array:
        """A row that is not finite, or overflows, has outputs that are not."""
        X = sparse.csr_array(to_matrix(X)) if isinstance(X, np.ndarray) else X
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        outputs = np.asarray(X @ self._weights, float)
        outputs += self._intercept
        return outputs
