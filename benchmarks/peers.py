"""Other libraries' classifiers for images of bytes, behind one interface.

Each takes float pixels in 0..1, from `pixels`, and has `fit(X, y)` and `predict(X)`.
"""

import pickle
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from srelm._typing import Array
from srelm.io import load_dataset

CACHE = Path(__file__).parents[1] / "build" / "peers"


def pixels(X: Array, dtype: str = "float32") -> Array:
    return X.astype(dtype) / np.dtype(dtype).type(255)


class Hpelm:
    def __init__(self, n_nodes: int = 4000, precision: str = "single") -> None:
        self.n_nodes, self.precision = n_nodes, precision

    def fit(self, X: Array, y: Array) -> Self:
        import hpelm

        np.random.seed(0)  # noqa: NPY002 (hpelm draws from the global generator)
        targets = np.eye(y.max() + 1, dtype=X.dtype)[y]
        self.elm = hpelm.ELM(
            X.shape[1], targets.shape[1], precision=self.precision, norm=1.0, batch=4000
        )
        self.elm.add_neurons(self.n_nodes, "tanh")
        self.elm.train(X, targets, "c")
        return self

    def predict(self, X: Array) -> Array:
        return self.elm.predict(X).argmax(axis=1)


class ScikitElm:
    def __init__(self, n_nodes: int = 4000) -> None:
        self.n_nodes = n_nodes

    def fit(self, X: Array, y: Array) -> Self:
        import skelm

        self.elm = skelm.ELMRegressor(
            1.0, 4000, n_neurons=self.n_nodes, ufunc="relu", random_state=0
        )
        with warnings.catch_warnings(action="ignore"):
            self.elm.fit(X, np.eye(y.max() + 1)[y])
        return self

    def predict(self, X: Array) -> Array:
        return self.elm.predict(X).argmax(axis=1)


PEERS: dict[str, Callable[[], Any]] = {
    "MLP": lambda: MLPClassifier((256,), early_stopping=True, random_state=0),
    "SVC": lambda: SVC(C=10, cache_size=2000),
    "Nystroem + ridge": lambda: make_pipeline(
        Nystroem(gamma=0.02, n_components=4000, random_state=0), RidgeClassifier(alpha=0.01)
    ),
    "hpelm": Hpelm,
    "scikit-elm": ScikitElm,
}


def fitted_on_mnist(name: str) -> Any:
    """A fitted peer, perhaps from an earlier run."""
    if (CACHE / name).exists():
        return pickle.loads((CACHE / name).read_bytes())
    train = load_dataset("mnist")
    model = PEERS[name]().fit(pixels(train.X), train.y)
    if name == "SVC":  # The others are quick to fit again.
        CACHE.mkdir(parents=True, exist_ok=True)
        (CACHE / name).write_bytes(pickle.dumps(model))
    return model
