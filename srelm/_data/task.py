"""What is to be learnt, and how a row's y becomes the numbers that a network is fitted to."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from srelm._model.acceptance import Acceptance
from srelm._model.heads import ClassHead, Head, LabelHead, QuantityHead
from srelm._typing import Array

NO_CLASS = -1  # the class of a decoy, whose targets are all -1


@dataclass(frozen=True)
class Augmentation:
    """Which distorted copies of each image are learnt beside it. `copies.py` makes them."""

    kind: str
    image_shape: tuple[int, int, int]
    n_copies: int
    has_decoys: bool
    are_bytes: bool
    seed: int


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """Training's side of a task. A model's `Head` is serving's side."""

    NAME: ClassVar[str]  # in a model file
    has_signs: ClassVar[bool] = True  # whether the targets are +1 and -1, so that margins exist
    has_classes: ClassVar[bool] = False  # whether each row is of exactly one class

    n_columns: int  # classes, labels or quantities
    classes: Array | None = None  # the user's name for each class or label
    flat: bool = False  # whether a regression's y is a vector
    class_weights: Array | None = None  # (n_classes,), or (n_labels, 2) for absent and present
    units: Array | None = None  # (n_columns,) divisors that make a regression's outputs comparable
    spread: float = 1.0  # the typical deviation of a coded target
    augmentation: Augmentation | None = None
    bounds: Array | None = None  # (2, n_columns) that a regression's y is clipped to, for outliers

    @property
    def examples_per_row(self) -> int:
        """A row and its copies, without decoys."""
        return 1 + self.augmentation.n_copies if self.augmentation else 1

    @property
    def has_decoys(self) -> bool:
        return bool(self.augmentation and self.augmentation.has_decoys)

    @property
    def outputs(self) -> slice:
        """The columns that the network computes. Of two classes, it needs only the second.

        Statistics keep both, so that a third class can join them later.
        """
        return slice(1 if self.has_classes and self.n_columns == 2 else 0, None)

    @property
    def n_outputs(self) -> int:
        return self.n_columns - self.outputs.start

    @property
    def has_many_classes(self) -> bool:
        """Whether the largest output wins, rather than each going by its sign."""
        return self.has_classes and self.n_columns > 2

    def indices(self, y: Array) -> Array:
        """The user's y as `Rows` hold it."""
        return y

    @abstractmethod
    def code(self, y: Array) -> Array:
        """The targets of these rows, of shape (n, n_columns)."""

    def targets(self, y: Array) -> Array:
        """The (n, n_outputs) values that the network should give."""
        return np.ascontiguousarray(self.code(y)[:, self.outputs])

    def score(self, outputs: Array, Y: Array, weights: Array) -> float | None:
        """The weighted share of rows that are wholly right."""
        return float(weights / weights.sum() @ self.are_right(outputs, Y))

    def are_right(self, outputs: Array, Y: Array) -> Array:
        if self.has_many_classes:
            return np.asarray(outputs.argmax(axis=1) == Y.argmax(axis=1))
        return np.asarray(((outputs > 0) == (Y > 0)).all(axis=1))

    def weigh(self, y: Array, weights: Array) -> Array:
        """Each row's own weight times that of its class."""
        return weights

    def balanced(self, y: Array, weights: Array) -> Self:
        """With class weights under which every class that occurs has the same total."""
        return self

    def merge(self, other: "Task") -> Self:
        """The task of both together. It is this very one unless classes were added."""
        if type(other) is not type(self) or other._form != self._form:
            raise ValueError(f"y has changed from {self._form} to {other._form}.")
        return self

    @abstractmethod
    def head(self, sharpness: Array, acceptance: Acceptance | None) -> Head:
        """What gives a fitted network's outputs their meaning."""

    @property
    def _form(self) -> str:
        return f"{self.n_columns} columns"


class ClassTask(Task):
    """One class for each row, which `Rows.y` holds as an index."""

    NAME, has_classes = ClassHead.TASK, True
    classes: Array

    def indices(self, y: Array) -> Array:
        return np.searchsorted(self.classes, y)

    def code(self, y: Array) -> Array:
        return np.where(y[:, None] == np.arange(self.n_columns), 1.0, -1.0)

    def weigh(self, y: Array, weights: Array) -> Array:
        if self.class_weights is None:
            return weights
        return weights * np.append(self.class_weights, 1)[y]  # The last is for `NO_CLASS`.

    def balanced(self, y: Array, weights: Array) -> Self:
        totals = np.bincount(y, weights, self.n_columns)
        return replace(self, class_weights=_balancing(totals, weights.sum()))

    def merge(self, other: Task) -> Self:
        super().merge(other)
        ours, theirs = self.classes, np.asarray(other.classes)
        if isinstance(ours[0], str) != isinstance(theirs[0], str):
            raise ValueError(
                f"y mixes text and numbers: labels such as {theirs.tolist()[0]!r} follow "
                f"{ours.tolist()[0]!r}."
            )
        classes = np.union1d(ours, theirs)
        return self if len(classes) == len(ours) else type(self)(len(classes), classes)

    def head(self, sharpness: Array, acceptance: Acceptance | None) -> Head:
        # A stream may have seen only one class, which then stands on both sides of its one output.
        classes = self.classes.repeat(2) if self.n_columns == 1 else self.classes
        return ClassHead(sharpness, acceptance, classes=classes)

    @property
    def _form(self) -> str:
        return "one label a row"


class LabelTask(Task):
    """Any number of labels for each row, as a column of 0 and 1 for each."""

    NAME = LabelHead.TASK

    def code(self, y: Array) -> Array:
        return np.where(y, 1.0, -1.0)

    def weigh(self, y: Array, weights: Array) -> Array:
        if self.class_weights is None:
            return weights
        return weights * self.class_weights[np.arange(self.n_columns), y.astype(int)].mean(axis=1)

    def balanced(self, y: Array, weights: Array) -> Self:
        totals = np.column_stack([weights @ (y == 0), weights @ (y != 0)])
        return replace(self, class_weights=_balancing(totals, weights.sum()))

    def head(self, sharpness: Array, acceptance: Acceptance | None) -> Head:
        return LabelHead(sharpness, acceptance)


class QuantityTask(Task):
    """Regression on one output or several."""

    NAME, has_signs = QuantityHead.TASK, False

    def code(self, y: Array) -> Array:
        y = y if self.bounds is None else y.clip(*self.bounds)
        return y if self.units is None else y / self.units

    def score(self, outputs: Array, Y: Array, weights: Array) -> float | None:
        """R^2, or None if the targets do not vary."""
        shares = weights / weights.sum()
        residual, total = (
            np.sum(shares @ np.square((Y - guess) / self.spread)) for guess in (outputs, shares @ Y)
        )
        return float(1 - residual / total) if np.ptp(Y, axis=0).any() and total else None

    def head(self, sharpness: Array, acceptance: Acceptance | None) -> Head:
        return QuantityHead(self.flat)


TASKS: dict[str, type[Task]] = {task.NAME: task for task in (ClassTask, LabelTask, QuantityTask)}


def _balancing(totals: Array, whole: float) -> Array:
    occurs = totals > 0
    share = whole / occurs.sum(axis=-1, keepdims=True)
    return np.divide(share, totals, out=np.ones_like(totals), where=occurs)


def merge_tasks(tasks: Iterable[Task]) -> Task:
    return reduce(lambda whole, part: whole.merge(part), tasks)
