"""What a network's outputs mean. There is a head for each task: classes, labels and quantities."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from srelm._core.probabilities import Link
from srelm._model.acceptance import Acceptance
from srelm._network.parts import check_array
from srelm._typing import Array, Record

Finish = Callable[[Array], Array]  # from a matrix of outputs to a result for each row

RECORD_KEYS = "task", "classes", "sharpness", "flat", "acceptance"
_SIGNS = np.array([-1.0, 1.0])  # Two classes with one output y score (-y, y).


class Head(ABC):
    TASK: ClassVar[str]  # its name in a model file

    @abstractmethod
    def check(self, n_outputs: int, n_exits: int) -> None:
        """Refuse a network that does not suit it."""

    @abstractmethod
    def decision(self) -> Finish:
        """The function behind `predict`."""

    def scores(self) -> Finish:
        """The function behind `decision_function`."""
        return lambda outputs: outputs

    def link(self) -> Finish | None:
        """The function behind `predict_proba`, if there are probabilities."""
        return None

    def to_record(self) -> Record:
        """Its share of the model's fields."""
        return dict.fromkeys(RECORD_KEYS) | {"task": self.TASK, "flat": False}


@dataclass(frozen=True, eq=False)
class QuantityHead(Head):
    """The outputs are the prediction."""

    TASK = "regression"

    flat: bool = False  # whether the one output comes as a vector, as its target did

    def check(self, n_outputs: int, n_exits: int) -> None:
        _require_one_exit(n_exits)
        if type(self.flat) is not bool or (self.flat and n_outputs != 1):
            raise ValueError("flat must be true or false, and needs exactly one output")

    def decision(self) -> Finish:
        return self.scores()

    def scores(self) -> Finish:
        return _only_output if self.flat else super().scores()

    def to_record(self) -> Record:
        return super().to_record() | {"flat": self.flat}


@dataclass(frozen=True, eq=False)
class CalibratedHead(Head):
    """A head with probabilities, which can decline the rows that it is unsure of."""

    sharpness: Array  # (n_outputs,) float64: positive factors that turn outputs into logits
    acceptance: Acceptance | None = None  # None unless held-out rows have shown its thresholds

    def check(self, n_outputs: int, n_exits: int) -> None:
        check_array("sharpness", self.sharpness, (n_outputs,), "float64")
        if self.sharpness.min() <= 0:
            raise ValueError("A classifier needs a positive sharpness for each output.")

    def to_record(self) -> Record:
        acceptance = self.acceptance and self.acceptance.to_record()
        return super().to_record() | {"sharpness": self.sharpness, "acceptance": acceptance}


class LabelHead(CalibratedHead):
    """Each positive output is a label that the row has."""

    TASK = "multilabel"

    def check(self, n_outputs: int, n_exits: int) -> None:
        _require_one_exit(n_exits)
        super().check(n_outputs, n_exits)

    def decision(self) -> Finish:
        return lambda outputs: (outputs > 0).astype(int)

    def link(self) -> Finish:
        return Link(self.sharpness.copy()).sigmoid


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassHead(CalibratedHead):
    """The largest output wins, the first on a tie. One output is two classes, by its sign."""

    TASK = "classification"

    classes: Array

    @property
    def is_binary(self) -> bool:
        return len(self.sharpness) == 1

    def check(self, n_outputs: int, n_exits: int) -> None:
        if np.shape(self.classes) != (max(2, n_outputs),):
            raise ValueError(f"The classes do not match the network's {n_outputs} outputs.")
        super().check(n_outputs, n_exits)

    def decision(self) -> Finish:
        take = self.classes.take
        if self.is_binary:
            return lambda outputs: take(outputs[:, 0] > 0)
        return lambda outputs: take(outputs.argmax(1))

    def scores(self) -> Finish:
        return _only_output if self.is_binary else super().scores()

    def link(self) -> Finish:
        if not self.is_binary:
            return Link(self.sharpness.copy()).softmax
        sigmoid = Link(self.sharpness.repeat(2)).sigmoid
        return lambda outputs: sigmoid(outputs * _SIGNS)

    def to_record(self) -> Record:
        return super().to_record() | {"classes": self.classes}


def head_from_record(record: Record) -> Head:
    """From a model's record, of which only RECORD_KEYS are read."""
    task, classes, sharpness, flat, acceptance = (record[key] for key in RECORD_KEYS)
    acceptance = None if acceptance is None else Acceptance.from_record(acceptance)
    if task == QuantityHead.TASK:
        return QuantityHead(flat)
    if task == LabelHead.TASK:
        return LabelHead(sharpness, acceptance)
    if task == ClassHead.TASK:
        return ClassHead(sharpness, acceptance, classes=classes)
    raise ValueError(f"it has the unknown task {task!r}")


def _only_output(outputs: Array) -> Array:
    return outputs[:, 0]


def _require_one_exit(n_exits: int) -> None:
    if n_exits > 1:
        raise ValueError("Only a classification can have early exits.")
