"""What a reader is given: the user's options, and the form that a model expects."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from srelm._encoding.intake import Intake
from srelm._model.model import Model
from srelm._typing import Array
from srelm.io._dataset import Dataset

_FLAGS = {"ids": "id or --group", "skip_rows": "skip-row"}  # where an option has another name


@dataclass(frozen=True)
class Options:
    """How the user wants a source read. `read_table` and `read_pictures` explain each."""

    target: str | None = None
    regression: bool = False
    drop: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: int | None = None
    skip_rows: tuple[int, ...] = ()
    image_shape: tuple[int, ...] | None = None
    digit: bool = False
    signal_shape: tuple[int, int] | None = None
    window: int | None = None  # the length to cut a recording to
    step: int | None = None

    def allow_only(self, *names: str, kind: str) -> None:
        """Refuse an option that would have no effect, since its user expects one."""
        for option in fields(self):
            if option.name not in names and getattr(self, option.name) != option.default:
                flag = _FLAGS.get(option.name, option.name.replace("_", "-"))
                raise ValueError(f"--{flag} does not apply to {kind}.")


@dataclass(frozen=True, eq=False)
class Expectation:
    """The form in which a model needs new data."""

    n_features: int
    intake: Intake | None
    classes: Array | None  # None for a regression
    image_shape: tuple[int, ...] | None
    signal_shape: tuple[int, int] | None = None
    feature_names: tuple[str, ...] | None = None
    takes_blanks: bool = False  # whether a scan with no digit is a row of zeros, or else an error
    extremes: tuple[float, float] = (0, 255)  # of training's values, where there is no intake

    @classmethod
    def of_model(cls, model: Model) -> Self:
        n_features, classes = model.network.n_features, model.head.classes
        shapes = model.image_shape, model.signal_shape
        expected = cls(n_features, model.intake, classes, *shapes, model.feature_names)
        if model.ranges is None:  # The oldest files record none, and have always been given bytes.
            return expected
        return replace(expected, extremes=(model.ranges.ends.min(), model.ranges.ends.max()))

    @classmethod
    def of_dataset(cls, data: Dataset) -> Self:
        classes = None if data.y is None or data.y.dtype.kind == "f" else np.unique(data.y)
        return cls(data.X.shape[1], data.intake, classes, data.image_shape, data.signal_shape)


def progress(source: object, unit: str, total: int | None = None) -> Any:
    """A bar that appears only on a terminal, and only once reading has taken a while."""
    return tqdm(desc=str(source), total=total, unit=f" {unit}", delay=2, leave=False, disable=None)
