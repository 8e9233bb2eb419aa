"""How training's objects are stored. docs/model-format.md is the specification.

The keys here are the format. The attributes that they map to are not, and may be renamed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from scipy import sparse

from srelm._compute.on_demand import OnDemand
from srelm._data.duplicates import Duplicates
from srelm._data.rows import Matrix, Rows
from srelm._data.task import TASKS, Augmentation, Task
from srelm._fit.calibration import Calibration
from srelm._fit.plan import Plan
from srelm._fit.report import Report
from srelm._fit.settings import Settings
from srelm._fit.streams import Buffering, Retaining, Streaming
from srelm._fit.tuning.search import Scores
from srelm._fit.updates.learner import Learner
from srelm._fit.updates.margin import MarginReadout
from srelm._fit.updates.readout_only import ReadoutOnly
from srelm._model.acceptance import Acceptance
from srelm._model.background import Background
from srelm._model.budget import Budget
from srelm._model.intervals import Intervals
from srelm._model.ranges import Ranges
from srelm._network import Layer
from srelm._network.parts import read_fields
from srelm._statistics.sums import Statistics, Units
from srelm._typing import Record


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


AS_IT_IS = Codec(lambda value: value, lambda value: value)


def _optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda value: None if value is None else codec.read(value),
    )


def _tuple_of(codec: Codec) -> Codec:
    return _optional(
        Codec(
            lambda items: list(map(codec.write, items)), lambda items: tuple(map(codec.read, items))
        )
    )


def _on_demand(codec: Codec) -> Codec:
    return Codec(
        lambda later: codec.write(later.get()), lambda value: OnDemand.known(codec.read(value))
    )


def _object(cls: Callable[..., Any], plain: str = "", **others: tuple[str, Codec]) -> Codec:
    """`plain` lists the keys that hold the attribute of their name as it is."""
    keys = {key: (key, AS_IT_IS) for key in plain.split()} | others

    def write(value: Any) -> Record:
        return {key: codec.write(getattr(value, name)) for key, (name, codec) in keys.items()}

    def read(record: Record) -> Any:
        pairs = zip(keys.values(), read_fields(record, cls.__name__, *keys), strict=True)
        return cls(**{name: codec.read(value) for (name, codec), value in pairs})

    return _optional(Codec(write, read))


def _write_matrix(X: Matrix) -> Any:
    if sparse.issparse(X):
        return {"parts": [X.data, X.indices, X.indptr], "shape": list(X.shape)}
    return X


def _read_matrix(record: Any) -> Matrix:
    if not isinstance(record, dict):
        return record
    matrix = sparse.csr_array(tuple(record["parts"]), shape=tuple(record["shape"]))
    matrix.check_format()
    return matrix


def _task(NAME: str, **fields: Any) -> Task:
    """A learner's rows hold indices, so its task needs no names of classes."""
    return TASKS[NAME](**fields)


TUPLE = _tuple_of(AS_IT_IS)
LAYER = _optional(Codec(Layer.to_record, Layer.from_record))
RANGES = _optional(Codec(Ranges.to_record, Ranges.from_record))
BUDGET = _optional(Codec(Budget.to_record, Budget.from_record))
BACKGROUND = _on_demand(_optional(Codec(Background.to_record, Background.from_record)))
INTERVALS = _on_demand(_optional(Codec(Intervals.to_record, Intervals.from_record)))
ACCEPTANCE = _optional(Codec(Acceptance.to_record, Acceptance.from_record))
CALIBRATION = _object(Calibration, "sharpness offsets", acceptance=("acceptance", ACCEPTANCE))
AUGMENTATION = _object(
    Augmentation, "kind n_copies has_decoys are_bytes seed", image_shape=("image_shape", TUPLE)
)
TASK = _object(
    _task,
    "n_columns class_weights units spread bounds",
    kind=("NAME", AS_IT_IS),
    augmentation=("augmentation", AUGMENTATION),
)
PLAN = _object(
    Plan,
    "hidden activation n_hidden scaling width precision fit_intercept noise_ratio ranking n_keep "
    "scoring tol relative_tol accuracy_tol max_keep loss rounds early_exit n_copies can_score "
    "rounds_readout n_draws",
    alphas=("alphas", TUPLE),
)
REPORT = _object(
    Report,
    "alpha order exit_shares",
    plan=("plan", PLAN),
    n_samples=("n_rows", AS_IT_IS),
    held_out_score=("held_out_score", _on_demand(AS_IT_IS)),
    scores=("scores", _on_demand(_object(Scores, "alphas sizes surface curve"))),
    sensitivities=("sensitivities", _on_demand(AS_IT_IS)),
    importances=("importances", _on_demand(AS_IT_IS)),
)
SETTINGS = _object(
    Settings,
    "seed n_hidden hidden activation scale fit_intercept ranking n_keep scoring tol precision "
    "loss early_exit augment balanced supervised layer_knows_rows",
    layer=("layer", LAYER),
    image_shape=("image_shape", TUPLE),
    signal_shape=("signal_shape", TUPLE),
    budget=("budget", BUDGET),
    alphas=("alphas", TUPLE),
)
ROWS = _object(Rows, "y weights positions", X=("X", Codec(_write_matrix, _read_matrix)))
STATISTICS = _object(
    Statistics,
    "n_rows totals cross gram magnitudes",
    units=("units", _object(Units, "precision origin step target_origin")),
)
MARGIN = _object(MarginReadout, "coef intercept")

_EVERY_PHASE = {
    "settings": ("settings", SETTINGS),
    "task": ("task", TASK),
    "n_seen": ("n_seen", AS_IT_IS),
    "pending": ("pending", _tuple_of(ROWS)),
}
_SUMMING = _EVERY_PHASE | {
    "layer": ("layer", LAYER),
    "statistics": ("sums", STATISTICS),
    "ranges": ("ranges", RANGES),
}
_PHASES: dict[str, tuple[type, dict[str, tuple[str, Codec]]]] = {
    "retaining": (Retaining, _EVERY_PHASE),
    "buffering": (Buffering, _EVERY_PHASE),
    "streaming": (
        Streaming,
        _SUMMING
        | {
            "plan": ("plan", PLAN),
            "held_out": ("held_out", ROWS),
            "duplicates": ("duplicates", _object(Duplicates, "common")),
        },
    ),
    "readout only": (
        ReadoutOnly,
        _SUMMING
        | {
            "report": ("report", REPORT),
            "calibration": ("calibration", CALIBRATION),
            "margin": ("margin", MARGIN),
            "is_exact": ("is_exact", AS_IT_IS),
            "fitted_score": ("fitted_score", _on_demand(AS_IT_IS)),
            "new_classes": ("new_classes", AS_IT_IS),
            "pull": ("pull", AS_IT_IS),
            "background": ("background", BACKGROUND),
        },
    ),
}


def _write_learner(learner: Learner) -> Record:
    phase = next(name for name, (cls, _) in _PHASES.items() if isinstance(learner, cls))
    cls, keys = _PHASES[phase]
    return {"phase": phase} | _object(cls, "", **keys).write(learner.compacted())


def _read_learner(record: Record) -> Learner:
    cls, keys = _PHASES[record["phase"]]
    return _object(cls, "", **keys).read({key: record[key] for key in record if key != "phase"})


LEARNER = _optional(Codec(_write_learner, _read_learner))
