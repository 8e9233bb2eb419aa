"""What the paper did and found, as data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from srelm._typing import Array
from srelm.io import Dataset


class Settings(NamedTuple):
    """A method's two parameters."""

    exponent: int  # of two: in C for the SVM, and otherwise in lambda
    width: int  # the exponent of two in gamma for the SVM, and otherwise the number of nodes


class Published(NamedTuple):
    """A method's entries in tables 1 and 2. Times are in seconds, in MATLAB on a 2.2 GHz T6600."""

    settings: Settings
    search_time: float
    accuracy: float
    fit_time: float
    test_time: float


PUBLISHED = {
    "SVM": Published(Settings(-2, -5), 4636, 0.8970, 11.34, 5.62),
    "RELM": Published(Settings(-2, 2400), 1853, 0.9000, 3.23, 0.94),
    "SRELM": Published(Settings(-7, 2800), 1872, 0.9102, 3.94, 1.16),
}


class Sample(NamedTuple):
    """One draw of rows, with pixels from 0 to 1, and the seed of the nodes that go with it."""

    X: Array
    y: Array
    X_val: Array
    y_val: Array
    X_test: Array
    y_test: Array
    seed: int


@dataclass(frozen=True)
class Protocol:
    n_train: int = 1000
    n_val: int = 500
    n_test: int = 1000
    exponents: range = range(-24, 26)  # of lambda, C and gamma
    sizes: range = range(100, 3001, 100)
    n_runs: int = 20

    def check(self, train: Dataset, test: Dataset) -> None:
        n_rows = self.n_train + self.n_val
        if len(train.X) < n_rows or len(test.X) < self.n_test:
            raise ValueError(
                f"The experiment needs {n_rows:,} training images and {self.n_test:,} test images, "
                f"but the data has {len(train.X):,} and {len(test.X):,}. Use MNIST."
            )
        shape = train.image_shape or ()
        if (
            len(shape) != 2
            or test.image_shape != shape
            or not train.X.dtype == test.X.dtype == "u1"
        ):
            raise ValueError(
                "The experiment needs grey images of bytes, all of one size. Use MNIST."
            )

    def draw(self, train: Dataset, test: Dataset, seed: int) -> Sample:
        """Training and validation rows from the training part, and test rows from the test part."""
        assert train.y is not None and test.y is not None
        rng = np.random.default_rng(seed)
        rows = rng.choice(len(train.X), self.n_train + self.n_val, replace=False)
        fitted, held_out = np.split(rows, [self.n_train])
        if not np.isin(train.y[held_out], train.y[fitted]).all():
            raise ValueError(
                f"Some class is too rare to be among {self.n_train:,} rows. Use MNIST."
            )
        tested = rng.choice(len(test.X), self.n_test, replace=False)
        return Sample(
            X=train.X[fitted] / 255,
            y=train.y[fitted],
            X_val=train.X[held_out] / 255,
            y_val=train.y[held_out],
            X_test=test.X[tested] / 255,
            y_test=test.y[tested],
            seed=seed,
        )


FULL = Protocol()
QUICK = Protocol(exponents=range(-20, 26, 5), sizes=range(600, 3001, 600), n_runs=3)
