"""What is to be learnt: how a row's label becomes numbers to fit."""

from dataclasses import dataclass

import numpy as np

from srelm._typing import Array

NO_CLASS = -1  # the class of a decoy, whose targets are all -1


@dataclass(frozen=True)
class Augmentation:
    """Which copies of each image are learnt beside it. `copies.py` makes them."""

    kind: str
    image_shape: tuple[int, int, int]
    n_copies: int
    has_decoys: bool
    are_bytes: bool
    seed: int


@dataclass(frozen=True, eq=False)
class Task:
    kind: str  # "classification", "multilabel" or "regression"
    n_columns: int  # classes, labels or regression outputs
    class_weights: Array | None = None  # (n_classes,), or (n_labels, 2) for absent and present
    units: Array | None = None  # (n_columns,) divisors that make regression outputs comparable
    spread: float = 1.0  # the typical deviation of a coded target
    augmentation: Augmentation | None = None

    @property
    def examples_per_row(self) -> int:
        """A row and its copies, without decoys."""
        return 1 + self.augmentation.n_copies if self.augmentation else 1

    @property
    def has_decoys(self) -> bool:
        return bool(self.augmentation and self.augmentation.has_decoys)

    @property
    def outputs(self) -> slice:
        """The columns that the network computes: of two classes, the second says it all.

        Statistics keep both, so that a third class can join them later.
        """
        two_classes = self.kind == "classification" and self.n_columns == 2
        return slice(1 if two_classes else 0, None)

    @property
    def n_outputs(self) -> int:
        return self.n_columns - self.outputs.start

    @property
    def has_many_classes(self) -> bool:
        """Whether the largest output wins, rather than each going by its sign."""
        return self.kind == "classification" and self.n_columns > 2

    def code(self, y: Array) -> Array:
        """The (n, n_columns) targets: +1 and -1 for classes and labels."""
        if self.kind == "regression":
            return y if self.units is None else y / self.units
        present = y if self.kind == "multilabel" else y[:, None] == np.arange(self.n_columns)
        return np.where(present, 1.0, -1.0)

    def targets(self, y: Array) -> Array:
        """The (n, n_outputs) values that the network should give."""
        return np.ascontiguousarray(self.code(y)[:, self.outputs])

    def score(self, outputs: Array, Y: Array, weights: Array) -> float | None:
        """The weighted share of rows that are wholly right, or R^2 if the targets vary."""
        shares = weights / weights.sum()
        if self.kind == "regression":
            residual, total = (
                np.sum(shares @ np.square((Y - guess) / self.spread))
                for guess in (outputs, shares @ Y)
            )
            return float(1 - residual / total) if np.ptp(Y, axis=0).any() and total else None
        return float(shares @ self.are_right(outputs, Y))

    def are_right(self, outputs: Array, Y: Array) -> Array:
        if self.has_many_classes:
            return np.asarray(outputs.argmax(axis=1) == Y.argmax(axis=1))
        return np.asarray(((outputs > 0) == (Y > 0)).all(axis=1))

    def weigh(self, y: Array, weights: Array) -> Array:
        """Each row's weight times that of its class, or the mean of its labels'."""
        if self.class_weights is None:
            return weights
        if self.kind == "classification":
            return weights * np.append(self.class_weights, 1)[y]  # The last is for `NO_CLASS`.
        return weights * self.class_weights[np.arange(self.n_columns), y.astype(int)].mean(axis=1)

    def balanced_weights(self, y: Array, weights: Array) -> Array:
        """Class weights under which every class that occurs has the same total."""
        if self.kind == "classification":
            totals = np.bincount(y, weights, self.n_columns)
        else:
            totals = np.column_stack([weights @ (y == 0), weights @ (y != 0)])
        occurs = totals > 0
        share = weights.sum() / occurs.sum(axis=-1, keepdims=True)
        return np.divide(share, totals, out=np.ones_like(totals), where=occurs)
