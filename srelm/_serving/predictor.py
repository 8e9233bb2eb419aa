"""Serve a fitted model, without scikit-learn."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from srelm._compute.threads import count_threads
from srelm._core.probabilities import Judge
from srelm._encoding.frames import column_names, is_frame, is_records
from srelm._encoding.intake import TableIntake
from srelm._format.file import read_model
from srelm._format.old_pickles import is_from_format_1, model_record
from srelm._format.upgrade import VERSION, upgrade
from srelm._model.acceptance import DEFAULT_MAX_ERROR
from srelm._model.background import Explanation
from srelm._model.heads import Classification, Finish
from srelm._model.intervals import DEFAULT_COVERAGE, Intervals
from srelm._model.model import Model
from srelm._model.ranges import Ranges
from srelm._serving.engine import Engine
from srelm._serving.rows import TableRows
from srelm._typing import Array, Record

if TYPE_CHECKING:
    from srelm._serving.reasons import Explainer

MAX_JUDGES = 64  # rates of error whose thresholds are remembered
MAX_WHOLE_FEATURES = 2**16  # A table with more is encoded in pieces.


class Predictor:
    """A fitted model, packed for fast prediction. Make one with `Predictor.load`.

    It is safe to call from many threads at once and after a fork, and can be pickled. A row's
    result is the same to the last bit whatever its batch, its dtype and the number of threads.

    Every method takes `X` of shape (n_samples, n_features): an array, a SciPy sparse matrix or a
    data frame, whose columns are matched by name. Images may also come as
    (n_samples, height, width[, channels]). NaN and infinity raise ValueError, as do images in
    other units than training's. Signals may come as (n_samples, channels, length) or as a list, and
    NaN in them is padding or a gap.

    A model that knows its columns' names also takes a record, which is a dict from names to cells,
    or a list of records. One that was fitted on a raw table encodes text, dates and gaps in those,
    and in frames.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,) or None
        The labels of a classifier, in the order of `predict_proba`'s columns.
    n_features_in_ : int
        The width of a row in an array.
    """

    __module__ = "srelm"  # Pickles name it by its public name, which outlives any move.

    def __init__(self, model: Model, n_threads: int | None = 1) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"Use Predictor.load(path) to open a model, not Predictor({model!r}).")
        if is_from_format_1(model):
            model = Model.from_record(upgrade(model_record(model), 1))
        self._model = model
        self._requested_threads = n_threads
        ranges = model.ranges or (Ranges.of_bytes() if model.network.layer.takes_bytes else None)
        self._engine = Engine(
            model.network, count_threads(n_threads), model.kind, ranges, model.name_input
        )
        self._decide, self._squeeze = model.head.decision(), model.head.scores()
        self._probabilities, self._classify = model.head.link(), model.head.classify
        self._run = self._engine.map
        self._gate = model.envelope.gate() if model.envelope else None
        self._judges: dict[float | None, Judge] = {}
        # An array is ready for the engine, unless it may hold columns that the intake leaves out.
        has_layout = model.table and model.table.has_numeric_layout
        self._ready_type = None if has_layout else np.ndarray
        self.classes_ = model.head.classes
        self.n_features_in_ = model.network.n_features

    @classmethod
    def load(cls, path: str | os.PathLike[str], n_threads: int | None = 1) -> Self:
        """Read a model file.

        Parameters
        ----------
        path : path-like
            A file written by an estimator's `save` or by `srelm train`.
        n_threads : int or None, default=1
            The most threads that one call may use; None or -1 is all cores. Small batches stay
            on the caller's thread.
        """
        return cls(read_model(path), n_threads)

    def predict(self, X: Any) -> Array:
        """Labels, 0/1 indicators of a multilabel model, or the values of a regression.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._apply(self._decide, X)

    def decision_function(self, X: Any) -> Array:
        """The network's outputs. Of two classes, the second wins where the output is positive.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._apply(self._squeeze, X)

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities of the classes, or of each label of a multilabel model.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
        """
        if self._probabilities is None:
            raise ValueError("A regression model has no probabilities. Use predict.")
        return self._apply(self._probabilities, X)

    def classify(self, X: Any, max_error: float | None = DEFAULT_MAX_ERROR) -> Classification:
        """Predict, and say which rows can be relied on.

        Parameters
        ----------
        max_error : float or None, default=0.01
            The share of accepted rows that may be wrong, such as 0.001. The rows that the fit held
            out give the confidence that this needs. If they cannot, there is a warning, and no row
            is accepted. None sets no limit, so all are.

        Returns
        -------
        labels : ndarray
            Those of `predict`.
        confidence : ndarray of shape (n_samples,)
            From 0 to 1. It is 0 for an image that is unlike those of training, such as noise.
        accepted : ndarray of shape (n_samples,) and dtype bool
        """
        judge = self._judges.get(max_error) or self._make_judge(max_error)
        rows = X if type(X) is self._ready_type else self._encode(X)
        return self._classify(self._run, judge, rows)

    def predict_interval(self, X: Any, coverage: float = DEFAULT_COVERAGE) -> Array:
        """A band for each row of a regression, which is wider where the errors are larger.

        Parameters
        ----------
        coverage : float, default=0.9
            The share of targets that lie in their bands, on new rows like those of training.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and upper ends. They are infinite for an image or a signal that is unlike all
            of training's.
        """
        intervals, spread = self._intervals
        factors = intervals.quantile(coverage)[:, None] * [-1, 1]

        def finish(outputs: Array, rows: Any) -> Array:
            reaches = intervals.reaches(outputs, spread.map(np.asarray, rows))
            ends = outputs[:, :, None] + factors * reaches
            if self._gate:
                ends[self._gate(rows)] = -np.inf, np.inf
            return self._squeeze(ends)

        return self._run(finish, self._encode(X), True)

    def explain(self, X: Any) -> Explanation:
        """Share each row's output among the columns, by how they differ from training's rows.

        The output is that of `decision_function`, or a regression's prediction. It equals
        ``base + shares.sum(axis=1)``.

        Returns
        -------
        base : float, or ndarray of shape (n_outputs,)
            The mean output on training's rows.
        shares : ndarray of shape (n_samples, n_columns) or (n_samples, n_columns, n_outputs)
            Shapley values, for the columns of the table that was fitted, or for a signal's
            channels. The result's `columns` has their names.
        """
        explainer = self._explainer
        shares = self._run(explainer.shares, self._encode(X), True)
        base = self._squeeze(explainer.base[None])[0]
        if np.ndim(base):
            return Explanation.of(base.copy(), shares, explainer.columns)
        return Explanation.of(float(base), shares[:, :, 0], explainer.columns)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model as an ONNX file. This needs the `onnx` extra."""
        from srelm._export.onnx import export_onnx

        export_onnx(self._model, path)

    def export_c(self, path: str | os.PathLike[str], real: str | None = None) -> None:
        """Write the model as C99 source.

        Parameters
        ----------
        path : path-like
            A name such as "model.c". The header "model.h" is written beside it, and declares
            `model_run` and the other functions.
        real : {"double", "float"}, optional
            The type of rows and outputs. "float" gives small code with no double and no libm, for a
            microcontroller. It is the default for a model that was fitted to a budget.
        """
        from srelm._serving.c_files import export_c

        export_c(self._model, path, real)

    def __getstate__(self) -> Record:
        # Weights are packed again on arrival, for whichever CPU is there.
        model = self._model.to_record()
        return {"version": VERSION, "model": model, "n_threads": self._requested_threads}

    def __setstate__(self, state: Record) -> None:
        model = Model.from_record(upgrade(state["model"], state["version"]))
        Predictor.__init__(self, model, state["n_threads"])

    def _make_judge(self, max_error: float | None) -> Judge:
        judge, can_accept = self._model.head.judge(max_error, self._gate)
        if can_accept and len(self._judges) < MAX_JUDGES:  # Otherwise each call gives its notice.
            self._judges[max_error] = judge
        return judge

    def _apply(self, finish: Finish, X: Any) -> Array:
        return self._run(finish, X if type(X) is self._ready_type else self._encode(X))

    def _encode(self, X: Any) -> Any:
        if is_records(X) or (type(X) is list and not X):
            values = self._table.read_records(X)
        elif not is_frame(X):
            return X if self._ready_type else self._table.from_layout(X)
        elif self._model.table:
            if (own := self._table.as_features(X)) is not None:
                return own
            values = self._table.read(X)
        elif (signals := self._model.signals) and not signals.step:
            return _select(X, tuple(signals.table.names))
        else:
            return X if self._model.intake else _select(X, self._model.feature_names)
        if len(values) * self.n_features_in_ <= MAX_WHOLE_FEATURES:
            return self._table.expand(values)
        return TableRows(self._table, values)

    @cached_property
    def _intervals(self) -> tuple[Intervals, Engine]:
        if self._probabilities:
            raise ValueError("Only a regression has intervals. Use predict_proba or classify.")
        if (intervals := self._model.intervals.get()) is None:
            raise ValueError(
                "The model has no intervals: no held-out rows could vouch for them, it has been "
                "updated since, or it is of an older format. Fit it again."
            )
        return intervals, Engine(intervals.spread(self._model.network), 1)

    @cached_property
    def _explainer(self) -> "Explainer":
        from srelm._serving.reasons import Explainer  # It needs SciPy, which is slow to import.

        if (background := self._model.background.get()) is None:
            raise ValueError(
                "The model is of an older format, and holds nothing to compare a row with. "
                "Fit it again."
            )
        return Explainer(self._model, background)

    @cached_property
    def _table(self) -> TableIntake:
        if self._model.table:
            return self._model.table
        if not self._model.feature_names:
            raise ValueError(
                "The model knows no column names, so it cannot take records. Pass an array with a "
                "row for each sample, or fit the model on a data frame."
            )
        return TableIntake.of_numbers(self._model.feature_names)


def _select(frame: Any, names: tuple[str, ...] | None) -> Any:
    if not names:
        return frame
    present = set(column_names(frame))
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"X lacks columns that the model was fitted on: {missing}.")
    return frame.select(list(names)) if hasattr(type(frame), "select") else frame[list(names)]
