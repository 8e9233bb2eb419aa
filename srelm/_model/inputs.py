"""The kinds of input. Code that would treat one differently asks its kind, and not its shape."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

MAX_MIXED_COLUMNS = 4_000  # With more, no one column is likely to matter enough for a rule.
MIN_CONV_SIDE = 8  # pixels. A smaller image has no room for a grid of pooled windows.


@dataclass(frozen=True)
class InputKind:
    """What a row is. The defaults are those of a table, whose columns each have their own unit."""

    shares_range: ClassVar[bool] = False  # whether all values have one range between them
    shares_scale: ClassVar[bool] = False  # whether scaling must keep the values' relative sizes
    may_be_unclassed: ClassVar[bool] = False  # whether a row may belong to no class, as a blank
    distortions: ClassVar[tuple[str, ...]] = ()  # what `augment` may name
    has_columns: ClassVar[bool] = True  # whether one value means something by itself, to a user
    may_be_pixels: ClassVar[bool] = True  # whether the rows could be images, flattened or not
    noun: ClassVar[str] = "features"  # what a user would call the values

    @property
    def shape(self) -> tuple[int, ...] | None:
        """That of a row before it is flattened, if it has one."""
        return None

    @property
    def layout(self) -> str:
        """What the export to C says after "a row", of the order of its values."""
        return ""

    def describe(self, n_features: int) -> str:
        return f"{n_features:,} features"

    def row_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        """The shapes in which one row may come."""
        return ((n_features,),)

    def check_width(self, n_features: int) -> None:
        """Refuse flat rows that cannot be of this kind."""

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Refuse rows of several axes, if those are not this kind's."""

    def arranged(self, X: Any) -> Any:
        """Rows as a caller may give them, as one array or matrix of rows of the full size."""
        return X

    def name_value(self, place: int) -> str:
        """What a user would call the values that share this one's range."""
        return f"column {place}"

    def default_family(self, n_features: int, may_mix: bool) -> str:
        """What hidden="auto" is. `may_mix` says whether nodes of several types are allowed."""
        return "mixed" if may_mix and n_features <= MAX_MIXED_COLUMNS else "gaussian"


class SparseRows(InputKind):
    """Very many columns, nearly all zero, such as counts of words."""

    shares_range = True


@dataclass(frozen=True)
class Images(InputKind):
    height: int
    width: int
    channels: int = 1

    shares_range = shares_scale = may_be_unclassed = True
    distortions = ("shifts", "flips", "handwriting")
    has_columns, noun = False, "pixels"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def layout(self) -> str:
        return f" of {self.height} x {self.width} x {self.channels} pixels (down, across, channel)"

    def describe(self, n_features: int) -> str:
        return "images of " + " x ".join(map(str, self.row_shapes(n_features)[-1]))

    def row_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        return (n_features,), self.shape, *([self.shape[:2]] if self.channels == 1 else [])

    def check_width(self, n_features: int) -> None:
        if math.prod(self.shape) != n_features:
            raise ValueError(
                f"image_shape gives {math.prod(self.shape)} values for an image, "
                f"but X has {n_features} features."
            )

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) > 1 and shape not in self.row_shapes(0):
            raise ValueError(
                f"X holds images of shape {shape}, but image_shape is "
                f"(height, width, channels) = {self.shape}."
            )

    def default_family(self, n_features: int, may_mix: bool) -> str:
        return "conv" if min(self.height, self.width) >= MIN_CONV_SIDE else "gaussian"


@dataclass(frozen=True)
class Signals(InputKind):
    """Channels of samples, each in its own units. A short row is padded with NaN."""

    channels: int
    length: int

    has_columns = may_be_pixels = False
    noun = "samples"

    @property
    def shape(self) -> tuple[int, int]:
        return self.channels, self.length

    @property
    def layout(self) -> str:
        return f" of {self.channels} channels in turn, each of {self.length} samples"

    def describe(self, n_features: int) -> str:
        return f"signals of {self.length:,} samples, in {self.channels:,} channel" + "s" * (
            self.channels > 1
        )

    def row_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        return (n_features,), self.shape

    def check_width(self, n_features: int) -> None:
        if math.prod(self.shape) != n_features:
            raise ValueError(
                f"signal_shape gives {math.prod(self.shape)} values for a row, "
                f"but X has {n_features} features."
            )

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) == 1 or (len(shape) == 2 and self._can_hold(*shape)):
            return
        remedy = ""
        if len(shape) == 2 and self._can_hold(*shape[::-1]):
            remedy = " Its axes are swapped: pass X.transpose(0, 2, 1)."
        elif len(shape) == 2 and shape[0] == self.channels:
            remedy = " Cut longer rows with srelm.io.windows, or fit with a greater length."
        raise ValueError(
            f"X holds signals of shape {shape}, but signal_shape is "
            f"(channels, length) = {self.shape}.{remedy}"
        )

    def _can_hold(self, channels: int, length: int) -> bool:
        return channels == self.channels and length <= self.length

    def arranged(self, X: Any) -> Any:
        is_ragged = getattr(X, "dtype", None) == np.object_ and np.ndim(X) == 1
        if isinstance(X, list | tuple) or is_ragged:
            rows = [np.asarray(row, float) for row in X]
            if not rows or not all(row.ndim for row in rows):
                return np.array(rows)
            return np.concatenate([self._padded(self._with_channels(row)[None]) for row in rows])
        return self._padded(X) if isinstance(X, np.ndarray) and X.ndim > 2 else X

    def _with_channels(self, row: Any) -> Any:
        is_flat = row.shape == (math.prod(self.shape),)
        return row.reshape(self.shape) if is_flat else np.atleast_2d(row)

    def _padded(self, X: Any) -> Any:
        self.check_shape(X.shape[1:])
        if X.shape[2] == self.length:
            return X
        padding = [(0, 0), (0, 0), (0, self.length - X.shape[2])]
        return np.pad(X.astype(np.result_type(X, np.float32)), padding, constant_values=np.nan)

    def name_value(self, place: int) -> str:
        return f"channel {place // self.length}"

    def default_family(self, n_features: int, may_mix: bool) -> str:
        return "filters"


def input_kind(image_shape: Any, signal_shape: Any) -> InputKind:
    """The kind that the parameters or fields of these names stand for."""
    if signal_shape is not None:
        if image_shape is not None:
            raise ValueError("Rows are images or signals: give image_shape or signal_shape.")
        return Signals(*signal_shape)
    return InputKind() if image_shape is None else Images(*image_shape)
