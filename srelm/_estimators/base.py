"""What all four estimators share: fitting, updating, predicting and saving."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import KW_ONLY, asdict, dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from srelm._data.order import in_blocks
from srelm._data.sources import InMemory
from srelm._data.task import Task
from srelm._encoding.frames import is_frame, is_records
from srelm._encoding.intake import TableIntake
from srelm._estimators import distributed, persistence
from srelm._estimators.features import (
    check_features,
    check_names,
    learn_intake,
    naming_features,
    own_feature_names,
)
from srelm._estimators.parameters import (
    check_settings,
    read_runtime,
    read_settings,
    transaction,
    with_inputs,
)
from srelm._estimators.state import State
from srelm._estimators.targets import (
    known_rows,
    make_rows,
    read_groups,
    read_targets,
    with_class_weights,
)
from srelm._estimators.transformer import HiddenLayer
from srelm._estimators.updating import settled, with_batch, without_batch
from srelm._export.onnx import export_onnx
from srelm._fit.pipeline import fit_source
from srelm._fit.readout import linear_map
from srelm._fit.report import Fit
from srelm._fit.streams import Retaining
from srelm._format.file import write_model
from srelm._model.background import Explanation
from srelm._model.model import Model
from srelm._serving.c_files import export_c
from srelm._serving.predictor import Predictor
from srelm._typing import Array


class _Solved(property):
    """An attribute of the fit, which an update leaves unsolved until it is asked for."""


def _fitted(read: Callable[[Fit], Any]) -> property:
    return _Solved(lambda self: read(self._solved_state().fit))


# A dataclass, so that each parameter is written once rather than in four constructors.
@dataclass(eq=False, repr=False)
class BaseELM(BaseEstimator):
    n_hidden: int | str = "auto"
    _: KW_ONLY
    hidden: str | HiddenLayer = "auto"
    activation: str = "auto"
    alpha: float | Iterable[float] | str = "auto"
    scoring: str = "auto"
    image_shape: tuple[int, ...] | None = None
    signal_shape: tuple[int, int] | None = None
    scale: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    max_flash: int | None = None
    max_ram: int | None = None
    keep_statistics: bool | str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    alpha_ = _fitted(lambda fit: fit.report.alpha)
    n_hidden_ = _fitted(lambda fit: fit.network.exits[-1].coef.shape[1])
    output_weights_ = _fitted(lambda fit: fit.network.exits[-1].coef)
    output_bias_ = _fitted(lambda fit: fit.network.exits[-1].intercept)
    alphas_ = _fitted(lambda fit: fit.report.scores.get().alphas)
    sizes_ = _fitted(lambda fit: fit.report.scores.get().sizes)
    score_surface_ = _fitted(lambda fit: fit.report.scores.get().surface)
    validation_scores_ = _fitted(lambda fit: fit.report.scores.get().curve)
    scoring_ = _fitted(lambda fit: fit.report.plan.scoring)

    coef_ = _Solved(lambda self: self._linear_map()[0])
    intercept_ = _Solved(lambda self: self._linear_map()[1])

    @_Solved
    def plan_(self) -> dict[str, Any]:
        return asdict(self._solved_state().fit.report.plan)

    @_Solved
    def feature_importances_(self) -> Array:
        if (importances := self._solved_state().fit.report.importances.get()) is None:
            raise AttributeError("This model was saved without feature_importances_. Fit it again.")
        intake = self._state.frame_intake
        return intake.importances(importances, intake.layout) if intake else importances

    @_Solved
    def hidden_layer_(self) -> HiddenLayer:
        network = self._model.network.without_early_exits()
        layer = HiddenLayer._holding(
            network.layer, self._model.feature_names, self._state.frame_intake
        )
        shapes = {"image_shape": self.image_shape, "signal_shape": self.signal_shape}
        return layer.set_params(**shapes, n_jobs=self.n_jobs)

    @_Solved
    def _model(self) -> Model:
        return self._solved_state().model

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Draw nodes, make every open choice and solve the readout.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (n_samples, n_features)
            A pandas, polars, Arrow or Dask frame may hold text, categories, Booleans, dates,
            durations and gaps. A memory-mapped array is read in chunks. Signals may also come as
            (n_samples, channels, length), or as a list of rows of unequal length.
        y : array of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array of shape (n_samples,), optional
        X_val, y_val : optional
            Rows that score the choices and calibrate the probabilities, and never enter the fit.
            Without them, training rows are held out for that and go back in at the end.
        groups : array of shape (n_samples,), optional
            A label for each row, such as its patient or writer. Rows with the same one are held
            out together. Without it, exact duplicates are, and so are windows that overlap,
            and blocks of rows that are in order of time.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        with transaction(self):
            settings, runtime, keep = read_settings(self), read_runtime(self), self._keep()
            if distributed.is_lazy(X):
                intake, task, source = distributed.read(self, X, y, sample_weight, groups)
            else:
                intake = learn_intake(self, [X], [y], is_quantity=is_regressor(self))
                X = check_features(self, X, intake, reset=True)
                task, y = read_targets(y, is_regressor(self))
                rows = make_rows(task, X, y, sample_weight)
                if groups is None:
                    known = with_inputs(self, settings, None, intake)
                    source = InMemory(in_blocks(rows, settings.kind, known.intake))
                else:
                    source = InMemory(replace(rows, groups=read_groups(groups, rows, task)))
            _require_classes(task)
            check_settings(self, settings, task, intake)
            weighted = with_class_weights(self, task, is_complete=True)
            _require_weight(source.n_rows != 0)
            validation = None
            if X_val is not None:
                validation = known_rows(task, "y_val", check_features(self, X_val, intake), y_val)
            names = own_feature_names(self, intake)
            settings = with_inputs(self, settings, names, intake)
            with naming_features(self, intake):
                fit, learner = fit_source(settings, weighted, source, validation, keep, runtime)
            learner = learner or Retaining.after(settings, weighted, source, keep)
            self._state = State(task, names, settings.image_shape, learner, fit, intake)
        return self

    def fit_batches(self, batches: Iterable[tuple[Any, ...]]) -> Self:
        """Fit rows that come in batches, reading each once, in bounded memory.

        Parameters
        ----------
        batches : iterable of (X, y) or (X, y, sample_weight)
            Scaling, nodes and a frame's encoding come from the first 10,000 rows, which should
            represent the whole.
        """
        with transaction(self):
            keep, state = self._keep(), None
            with read_runtime(self).progress("Reading", "rows") as bar:
                for batch in _checked(batches):
                    state = with_batch(self, state, *batch)
                    bar.update(_count_rows(batch[0]))
            state = state and replace(settled(self, state), first_rows=None)
            if state is None or state.learner is None:
                raise ValueError("The batches hold no rows.")
            _require_classes(state.task)
            with_class_weights(self, state.task, is_complete=True)  # Now its keys can be checked.
            _require_weight(not state.learner.is_empty)
            with naming_features(self, state.intake):
                fit, learner = state.learner.solve(keep, read_runtime(self))
            self._state = replace(state, learner=learner, solved=fit)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        with transaction(self):
            state = with_batch(self, vars(self).get("_state"), X, y, sample_weight, classes)
            _require_weight(state.learner is not None and not state.learner.is_empty)
            self._state = state
        return self

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take out rows that were learnt, given exactly as they were then.

        For the same nodes and alpha, ridge gives the result of never having had them. The nodes,
        which may have been drawn from those rows, stay, and so does a class with no rows left.
        """
        self._state = without_batch(self, self._checked_state(), X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        """Predict for X of shape (n_samples, n_features). Dask input gives a lazy Dask array."""
        return self._serve(Predictor.predict, X)

    def explain(self, X: Any) -> Explanation:
        """Share each row's output among its columns, as `Predictor.explain` does."""
        if distributed.is_lazy(X):
            raise TypeError("explain needs its rows in memory. Pass X.compute(), or a part of it.")
        return self._serve(Predictor.explain, X)

    def save(
        self, path: str | PathLike[str], *, statistics: bool = False, intake: Any = None
    ) -> None:
        """Write the model to one file, for `srelm.load` or `Predictor.load`.

        Parameters
        ----------
        path : path-like
            An earlier model there is replaced, once the new one is whole. Any other file is kept,
            and FileExistsError is raised.
        statistics : bool, default=False
            Also save what `partial_fit` and `forget` need. Of a stream, that includes some rows.
        intake : optional
            The `intake` of the `srelm.io.Dataset` that was fitted, so that the saved model reads
            new tables or pictures in the same way.
        """
        state = self._solved_state()
        learner = state.updatable if statistics else None
        write_model(persistence.model_to_save(self, state, learner, intake), path)

    def export_c(self, path: str | PathLike[str], real: str | None = None) -> None:
        """Write the model as C99 source and a header, as `Predictor.export_c` does."""
        export_c(self._model.without_unread_names(), path, real)

    def export_onnx(self, path: str | PathLike[str]) -> None:
        """Write the model as an ONNX file. This needs the `onnx` extra."""
        export_onnx(self._model.without_unread_names(), path)

    def _scorable(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Any]:
        """y, the predictions and the weights, all in memory."""
        if distributed.is_lazy(X):
            return distributed.predict_beside(self, X, y, sample_weight)
        return y, self.predict(X), sample_weight

    def _serve(self, method: Callable[[Predictor, Any], Any], X: Any) -> Any:
        state = self._solved_state()
        predictor = state.predictor(self.n_jobs)
        # scikit-learn's checks take longer than a small batch, and the engine makes its own.
        plain = type(X) is np.ndarray and X.dtype.kind in "fiu" and not state.feature_names
        if plain and X.size and X.shape[1:] in state.row_shapes and not state.frame_intake:
            return method(predictor, X)
        if distributed.is_lazy(X):
            return distributed.serve(self, method, X)
        if isinstance(state.intake, TableIntake) and is_frame(X):
            check_names(self, X, state.intake)
            return method(predictor, X)
        if is_records(X):
            return method(predictor, X)
        return method(predictor, check_features(self, X, state.intake))

    def _linear_map(self) -> tuple[Array, Any]:
        """`coef_` and `intercept_`, by the columns of X and in scikit-learn's shapes."""
        state = self._solved_state()
        network, intake = state.fit.network.without_early_exits(), state.frame_intake
        # The default may happen to choose a linear model, but a program cannot count on that.
        is_linear = network.layer.is_linear and (
            self.hidden != "auto" or network.layer.is_wide_and_plain
        )
        if not is_linear or (intake and intake.feature_names != list(intake.layout)):
            raise AttributeError(
                'Only a linear model of plain numbers, with hidden="identity", has coef_ and '
                "intercept_. The readout of the nodes is output_weights_ and output_bias_."
            )
        coef, intercept = linear_map(network)
        return (coef[0], float(intercept[0])) if state.task.flat else (coef, intercept)

    def _keep(self) -> bool | None:
        if not isinstance(self.keep_statistics, bool) and self.keep_statistics != "auto":
            raise ValueError(
                f"keep_statistics must be 'auto', True or False, not {self.keep_statistics!r}."
            )
        return self.keep_statistics if isinstance(self.keep_statistics, bool) else None

    def _checked_state(self) -> State:
        if "_state" not in vars(self):
            check_is_fitted(self)
        return self._state

    def _solved_state(self) -> State:
        state = self._checked_state()
        if state.solved is None:
            runtime, state = read_runtime(self), settled(self, state)
            with naming_features(self, state.intake):
                # The learner is kept, so that no row is summed twice.
                state.learner = state.updatable.up_to_date(runtime)
                state.solved = state.learner.solve(False, runtime)[0]
            self._state = state
        return state

    def __dir__(self) -> list[str]:
        # scikit-learn's own tries every attribute, and its display in a notebook reads them all.
        names = object.__dir__(self)
        if getattr(vars(self).get("_state"), "solved", None) is None:
            names = [n for n in names if not isinstance(getattr(type(self), n, None), _Solved)]
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        if self.keep_statistics is not True and "_state" in vars(self) and self._state.first_rows:
            self._solved_state()  # Its intake must be final before its rows are left out.
        return persistence.to_pickle(super().__getstate__())

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(persistence.from_pickle(attributes))

    # A pickle leaves the training rows out. A copy stays in this process, and keeps them.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self).copy()
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        attributes = deepcopy(persistence.to_pickle(vars(self) | {"keep_statistics": True}), memo)
        twin.__setstate__(attributes | {"keep_statistics": self.keep_statistics})
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.three_d_array = self.signal_shape is not None
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Pruned:
    """The parameters and attributes of the estimators that rank and prune their nodes."""

    ranking: str = "forward"
    n_keep: int | str = "auto"
    tol: float | str = "auto"

    node_order_ = _fitted(lambda fit: fit.report.order)
    sensitivities_ = _fitted(lambda fit: fit.report.sensitivities.get())


def _checked(batches: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise ValueError("Each batch must be (X, y) or (X, y, sample_weight).")
        if _count_rows(batch[0]):
            yield batch


def _count_rows(X: Any) -> int:
    """A list of signals may have no shape. What has no rows at all is left for later checks."""
    return len(X) if isinstance(X, list) else (*np.shape(X), 1)[0]


def _require_classes(task: Task) -> None:
    if task.has_classes and task.n_columns < 2:
        only = np.asarray(task.classes).tolist()[0]
        raise ValueError(f"y has only one class, {only!r}. A classifier needs at least two.")


def _require_weight(any_weight: bool | np.bool_) -> None:
    if not any_weight:
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
