"""The kinds of input. Code that would treat one differently asks its kind, and not its shape."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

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


def input_kind(image_shape: Any) -> InputKind:
    """The kind that the parameter or field of this name stands for."""
    return InputKind() if image_shape is None else Images(*image_shape)
