"""What a network's outputs mean. There is a head for each task: classes, labels and quantities.

A head turns outputs into predictions and probabilities, decides which rows to accept, and adds
the same steps to an export. Code elsewhere asks the head, and never compares the task's name.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from srelm._core.probabilities import Judge, Link
from srelm._model.acceptance import Acceptance, threshold_for
from srelm._model.labels import compact_labels, portable_labels
from srelm._network.codegen.c_source import CSource
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import c_type
from srelm._network.parts import check_array
from srelm._typing import Array, Record

Finish = Callable[[Array], Array]  # from a matrix of outputs to a result for each row
RowFinder = Callable[[Array], list[int]]  # from a matrix of rows to the places of some
# Runs the network on some rows, and finishes their outputs: with the rows too, if the flag is set.
Run = Callable[[Callable[..., Array], Any, bool], Array]

RECORD_KEYS = "task", "classes", "sharpness", "flat", "acceptance"
_SIGNS = np.array([-1.0, 1.0])  # Two classes with one output y score (-y, y).


class Classification(NamedTuple):
    """What `classify` returns: three arrays with an entry for each row."""

    labels: Array
    confidence: Array
    accepted: Array


class Head(ABC):
    TASK: ClassVar[str]  # its name in a model file
    SCORE: ClassVar[str]  # the format of its held-out score
    OUTPUT: ClassVar[str]  # what a user would call an output
    needs_float64: ClassVar[bool] = False  # whether float32 is too coarse for the outputs

    classes: Array | None = None  # None unless each row gets exactly one of them
    acceptance: Acceptance | None = None  # None unless held-out rows have shown its thresholds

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

    @abstractmethod
    def judge(self, max_error: float | None, gate: RowFinder | None) -> tuple[Judge, bool]:
        """What gives rows their confidence, and whether it can accept any at this rate."""

    def classify(self, run: Run, judge: Judge, rows: Any) -> Classification:
        decide = self.decision()

        def finish(outputs: Array, piece: Array) -> Array:
            verdicts = judge(outputs, piece)
            return np.column_stack([decide(outputs), verdicts["confidence"], verdicts["accepted"]])

        table = run(finish, rows, True)
        return Classification(table[:, :-2].astype(int), table[:, -2].copy(), table[:, -1] > 0)

    def compacted(self) -> Self:
        """The same head, with predictions that take little memory however long a label is."""
        return self

    def to_record(self) -> Record:
        """Its share of the model's fields."""
        return dict.fromkeys(RECORD_KEYS) | {"task": self.TASK, "flat": False}

    @abstractmethod
    def to_c(self, source: CSource) -> None:
        """Define the functions that turn outputs into labels, probabilities and acceptance."""

    @abstractmethod
    def to_onnx(self, graph: Graph, y: str, n_outputs: int) -> None:
        """Declare the graph's outputs, given the network's."""


@dataclass(frozen=True, eq=False)
class QuantityHead(Head):
    """The outputs are the prediction."""

    TASK, SCORE, OUTPUT = "regression", "R2 {:.3f}", "prediction"
    needs_float64 = True  # Targets may have any units, and an offset far beyond their spread.

    flat: bool = False  # whether the one output comes as a vector, as its target did

    def check(self, n_outputs: int, n_exits: int) -> None:
        _require_one_exit(n_exits)
        if type(self.flat) is not bool or (self.flat and n_outputs != 1):
            raise ValueError("flat must be true or false, and needs exactly one output")

    def decision(self) -> Finish:
        return self.scores()

    def scores(self) -> Finish:
        return _only_output if self.flat else super().scores()

    def judge(self, max_error: float | None, gate: RowFinder | None) -> tuple[Judge, bool]:
        raise ValueError("A regression model has no classes to accept. Use predict.")

    def to_record(self) -> Record:
        return super().to_record() | {"flat": self.flat}

    def to_c(self, source: CSource) -> None:
        pass

    def to_onnx(self, graph: Graph, y: str, n_outputs: int) -> None:
        prediction, shape = (graph.reshape(y), ()) if self.flat else (y, (n_outputs,))
        graph.output("prediction", prediction, "float64", *shape)


@dataclass(frozen=True, eq=False)
class CalibratedHead(Head):
    """A head with probabilities, which can decline the rows that it is unsure of."""

    SCORE, OUTPUT = "accuracy {:.1%}", "score of each class"

    sharpness: Array  # (n_outputs,) float64: positive factors that turn outputs into logits
    acceptance: Acceptance | None = None

    @property
    def outputs_compete(self) -> bool:
        """Whether the outputs share one softmax. Otherwise each has its own sigmoid."""
        return False

    def check(self, n_outputs: int, n_exits: int) -> None:
        check_array("sharpness", self.sharpness, (n_outputs,), "float64")
        if self.sharpness.min() <= 0:
            raise ValueError("A classifier needs a positive sharpness for each output.")

    def judge(self, max_error: float | None, gate: RowFinder | None) -> tuple[Judge, bool]:
        threshold = threshold_for(self.acceptance, max_error)
        cutoffs = self.acceptance.cutoffs if self.acceptance else None
        bar = 1 if threshold is None else threshold  # No confidence passes 1.
        judge = Judge(self.sharpness.copy(), self.outputs_compete, cutoffs, bar, gate)
        return judge, threshold is not None

    def to_record(self) -> Record:
        acceptance = self.acceptance and self.acceptance.to_record()
        return super().to_record() | {"sharpness": self.sharpness, "acceptance": acceptance}

    def to_c(self, source: CSource) -> None:
        if acceptance := self.acceptance:
            source.define(
                "acceptance",
                n=len(acceptance.thresholds),
                thresholds=source.wide(acceptance.thresholds),
                error_rates=source.wide(acceptance.error_rates),
                least=f"{acceptance.least_error:g}",
            )
        else:
            source.define("no_acceptance")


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

    def to_c(self, source: CSource) -> None:
        source.define("multilabel", sharpness=source.wide(self.sharpness))
        super().to_c(source)

    def to_onnx(self, graph: Graph, y: str, n_outputs: int) -> None:
        logits = graph.op("Mul", y, graph.real(self.sharpness))
        positive = graph.cast(graph.op("Greater", y, graph.real(0)), "int64")
        graph.output("prediction", positive, "int64", n_outputs)
        graph.output("probabilities", graph.op("Sigmoid", logits), graph.precision, n_outputs)
        graph.output("scores", y, graph.precision, n_outputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassHead(CalibratedHead):
    """The largest output wins, the first on a tie. One output is two classes, by its sign."""

    TASK = "classification"

    classes: Array = field()  # `field` keeps the base's None from becoming a default.

    @property
    def outputs_compete(self) -> bool:
        return len(self.sharpness) > 1

    def check(self, n_outputs: int, n_exits: int) -> None:
        if np.shape(self.classes) != (max(2, n_outputs),):
            raise ValueError(f"The classes do not match the network's {n_outputs} outputs.")
        super().check(n_outputs, n_exits)

    def decision(self) -> Finish:
        take = self.classes.take
        if self.outputs_compete:
            return lambda outputs: take(outputs.argmax(1))
        return lambda outputs: take(outputs[:, 0] > 0)

    def scores(self) -> Finish:
        return super().scores() if self.outputs_compete else _only_output

    def link(self) -> Finish:
        if self.outputs_compete:
            return Link(self.sharpness.copy()).softmax
        sigmoid = Link(self.sharpness.repeat(2)).sigmoid
        return lambda outputs: sigmoid(outputs * _SIGNS)

    def classify(self, run: Run, judge: Judge, rows: Any) -> Classification:
        verdicts = run(judge, rows, True)  # The judge finds the winner, so no outputs are kept.
        labels = self.classes.take(verdicts["winner"])
        # The named tuple's own constructor would add a tenth to a lone row's time.
        return tuple.__new__(Classification, (labels, verdicts["confidence"], verdicts["accepted"]))

    def compacted(self) -> Self:
        return replace(self, classes=compact_labels(self.classes))

    def to_record(self) -> Record:
        return super().to_record() | {"classes": self.classes}

    def to_c(self, source: CSource) -> None:
        labels = portable_labels(self.classes)
        if labels.dtype.kind == "f":  # They are whole numbers, which a float may be too short for.
            is_exact = (source.wide(labels) == labels).all()
            labels = source.wide(labels) if is_exact else labels.astype(np.int64)
        cutoffs = self.acceptance.cutoffs if self.acceptance and self.outputs_compete else None
        low, high = source.wide([-np.inf, np.inf] if cutoffs is None else cutoffs)
        source.define(
            "classification",
            n_classes=len(labels),
            label=c_type(labels.dtype),
            labels=source.public(labels),
            sharpness=source.wide(self.sharpness)[0],
            low=low,
            high=high,
        )
        super().to_c(source)

    def to_onnx(self, graph: Graph, y: str, n_outputs: int) -> None:
        scores, shape = (y, (n_outputs,)) if self.outputs_compete else (graph.reshape(y), ())
        logits = graph.op("Mul", y, graph.real(self.sharpness))
        if not self.outputs_compete:  # The first of two classes scores zero, and so wins a tie.
            y, logits = (graph.op("Mul", value, graph.real([0, 1])) for value in (y, logits))
        labels = portable_labels(self.classes)
        winner = graph.op("ArgMax", y, axis=1, keepdims=0)
        graph.output("prediction", graph.op("Gather", labels, winner), labels.dtype)
        graph.output("probabilities", graph.op("Softmax", logits), graph.precision, len(labels))
        graph.output("scores", scores, graph.precision, *shape)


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
